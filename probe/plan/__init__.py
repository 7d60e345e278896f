"""Plans: their keys, how they are read, and the rules that a valid one meets."""
