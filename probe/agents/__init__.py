"""Runs coding agents as children, behind a tool gate, and audits each of their turns."""
