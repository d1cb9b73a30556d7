"""DICOM: headers, series, pixels, SUV, contours and segments."""
