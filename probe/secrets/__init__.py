"""Finding and masking known secrets in anything that a child produces."""
