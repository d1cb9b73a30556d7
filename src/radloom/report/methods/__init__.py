"""The methods section of a paper."""
