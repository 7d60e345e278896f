"""Programs that run inside the root. They import neither the runner nor the receipts."""
