"""Results to figures and HTML. Computes no statistic."""
