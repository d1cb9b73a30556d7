"""Voxel classification, and change over time."""
