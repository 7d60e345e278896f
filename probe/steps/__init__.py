"""The kinds of step, a module each with `take(gate, step)`."""
