"""Turning trapped system calls into evidence. `paths`, `addresses` and `noise` decide, purely."""
