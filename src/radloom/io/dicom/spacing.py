"""The size of a pixel in the patient, from whichever attribute a modality states it in."""

from radloom.io.dicom.tags import Tags
from radloom.io.dicom.ultrasound import get_region_spacing, group_regions_by_scale

Spacing = tuple[float, float]
"""Between rows and between columns, in mm."""


def get_pixel_spacing(tags: Tags, view_index: int | None = None) -> Spacing | None:
    """`view_index` chooses among ultrasound views at different scales."""
    views = group_regions_by_scale(tags)
    if view_index is not None:
        return get_region_spacing(views[view_index][0])
    spacing = _get_pair(tags, "PixelSpacing") or _get_pair(tags, "ObjectPixelSpacingInCenterOfBeam")
    at_detector = _get_pair(tags, "ImagerPixelSpacing")
    # An uncalibrated radiograph repeats its ImagerPixelSpacing as PixelSpacing.
    if spacing and (spacing != at_detector or "PixelSpacingCalibrationType" in tags):
        return spacing
    if at_detector:
        magnification = tags.get_number("EstimatedRadiographicMagnificationFactor") or _get_ratio(
            tags, "DistanceSourceToDetector", "DistanceSourceToPatient"
        )
        return _divide(at_detector, max(magnification, 1))
    if in_image_plane := _get_pair(tags, "ImagePlanePixelSpacing"):
        return _divide(in_image_plane, _get_ratio(tags, "RTImageSID", "RadiationMachineSAD"))
    return get_region_spacing(views[0][0]) if views else _get_pair(tags, "NominalScannedPixelSpacing")


def get_pixel_aspect(tags: Tags) -> Spacing:
    """The shape of a pixel of unknown size, in units of its width."""
    aspect = _get_pair(tags, "PixelAspectRatio") or (1, 1)
    return _divide(aspect, aspect[1])


def _get_pair(tags: Tags, keyword: str) -> Spacing | None:
    pair = tags.get_numbers(keyword, 2)
    return (pair[0], pair[1]) if pair and min(pair) > 0 else None


def _get_ratio(tags: Tags, numerator_keyword: str, denominator_keyword: str) -> float:
    numerator = tags.get_number(numerator_keyword) or 0
    denominator = tags.get_number(denominator_keyword) or 0
    return numerator / denominator if min(numerator, denominator) > 0 else 1


def _divide(spacing: Spacing, divisor: float) -> Spacing:
    return spacing[0] / divisor, spacing[1] / divisor
