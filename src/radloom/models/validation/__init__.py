"""Estimating how the whole search performs on unseen patients."""
