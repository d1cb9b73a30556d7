"""Inferring the unit of a quantitative image from its values, and converting between units."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.volumes import Image

Quantity = Literal["adc", "fraction", "ct", "pet"]
IntensityUnit = Literal[
    "1e-3 mm2/s",
    "1e-6 mm2/s",
    "mm2/s",
    "m2/s",
    "percent",
    "fraction",
    "permille",
    "HU",
    "HU+1024",
    "windowed",
    "SUV",
    "Bq/ml",
    "as_stored",
]

AS_STORED: IntensityUnit = "as_stored"
AS_STORED_REMEDY = "If its values are right, set `intensity_unit: as_stored` in the settings."
UNITS: dict[Quantity, dict[IntensityUnit, float]] = {
    "adc": {"1e-3 mm2/s": 1, "1e-6 mm2/s": 1e3, "mm2/s": 1e-3, "m2/s": 1e-9},
    "fraction": {"percent": 1, "fraction": 0.01, "permille": 10},
    "ct": {"HU": 1, "HU+1024": 1, "windowed": 1},
    "pet": {"SUV": 1, "Bq/ml": 1},
}
"""For each quantity, what 1 of its first unit is in each unit. A second 1 means that no factor exists."""

_SAMPLE_SIZE = 50_000
_ADC_RANGE = (0.35, 10)
"""Where the 95th percentile of an ADC map lies, in 10⁻³ mm²/s. Free water is at 3."""
_FRACTION_LIMITS: dict[IntensityUnit, float] = {"fraction": 1.2, "percent": 120, "permille": 1200}
_MAX_SUV = 60
_MIN_ACTIVITY = 300
_HU_OR_WINDOWED = "HU or windowed"
"""A crop of soft tissue, or a window whose limits no voxel reaches."""
_MAX_STANDARDISED = 10
_MAX_PEAK_RATIO = 30
"""If `peak` exceeds `high` by more, `high` is that of the background and justifies no conversion."""
_MIN_CONVERTED_RATIO = 100
"""Values alone cannot tell units apart reliably if they differ by less."""


@dataclass(frozen=True)
class ImageProfile:
    """What is compared between the images of one channel.

    `high` and `peak` are percentiles 95 and 99.5 of the foreground's magnitudes, or 0 if it is empty.
    `ct_scale` is the scale that the values have if the image is a CT, where they tell.
    """

    high: float
    peak: float
    ct_scale: str | None
    is_calibrated: bool
    """Whether a DICOM header states that it is a CT, or in SUV."""
    is_integer: bool
    in_pixels: bool
    spacing: list[float | None]
    """In x, y, z of the upright grid. `None` for an axis of one voxel."""

    def infer_unit(self, quantity: Quantity) -> str | None:
        """One of `UNITS`, a description of any other scale, or `None` if the values do not tell."""
        if not self.high:
            return None
        if quantity == "ct":
            return self.ct_scale
        if quantity == "pet":
            if self.is_calibrated or self.peak <= _MAX_SUV:
                return "SUV"
            return "Bq/ml" if self.peak >= _MIN_ACTIVITY else None
        if quantity == "adc":
            low, high = _ADC_RANGE
            matching_units = [unit for unit, scale in UNITS["adc"].items() if low < self.high / scale <= high]
        else:
            matching_units = [unit for unit, limit in _FRACTION_LIMITS.items() if self.high <= limit]
        return matching_units[0] if matching_units else "unknown"

    def find_other_unit(self, expected: IntensityUnit | None) -> str | None:
        """The image's unit, if that is not `expected`."""
        if expected is None or expected == AS_STORED:
            return None
        unit = self.infer_unit(get_quantity(expected))
        if unit == _HU_OR_WINDOWED and expected in ("HU", "windowed"):
            return None
        return None if unit == expected else unit


def get_quantity(unit: IntensityUnit) -> Quantity:
    return next(quantity for quantity, units in UNITS.items() if unit in units)


