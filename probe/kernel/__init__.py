"""Linux interfaces, a module each. Nothing here decides what is allowed."""
