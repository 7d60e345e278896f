"""Turns trapped system calls into evidence. `paths`, `addresses` and `noise` hold the rules."""
