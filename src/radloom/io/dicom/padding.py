"""Pixel padding: stored values that fill the matrix outside the acquired field of view."""

import numpy as np
from numpy.typing import NDArray

from radloom.io.dicom.tags import Tags

# From air at the bottom of the 12-bit scale to saturated metal at its top.
_MIN_ACQUIRED_HU = -1024
_MAX_ACQUIRED_HU = 3071


def find_padding(stored: NDArray, tags: Tags) -> NDArray[np.bool_] | None:
    """Which pixels of one frame are padding, or `None` if none is."""
    if (limits := _get_padding_limits(tags, stored.dtype.kind == "f")) is None:
        return None
    low, high = limits
    if stored.dtype.kind != "f":
        low, high = int(low), int(high)  # Comparing with a float would convert the whole frame.
    is_padding = stored == low if low == high else (stored >= low) & (stored <= high)
    if not is_padding.any():
        return None
    # The standard forbids a padding value that acquired pixels have too, yet scanners declare 0 in MR and
    # the value of air in CT. The field of view is convex, so from a pixel outside it both the row and the
    # column reach the border through padding. From an airway or a truncated lung, they do not.
    if _is_acquirable(stored, low, high, tags):
        is_padding = _find_border_runs(is_padding) & _find_border_runs(is_padding.T).T
    return is_padding if is_padding.any() else None


def _is_acquirable(stored: NDArray, low: float, high: float, tags: Tags) -> bool:
    """Whether an acquired pixel may have a stored value from `low` to `high`."""
    if tags.get_text("Modality") == "CT":
        slope = tags.get_number("RescaleSlope") or 1
        intercept = tags.get_number("RescaleIntercept") or 0
        return high * slope + intercept >= _MIN_ACQUIRED_HU and low * slope + intercept <= _MAX_ACQUIRED_HU
    return low == high and bool(low == 0 or (stored == low + 1).any() or (stored == low - 1).any())


def _find_border_runs(is_candidate: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The runs of true values at the start and at the end of each row."""
    column_count = is_candidate.shape[1]
    starts = np.where(is_candidate.all(axis=1), column_count, is_candidate.argmin(axis=1))
    stops = column_count - is_candidate[:, ::-1].argmin(axis=1)
    columns = np.arange(column_count, dtype=np.uint16)  # Columns is a 16-bit attribute.
    return (columns < starts.astype(np.uint16)[:, None]) | (columns >= stops.astype(np.uint16)[:, None])


def _get_padding_limits(tags: Tags, is_float: bool) -> tuple[float, float] | None:
    if is_float:
        value = tags.get_number("FloatPixelPaddingValue", "DoubleFloatPixelPaddingValue")
        limit = tags.get_number("FloatPixelPaddingRangeLimit", "DoubleFloatPixelPaddingRangeLimit")
    else:
        value = tags.get_stored_value("PixelPaddingValue", tags)
        limit = tags.get_stored_value("PixelPaddingRangeLimit", tags)
    if value is None:
        return None
    return (value, value) if limit is None else (min(value, limit), max(value, limit))
