"""The public record of a run: its model, its store, and the tools that read it."""
