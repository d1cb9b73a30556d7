"""The pipeline search: grids, candidates and their cross-validation."""
