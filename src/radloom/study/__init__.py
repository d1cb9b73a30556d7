"""Study configuration, the runner and its results, prediction and external validation."""
