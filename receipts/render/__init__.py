"""Shows receipts to people and to CI. Every format starts from one view, and escapes its text."""
