"""Table to model: steps, learners, search, validation and statistics. Knows no images."""
