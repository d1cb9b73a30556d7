"""Quantitative MR maps: the apparent diffusion coefficient, the fat fraction and the enhancing fraction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.volumes import Image
from radloom.imaging.grid_mapping import resample_to_grid

MapKind = Literal["adc", "fat_fraction", "enhancing_fraction"]


@dataclass(frozen=True)
class Quantity:
    """What a kind of map is called as a channel, and the range that tissue has in its unit."""

    kind: MapKind
    channel: str
    unit: str
    low: float
    high: float
    stored_as: dict[float, tuple[float, float]]
    """For each factor to our unit, where the 95th percentile of a map's magnitudes then lies as stored."""


EF = Quantity("enhancing_fraction", "EF", "%", -100, 100, {100: (0, 1), 1: (1, 100)})
FF = Quantity("fat_fraction", "FF", "%", 0, 100, {100: (0, 1.2), 1: (1.2, 120), 0.1: (120, 1200)})
ADC = Quantity("adc", "ADC", "10⁻³ mm²/s", 0, 3, {10.0**n: (0.5 / 10**n, 6 / 10**n) for n in (9, 3, 0, -3)})
# The factor to our unit from each UCUM code of a DICOM Real World Value Mapping.
_ADC_UNIT_SCALES = {"m2/s": 1e9, "mm2/s": 1e3, "um2/ms": 1, "um2/s": 1e-3, "10-6.mm2/s": 1e-3}
QUANTITIES = {quantity.kind: quantity for quantity in (EF, FF, ADC)}


def find_quantity(channel: str) -> Quantity | None:
    """The map that a channel's name stands for: `ADC`, `FF` or `EF`, in any case, with or without `MR_`."""
    name = channel.upper().removeprefix("MR_")
    return next((quantity for quantity in QUANTITIES.values() if quantity.channel == name), None)


def compute_adc_map(images: Sequence[Image], b_values: Sequence[float]) -> Image:
    """The log-linear fit of S = S₀·exp(−b·ADC), in 10⁻³ mm²/s. NaN where a signal is not above 0."""
    b = np.array(b_values, dtype=float)
    if len(b) != len(images) or len(set(b)) < 2 or not (np.isfinite(b) & (b >= 0)).all():
        raise RadloomError(
            "An ADC map needs one b-value for each image, and two or more different ones, but "
            f"{images[0].source if images else 'the list'} has {b.tolist()} for {len(images)}. "
            "Give the whole diffusion series."
        )
    if b.max() < 20 or b.max() > 100_000:
        raise RadloomError(f"The largest b-value of {images[0].source} is {b.max():g}. Give them in s/mm².")
    centred = b - b.mean()
    adc = np.zeros(images[0].grid.shape)
    for image, weight in zip(images, -1000 * centred / (centred @ centred), strict=True):
        signal = _resample_signal(image, images[0])
        adc += weight * np.log(np.where(np.isfinite(signal) & (signal > 0), signal, np.nan))
    return _build_map(adc, images[0], ADC)


def compute_fat_fraction_map(fat: Image, water: Image) -> Image:
    """100·fat/(fat + water), from the two images of a Dixon scan."""
    fat_signal = fat.array.astype(np.float64)
    water_signal = _resample_signal(water, fat)
    return _build_map(100 * _compute_fraction(fat_signal, water_signal), fat, FF)


def compute_enhancing_fraction_map(pre: Image, post: Image) -> Image:
    """100·(post − pre)/(post + pre), from T1-weighted images before and after contrast."""
    before, after = pre.array.astype(np.float64), _resample_signal(post, pre)
    return _build_map(200 * _compute_fraction(after, before) - 100, pre, EF)


def _resample_signal(image: Image, like: Image) -> NDArray[np.float64]:
    """The values of `image` on the grid of `like`, and on its intensity scale."""
    values = resample_to_grid(image, like).array.astype(np.float64)
    if image.signal_scale and like.signal_scale:
        values *= image.signal_scale / like.signal_scale
    elif image.signal_scale or like.signal_scale:
        raise RadloomError(
            f"Only one of {image.source} and {like.source} has Philips' scale slope (2005,100E), so their "
            "intensities cannot be compared. Export both as DICOM with their private attributes, or "
            "convert both with dcm2niix."
        )
    if np.isnan(values).all():
        raise RadloomError(
            f"{image.source} ({image.grid.describe_extent()}) has no value within {like.source} "
            f"({like.grid.describe_extent()}). Register the two scans first."
        )
    return values


def _compute_fraction(part: NDArray, rest: NDArray) -> NDArray:
    """Magnitudes are below 0 only through interpolation, so those count as 0."""
    part = part.clip(0)
    rest = rest.clip(0)
    total = part + rest
    return np.divide(part, total, out=np.full(total.shape, np.nan), where=np.isfinite(total) & (total > 0))


def convert_map_unit(image: Image, kind: MapKind, scale: float | None = None) -> Image:
    """A map that was made elsewhere, in our unit. Without `scale`, its values tell what unit it has."""
    quantity = QUANTITIES[kind]
    if scale is None:
        if image.unit == quantity.unit:
            return image
        scale = _infer_scale(image, quantity)
    return _build_map(image.array.astype(np.float64) * scale, image, quantity)


def _infer_scale(image: Image, quantity: Quantity) -> float:
    magnitudes = np.abs(image.array[np.isfinite(image.array) & (image.array != 0)].astype(np.float64))
    percentile_95 = np.percentile(magnitudes, 95) if magnitudes.size else 0
    ranges = quantity.stored_as
    if quantity is ADC and (stated_scale := _ADC_UNIT_SCALES.get(image.unit or "")):
        # A stated unit holds for unusual values too, unless they show that the header is wrong.
        ranges = ranges | {stated_scale: (0.05 / stated_scale, 20 / stated_scale)}
    for scale, (low, high) in ranges.items():
        if low < percentile_95 <= high:
            if scale != 1:
                message = (
                    f"{image.source} was multiplied by {scale:g}, to give {quantity.channel} in "
                    f"{quantity.unit}."
                )
                emit_warning("unit_converted", message)
            return scale
    raise RadloomError(
        f"{image.source} has values up to about {percentile_95:.3g}, which fits no usual unit of "
        f"{quantity.channel} ({quantity.low:g} to {quantity.high:g} in {quantity.unit}). "
        "Check that it is this map, and state "
        f"its factor: `scale` in a file, or --channel '{quantity.channel}={quantity.channel}*FACTOR'."
    )


def _build_map(values: NDArray, like: Image, quantity: Quantity) -> Image:
    return replace(like, array=values, unit=quantity.unit, signal_scale=None)
