"""Training and applying tissue models across a cohort."""
