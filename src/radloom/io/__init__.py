"""Files to core types and tables, and back."""
