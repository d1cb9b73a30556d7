"""Scoring new patients with a saved model, and external validation."""
