"""What is reported of a validated model: performance, baselines and importance."""
