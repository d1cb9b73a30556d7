"""Image and mask to numbers: the catalogue, the count matrices and the formulas."""
