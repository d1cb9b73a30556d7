"""Texture matrices: counting, merging and the formulas."""
