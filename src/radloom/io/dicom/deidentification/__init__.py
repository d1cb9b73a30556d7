"""Keeping patients' names and birth dates out of every output."""
