"""A cohort to a feature table."""
