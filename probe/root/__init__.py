"""The disposable root: its layout, and how it is walked, listed and erased."""
