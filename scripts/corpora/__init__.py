"""The corpus: commands that users bring, and the home folder in which they run."""
