"""Defines a plan's keys, reads plans, and checks that they are valid."""
