"""Mask files and their regions."""
