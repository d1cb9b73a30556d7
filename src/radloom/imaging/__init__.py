"""Image to image: placing, resampling, re-segmenting, discretising and filtering."""
