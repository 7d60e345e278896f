"""Runs the bundled Genesis stack: its plan, its apps, the journey, the oracle and the telemetry."""