def is_convertible(unit: IntensityUnit | None) -> bool:
    """Whether images in some other unit can be brought to this one."""
    return unit is not None and unit != AS_STORED and len(set(UNITS[get_quantity(unit)].values())) > 1


def compute_profile(image: Image) -> ImageProfile:
    # An equal stride on each axis of the upright array makes the sample independent of storage order.
    upright = image.upright()
    axis_count = max(sum(size > 1 for size in upright.grid.shape), 1)
    stride = ceil((upright.array.size / _SAMPLE_SIZE) ** (1 / axis_count))
    sample = upright.array[::stride, ::stride, ::stride].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    magnitudes = np.abs(_select_foreground(sample))
    high, peak = np.percentile(magnitudes, (95, 99.5)).tolist() if magnitudes.size else (0.0, 0.0)
    axes = zip(upright.grid.spacing.tolist(), upright.grid.shape, strict=True)
    return ImageProfile(
        high=high,
        peak=peak,
        ct_scale=_infer_ct_scale(image, sample),
        is_calibrated=image.modality == "CT" or (image.unit or "").startswith("SUV"),
        is_integer=bool((sample == np.rint(sample)).all()),
        in_pixels=image.grid.in_pixels,
        spacing=[step if size > 1 else None for step, size in axes][::-1],
    )


def _select_foreground(sample: NDArray) -> NDArray:
    """The values other than 0 and than a fill value, such as -1, that most of the rest have."""
    values = sample[sample != 0]
    if not values.size:
        return values
    non_median = values[values != np.median(values)]
    return non_median if 0 < 2 * non_median.size < values.size else values


def _infer_ct_scale(image: Image, sample: NDArray) -> str | None:
    if image.unit == "HU":
        return "HU"
    if not sample.size:
        return None
    if image.modality != "CT" and sample.min() == 0 and sample.max() in (1, 255):
        return "windowed"
    has_air_or_fat = np.mean((sample > -1100) & (sample < -50)) > 0.001
    if has_air_or_fat:
        return "HU"
    # With an offset, soft tissue is near 1024 and outnumbers bone. In HU, bone has no such narrow peak.
    soft_tissue_count = np.count_nonzero((sample > 850) & (sample < 1150))
    if soft_tissue_count > max(0.02 * sample.size, np.count_nonzero(sample > 600) / 2):
        return "HU+1024"
    if sample.min() >= 0:
        return _HU_OR_WINDOWED if sample.max() <= 255 else None
    if np.percentile(np.abs(sample), 99.5) < _MAX_STANDARDISED:
        return "standardised"
    return "HU" if np.percentile(sample, 75) < 500 else None


def get_conversion_factor(profile: ImageProfile, expected: IntensityUnit | None, source: object) -> float:
    """The factor that brings the image to `expected`. Raises if it is in a unit that no factor converts."""
    unit = profile.find_other_unit(expected)
    if unit is None or expected is None:
        return 1.0
    scales = UNITS[get_quantity(expected)]
    if unit in scales and profile.peak <= _MAX_PEAK_RATIO * profile.high:
        factor = scales[expected] / scales[unit]
        if max(factor, 1 / factor) >= _MIN_CONVERTED_RATIO:
            return factor
    raise RadloomError(
        f"{source} has values up to about {profile.peak:.4g}, which shows {unit!r}, but its channel is "
        f"measured in {expected!r}. Convert it to that unit. {AS_STORED_REMEDY}"
    )


def convert_to_unit(image: Image, expected: IntensityUnit | None) -> Image:
    if expected is None or expected == AS_STORED:
        return image
    factor = get_conversion_factor(compute_profile(image), expected, image.source)
    if factor == 1:
        return image
    message = f"{image.source} was multiplied by {factor:g}, to give its channel's unit, {expected}."
    emit_warning("unit_converted", message)
    return replace(image, array=image.array.astype(np.float64) * factor, unit=expected)
