"""Holds the programs that run inside the root. They import neither `probe` nor `receipts`."""
