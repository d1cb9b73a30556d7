"""Keeping one unit of intensity and of length in all the columns of a channel."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from radloom.batch.default_spacing import describe_spacing_conflict
from radloom.cohort.modalities import infer_quantity, is_mr_signal
from radloom.extraction.settings import Settings
from radloom.imaging.intensity.units import (
    AS_STORED,
    AS_STORED_REMEDY,
    UNITS,
    ImageProfile,
    is_convertible,
)

_MIN_ROUNDED_PEAK = 10
_MIN_SCALE_RATIO = 300
"""Scanner gains and anatomy spread a channel's peak values, but leave no empty interval of this ratio."""
_MIN_MR_SIGNAL = 20
"""MR signal has any scale above this. Below it, an image is normalised, or a relaxation map in seconds."""


def choose_unit(channel: str, settings: Settings, profiles: Sequence[ImageProfile]) -> Settings:
    """Return `settings` with the most frequent unit of `profiles`, unless `intensity_unit` is set."""
    quantity = infer_quantity(channel)
    if quantity is None or settings.intensity_unit or _is_normalised(settings):
        return settings
    counts = Counter(profile.infer_unit(quantity) for profile in profiles)
    unit = next(iter(UNITS[quantity]))
    # HU and SUV take precedence over any number of uncalibrated images.
    if is_convertible(unit) or not counts[unit]:
        unit = max(UNITS[quantity], key=counts.__getitem__)
    if not counts[unit]:
        return settings
    lower_bound = settings.resegment.fixed_range[0]
    # A negative bound is in HU. Offsets of 1024 and 1000 are indistinguishable, so such images fail.
    if unit == "HU+1024" and lower_bound is not None and lower_bound < 0:
        unit = "HU"
    return settings.model_copy(update={"intensity_unit": unit})


def find_conflicts[Key](
    channel: str, settings: Settings, profiles: Mapping[Key, ImageProfile]
) -> dict[Key, str]:
    """Return a message, to follow the file name, for each image that is inconsistent with its channel."""
    conflicts = {
        key: message
        for key, profile in profiles.items()
        if (message := describe_spacing_conflict(settings, profile.spacing))
    }
    if not _is_normalised(settings):
        comparable = {
            key: profile
            for key, profile in profiles.items()
            if profile.peak and not profile.find_other_unit(settings.intensity_unit)
        }
        if settings.intensity_unit != AS_STORED:
            conflicts |= _find_scale_outliers(comparable, is_mr_signal(channel))
        if settings.resample and settings.resample.round:
            conflicts |= {
                key: (
                    f"has fractional values up to about {profile.peak:.3g}, which are not HU, and which "
                    "`resample.round` would erase. Give it in HU, or measure with --settings generic."
                )
                for key, profile in comparable.items()
                if profile.peak < _MIN_ROUNDED_PEAK and not profile.is_integer
            }
    if not all(profile.in_pixels for profile in profiles.values()):
        message = (
            "does not give its pixel size, but other images of its channel do, so their lengths would mix "
            "pixels and millimetres. Save it with its pixel size, or give it a channel of its own."
        )
        conflicts |= {key: message for key, profile in profiles.items() if profile.in_pixels}
    return conflicts


def _find_scale_outliers[Key](
    profiles: Mapping[Key, ImageProfile], has_arbitrary_scale: bool
) -> dict[Key, str]:
    """Return a message for each image outside the largest cluster of peak values."""
    peaks = np.sort([profile.peak for profile in profiles.values()])
    is_boundary = peaks[1:] > _MIN_SCALE_RATIO * peaks[:-1]
    if has_arbitrary_scale:
        is_boundary &= peaks[:-1] < _MIN_MR_SIGNAL
    clusters = np.split(peaks, np.flatnonzero(is_boundary) + 1)
    largest = max(reversed(clusters), key=len)
    return {
        key: (
            f"has values up to about {profile.peak:.4g}, but {len(largest)} other images of its channel "
            f"reach {largest[0]:.4g} to {largest[-1]:.4g}, so it has another unit. Convert it, or set "
            f"`normalise`. {AS_STORED_REMEDY}"
        )
        for key, profile in profiles.items()
        if not profile.is_calibrated and not largest[0] <= profile.peak <= largest[-1]
    }


def _is_normalised(settings: Settings) -> bool:
    return settings.normalise is not None and settings.normalise.method != "sqrt"
