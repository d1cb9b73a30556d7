"""Diffusion weighting as each vendor records it, and which volumes of a series an ADC is fitted to."""

import re
from collections.abc import Sequence
from math import hypot

from radloom.io.dicom.tags import Tags

_GE_B_VALUE_OFFSET = 1e9  # Some GE scanners add it to the b-value.
_GE_TENSOR_IMAGE_TYPES = (14, 16)
_MIN_UNIT_LENGTH = 0.97
_SIEMENS_SEQUENCE_NAME = re.compile(r"\*?(?:ep|re|ez)_b(\d+)(?:t|#\d+)?")
_CANON_COMMENT = re.compile(r"b=(\d+(?:\.\d+)?)")
_MAP_TYPES = ("ADC", "EADC", "EXP", "FA", "DIFFUSION_ANISO", "COLFA", "TENSOR")
_NON_MAGNITUDE_TYPES = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}


def get_gradient(tags: Tags) -> tuple[float, ...] | None:
    if "GEGradientX" in tags:
        return tuple(tags.get_number(f"GEGradient{axis}") or 0 for axis in "XYZ")
    keywords = ("DiffusionGradientOrientation", "SiemensGradient", "UIHGradient")
    return next(filter(None, (tags.get_numbers(keyword, 3) for keyword in keywords)), None)


def get_b_value(tags: Tags) -> float | None:
    """In s/mm², or `None` if the frame's header has none."""
    b_value = tags.get_number(
        "DiffusionBValue", "GEBValue", "SiemensBValue", "PhilipsBValue", "UIHBValue", "HitachiBValue"
    )
    if b_value is not None:
        return _scale_ge_b_value(b_value % _GE_B_VALUE_OFFSET, tags) if _is_ge(tags) else b_value
    if tags.vendor == "SIEMENS" and (
        match := _SIEMENS_SEQUENCE_NAME.fullmatch(tags.get_text("SequenceName"))
    ):
        return float(match[1])
    if tags.vendor == "CANON" and (match := _CANON_COMMENT.match(tags.get_text("ImageComments"))):
        return float(match[1])
    return None


def _is_ge(tags: Tags) -> bool:
    return "GEBValue" in tags or "GEGradientX" in tags


def _scale_ge_b_value(b_value: float, tags: Tags) -> float:
    """GE records a series' largest b-value in every volume, and gives lower shells a shorter gradient."""
    nominal = tags.get_number("GEBValue")
    if "GEGradientX" not in tags or (nominal and abs(nominal % _GE_B_VALUE_OFFSET - b_value) > 1):
        return b_value
    length = hypot(*get_gradient(tags) or ())
    if length == 0:
        # In a tensor acquisition, this is an unweighted volume. Elsewhere it is a trace image.
        return 0.0 if tags.get_number("GEDiffusionImageType") in _GE_TENSOR_IMAGE_TYPES else b_value
    return float(round(b_value * length**2)) if length < _MIN_UNIT_LENGTH else b_value


def _get_type_values(tags: Tags) -> set[str]:
    return set(tags.get_text("FrameType", "ImageType").split("\\")[2:])


def get_map_type(tags: Tags) -> str:
    """The kind of map that the scanner computed from a diffusion series, such as "ADC", or ""."""
    values = {re.sub(r"[ _](MAP|UNSPECIFIED)$", "", value) for value in _get_type_values(tags)}
    return next((name for name in _MAP_TYPES if name in values), "")


def list_b_values(volumes: Sequence[Tags]) -> list[float | None]:
    """The b-value of each volume of one series. A map has none, though its header may give one."""
    b_values = [None if get_map_type(tags) else get_b_value(tags) for tags in volumes]
    if any(b_values):
        for index, tags in enumerate(volumes):
            # Toshiba and Canon write a b-value only where a gradient is applied.
            is_unweighted = tags.vendor == "CANON" or tags.get_text("DiffusionDirectionality") == "NONE"
            if b_values[index] is None and is_unweighted and not get_map_type(tags):
                b_values[index] = 0.0
    return b_values


def select_for_adc(volumes: Sequence[Tags]) -> list[int]:
    """The indices of the acquired magnitude volumes. A trace counts only in place of its directions."""
    indices = [index for index, tags in enumerate(volumes) if _is_acquired_magnitude(tags)]
    directional_b_values = {get_b_value(volumes[i]) for i in indices if not _is_trace(volumes[i])}
    return [
        index
        for index in indices
        if not (_is_trace(volumes[index]) and get_b_value(volumes[index]) in directional_b_values)
    ]


def _is_acquired_magnitude(tags: Tags) -> bool:
    values = _get_type_values(tags) | {tags.get_text("ComplexImageComponent")}
    is_magnitude = not values & _NON_MAGNITUDE_TYPES and not tags.get_integer("GEComplexComponent")
    return is_magnitude and "CALC_BVALUE" not in values and not get_map_type(tags)


def _is_trace(tags: Tags) -> bool:
    gradient = get_gradient(tags)
    return bool(get_b_value(tags)) and (
        tags.get_text("DiffusionDirectionality", "PhilipsDiffusionDirection") in ("ISOTROPIC", "I")
        or "TRACEW" in _get_type_values(tags)
        or (gradient is not None and not any(gradient))
    )
