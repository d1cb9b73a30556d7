"""Re-segmentation: leaving voxels out of the intensity mask by their value."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, model_validator

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.geometry import find_bounding_box, to_absolute_box
from radloom.imaging.region import Region
from radloom.io.yaml_files import ConfigModel

Range = tuple[float | None, float | None]


class Resegment(ConfigModel):
    """Keeps the voxels inside the closed `range`, and within `sigma` standard deviations of the mean.

    The range's `unit` is the image's own, the region's `maximum`, or standard deviations from its mean.
    `sigma: 3` is Collewet's rejection: one pass, with the mean and deviation of the whole region.
    With `shape`, the morphological mask is re-segmented too.
    """

    range: Range = (None, None)
    unit: Literal["intensity", "maximum", "sigma"] = "intensity"
    sigma: PositiveFloat | None = None
    shape: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        low, high = self.range
        if low is not None and high is not None and low >= high:
            raise ValueError(f"the range must run from low to high, not from {low:g} to {high:g}.")
        return self

    @property
    def fixed_range(self) -> Range:
        """The bounds that are the same for every image, on which bins may rest."""
        return self.range if self.unit == "intensity" else (None, None)

    def compute_limits(self, values: NDArray) -> tuple[float, float]:
        zero = 0.0
        unit = 1.0
        if self.unit == "maximum":
            unit = float(values.max())
        elif self.unit == "sigma":
            zero = values.mean(dtype=float)
            unit = values.std(dtype=float)
        low = -np.inf if self.range[0] is None else zero + unit * self.range[0]
        high = np.inf if self.range[1] is None else zero + unit * self.range[1]
        if self.sigma is not None:
            mean = values.mean(dtype=float)
            spread = self.sigma * values.std(dtype=float)
            low, high = max(low, mean - spread), min(high, mean + spread)
        return low, high

    def apply(self, region: Region) -> Region:
        """Also leaves out voxels without a value."""
        values = region.values
        source = region.image.source
        keep = np.isfinite(values)
        finite_values = values if keep.all() else values[keep]
        if not finite_values.size:
            raise RadloomError(f"{source} has only NaN inside the region. Check the image and the mask.")
        if finite_values.size < values.size:
            missing_count = values.size - finite_values.size
            message = f"{source} has no value at {missing_count:,} voxels of the region: left out."
            emit_warning("missing_voxels", message)
        low, high = self.compute_limits(finite_values)
        if low > -np.inf or high < np.inf:
            keep &= (values >= np.float64(low)) & (values <= np.float64(high))
        if keep.all():
            return region
        if not keep.any():
            raise RadloomError(
                f"Re-segmentation to {low:g}..{high:g} leaves nothing of the region in {source}, "
                f"whose values span {finite_values.min():.4g}..{finite_values.max():.4g}. "
                "Check the image's unit, or choose other settings."
            )
        if self.unit == "intensity" and keep.sum() < finite_values.size / 2:
            message = (
                f"Re-segmentation to {low:g}..{high:g} leaves only {keep.mean():.0%} of the region "
                f"in {source}. Check the image's unit."
            )
            emit_warning("resegmentation_removes_most", message)
        intensity = region.morphological.copy()
        intensity[region.morphological] = keep
        return (
            crop_to_intensity_mask(replace(region, intensity=intensity, morphological=intensity))
            if self.shape
            else replace(region, intensity=intensity)
        )


def crop_to_intensity_mask(region: Region) -> Region:
    """The region cut to the bounding box of its intensity mask."""
    box = find_bounding_box(region.intensity)
    assert box is not None
    morphological, intensity = region.morphological[box], region.intensity[box]
    return replace(
        region, box=to_absolute_box(box, region.box), morphological=morphological, intensity=intensity
    )
