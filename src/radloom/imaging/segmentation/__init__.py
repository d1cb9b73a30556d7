"""Semi-automatic segmentation."""
