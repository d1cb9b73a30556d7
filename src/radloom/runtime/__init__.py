"""Running work: the run context, executors, the cache and checkpoints."""
