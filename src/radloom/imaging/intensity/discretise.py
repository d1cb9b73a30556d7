"""Intensities to grey levels, which start at 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, model_validator

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.jit import kernel
from radloom.io.yaml_files import ConfigModel

MAX_GREY_LEVELS = 8192


class Discretise(ConfigModel):
    """A fixed number of `bins` across the region's range, or bins of a fixed `width` from `origin`.

    Without an origin, bins start at the lower re-segmentation bound, or else at the region's minimum.
    With `pyradiomics`, they start at the multiple of the width below that minimum.
    """

    bins: int | None = Field(None, ge=2, le=MAX_GREY_LEVELS)
    width: PositiveFloat | None = None
    origin: float | None = None
    pyradiomics: bool = False

    @model_validator(mode="after")
    def _check_one_method(self) -> Self:
        if (self.bins is None) == (self.width is None):
            raise ValueError("give either `bins` or `width`, as in {bins: 32} or {width: 25, origin: -1000}.")
        if self.bins is not None and self.origin is not None:
            raise ValueError("`origin` goes with `width`; a fixed number of bins starts at the minimum.")
        return self

    def fit_bins(
        self, lowest: np.number, highest: np.number, lower_bound: float | None, source: str
    ) -> Binning:
        """The bins for a region whose values span `lowest` to `highest`."""
        low, high = float(lowest), float(highest)
        if self.pyradiomics:
            return self._fit_edges(lowest, highest, source)
        if self.width is None:
            assert self.bins is not None
            return (
                Binning(low, float(self.bins), high - low, self.bins) if high > low else Binning(low, 1, 1, 1)
            )
        origin = next(start for start in (self.origin, lower_bound, low) if start is not None)
        if low < origin:
            message = f"{source} reaches down to {low:.4g}: values below {origin:g} join the first bin."
            emit_warning("values_below_first_bin", message)
        lowest_level, level_count = (max(int((value - origin) / self.width), 0) + 1 for value in (low, high))
        _check_level_count(level_count, self.width, source)
        return Binning(origin, 1.0, self.width, level_count, lowest_level)

    def _fit_edges(self, lowest: np.number, highest: np.number, source: str) -> Binning:
        """Edges in the image's own precision, which decides the bin of a value that lies on one."""
        if self.width is None:
            assert self.bins is not None
            edges = np.histogram_bin_edges(np.array([lowest, highest]), self.bins)[:-1]
        else:
            _check_level_count(int((float(highest) - float(lowest)) / self.width) + 1, self.width, source)
            edges = np.arange(lowest - np.mod(lowest, self.width), highest + 2 * self.width, self.width)
        edges = edges.astype(float)
        lowest_level, level_count = np.maximum(edges.searchsorted([lowest, highest], "right"), 1).tolist()
        return Binning(edges[0], 1.0, edges[1] - edges[0], level_count, lowest_level, edges)


def as_reals(values: NDArray) -> NDArray[np.floating]:
    """In the narrower of the two types that kernels take, if that holds them exactly."""
    return values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64, copy=False)


def _check_level_count(level_count: int, width: float, source: str) -> None:
    if level_count > MAX_GREY_LEVELS:
        raise RadloomError(
            f"Bins of width {width:g} give {level_count:,} grey levels in {source}, over the limit of "
            f"{MAX_GREY_LEVELS:,}. Is the image in the unit that the settings expect (such as SUV, not "
            "Bq/mL)? If so, widen the bins, or use the preset `generic`."
        )


@dataclass(frozen=True, eq=False)
class Binning:
    """`bins` bins to each `span` of intensity from `origin`; the region's levels end at `level_count`."""

    origin: float
    bins: float
    span: float
    level_count: int
    lowest_level: int = 1
    edges: NDArray[np.float64] | None = None

    def to_levels(self, values: NDArray) -> NDArray[np.uint16]:
        values, levels = as_reals(values), np.empty(len(values), np.uint16)
        _assign_levels(
            values, float(self.origin), float(self.bins), float(self.span), self.level_count, levels
        )
        if self.edges is not None:
            _correct_levels_at_edges(
                values,
                np.concatenate([[np.nan, -np.inf], self.edges[1 : self.level_count], [np.inf]]),
                levels,
            )
        return levels


@kernel
def _assign_levels(
    values: NDArray, origin: float, bins: float, span: float, level_count: int, levels: NDArray
) -> None:
    # Multiplying before dividing keeps a whole number that lies on a bin's edge exactly there.
    for i in range(len(values)):
        position = bins * (values[i] - origin) / span
        position = position if position > 0.0 else 0.0
        levels[i] = np.int32(position if position < level_count - 1.0 else level_count - 1.0) + 1


@kernel
def _correct_levels_at_edges(values: NDArray, starts: NDArray, levels: NDArray) -> None:
    for i in range(len(values)):
        while values[i] < starts[levels[i]]:
            levels[i] -= 1
        while values[i] >= starts[levels[i] + 1]:
            levels[i] += 1
