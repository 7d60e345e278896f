"""What the engine and every feature stand on: the parts of a run, and the opened gate."""
