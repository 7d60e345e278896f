"""Defines, stores and checks the receipt, which is the public record of a run."""
