"""Tables that are both displayed in a page and exported as CSV."""
