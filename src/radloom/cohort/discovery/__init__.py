"""From a directory of scans and masks to a cohort table."""
