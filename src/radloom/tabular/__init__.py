"""Tables keyed by patient: targets, column selection, leakage checks and encoding."""
