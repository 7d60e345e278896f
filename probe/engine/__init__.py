"""The one engine. `phases.execute` runs a plan; `run.Run` is what a phase works with."""
