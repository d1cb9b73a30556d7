"""Steps that change or select intensities: bias correction, normalisation and discretisation."""
