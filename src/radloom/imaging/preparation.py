"""From an image and a mask to the region that is measured, in IBSI's order of steps."""

from collections.abc import Callable, Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from radloom.core.errors import RadloomError
from radloom.core.geometry import Box, Grid, pad_box, to_relative_box
from radloom.core.volumes import Image, Mask
from radloom.imaging.boxes import get_full_box
from radloom.imaging.grid_mapping import MIN_MEASURED_FRACTION, map_mask_to_image, remove_shear
from radloom.imaging.intensity.bias import Bias
from radloom.imaging.intensity.normalise import Normalise
from radloom.imaging.intensity.resegment import Resegment, crop_to_intensity_mask
from radloom.imaging.intensity.units import IntensityUnit, convert_to_unit
from radloom.imaging.region import PLANES, Region
from radloom.imaging.resample import Resample, Resampler
from radloom.imaging.resample_pyradiomics import resample_from_corner
from radloom.io.yaml_files import ConfigModel

RequiredBoxFunction = Callable[[Box, Grid, int], Box]
"""Given the region's box, the grid and the slice axis: the part of the image that later steps read."""


class PyRadiomics(ConfigModel):
    """Present in settings, it turns on those of PyRadiomics' conventions that have no key of their own.

    Axes stay as stored, columns have its names, and shape, kurtosis and texture follow its definitions.
    """

    label: int = Field(1, ge=1)
    pad: int = Field(5, ge=0)
    crop: bool = False
    min_dimensions: int = Field(2, ge=1, le=3)
    min_voxels: int = Field(0, ge=0)
    shift: float = 0
    distances: tuple[int, ...] = Field((1,), min_length=1)
    weighting: Literal["manhattan", "euclidean", "infinity", "no_weighting"] | None = None
    map_radius: int = 1
    map_masked: bool = True


class Preparation(ConfigModel):
    """`plane` is that of 2D features and filters; by default, the one in which the scan was taken.

    An image whose values show another unit than `intensity_unit` is converted or refused.
    """

    intensity_unit: IntensityUnit | None = None
    bias: Bias | None = None
    normalise: Normalise | None = None
    resample: Resample | None = None
    resegment: Resegment = Resegment()
    plane: Literal["acquired", "axial", "coronal", "sagittal"] = "acquired"
    pyradiomics: PyRadiomics | None = None

    def get_slice_axis(self, grid: Grid) -> int:
        return grid.slice_axis if self.plane == "acquired" else PLANES.index(self.plane)

    def with_landmarks(self, landmarks: Sequence[float]) -> Self:
        """These settings, with the standard scale of Nyúl's method filled in."""
        fields = self.normalise.model_dump() if self.normalise else {}
        normalise = Normalise.parse(fields | {"landmarks": landmarks}, "The learned landmarks")
        return self.model_copy(update={"normalise": normalise})

    def after_intensities(self) -> Self:
        """The settings for an image that `prepare_intensities` has returned."""
        return self.model_copy(update={"intensity_unit": None, "bias": None, "normalise": None})


def prepare_intensities(
    image: Image,
    mask: Mask | None,
    settings: Preparation,
    *,
    tissue: Mask | None = None,
    partner: Image | None = None,
) -> Image:
    """Apply unit conversion, bias field correction and normalisation to a whole image.

    Parameters
    ----------
    image : Image
        The image as it was read.
    mask : Mask or None
        The region. Required if the normalisation uses or excludes it.
    settings : Settings
        Their `intensity_unit`, `bias` and `normalise` are applied.
    tissue : Mask, optional
        The reference tissue.
    partner : Image, optional
        The second image of hybrid WhiteStripe: aligned, but otherwise as it was read.

    Returns
    -------
    Image
        The preprocessed image.
    """
    image = _correct_image(convert_to_unit(image, settings.intensity_unit), settings)
    if settings.normalise is None:
        return image
    partner = partner and _correct_image(partner, settings)
    inside, box = _map_normalisation_mask(image, mask, settings)
    return settings.normalise.apply(image, inside, box, tissue, partner)


def compute_nyul_percentiles(
    image: Image, mask: Mask | None, settings: Preparation, *, tissue: Mask | None = None
) -> tuple[float, ...]:
    """One image's input to `fit_landmarks`, after bias correction. It depends on no other image."""
    assert settings.normalise is not None
    image = _correct_image(image, settings)
    inside, box = _map_normalisation_mask(image, mask, settings)
    return tuple(settings.normalise.compute_percentiles(image, inside, box, tissue).tolist())


def _correct_image(image: Image, settings: Preparation) -> Image:
    if settings.pyradiomics is None:
        image = remove_shear(image.upright())
    return image if settings.bias is None else settings.bias.apply(image)


def _map_normalisation_mask(
    image: Image, mask: Mask | None, settings: Preparation
) -> tuple[NDArray[np.bool_], Box]:
    if mask is not None:
        is_pyradiomics = settings.pyradiomics is not None
        return map_mask_to_image(mask if is_pyradiomics else mask.upright(), image, nearest=is_pyradiomics)
    if settings.normalise and (settings.normalise.over == "region" or settings.normalise.exclude_region):
        raise RadloomError(f"These settings normalise {image.source} by its region. Give its mask too.")
    return np.zeros(image.grid.shape, bool), get_full_box(image.grid.shape)


def prepare_region(
    image: Image, mask: Mask, settings: Preparation, get_required_box: RequiredBoxFunction | None = None
) -> Region:
    """Reorient, correct bias, normalise, resample and re-segment. Crop to what `get_required_box` gives."""
    pyradiomics = settings.pyradiomics
    resample = settings.resample
    image = _correct_image(convert_to_unit(image, settings.intensity_unit), settings)
    mask = mask if pyradiomics else mask.upright()
    slice_axis = settings.get_slice_axis(image.grid)
    inside, box = map_mask_to_image(
        mask, image, nearest=pyradiomics is not None, min_fraction=MIN_MEASURED_FRACTION
    )
    if settings.normalise is not None:
        image = settings.normalise.apply(image, inside, box)

    if resample is not None and resample.grid == "centre":
        resampler = Resampler(image.grid, resample, slice_axis)
        if (resampled := resampler.resample_mask(inside, box, image.source)) is None:
            raise _build_empty_mask_error(mask)
        inside, box = resampled
        crop_box = get_required_box(box, resampler.grid, slice_axis) if get_required_box else box
        image = resampler.resample_image(image, crop_box)
        box = to_relative_box(box, crop_box)
    else:
        pad = pyradiomics.pad if pyradiomics else max(image.grid.shape)
        if resample is not None and (pair := resample_from_corner(image, mask, resample, pad)):
            if not pair[1].array.any():
                raise _build_empty_mask_error(mask)
            image = pair[0]
            inside, box = map_mask_to_image(pair[1], pair[0])
        elif pyradiomics and (pyradiomics.crop or resample is not None):
            crop_box = pad_box(box, pad, image.grid.shape)
            image = image.cropped(crop_box)
            box = to_relative_box(box, crop_box)
        if get_required_box:
            crop_box = get_required_box(box, image.grid, slice_axis)
            image = image.cropped(crop_box)
            box = to_relative_box(box, crop_box)

    region = settings.resegment.apply(Region(image, box, inside, inside, slice_axis))
    return region if pyradiomics is None else _apply_pyradiomics_limits(region, pyradiomics, mask)


def _build_empty_mask_error(mask: Mask) -> RadloomError:
    return RadloomError(
        f"Region {mask.name} of {mask.source} is so small that it vanishes when resampled. "
        "Choose a smaller spacing in the settings."
    )


def _apply_pyradiomics_limits(region: Region, settings: PyRadiomics, mask: Mask) -> Region:
    # PyRadiomics measures shape inside the bounding box of the re-segmented voxels.
    region = region if region.intensity is region.morphological else crop_to_intensity_mask(region)
    dimensions = np.count_nonzero(np.array(region.intensity.shape) > 1)
    if dimensions < settings.min_dimensions or len(region.values) <= settings.min_voxels:
        raise RadloomError(
            f"Region {mask.name} of {mask.source} has {len(region.values)} voxels in {dimensions} "
            "dimensions: below minimumROIDimensions or minimumROISize. Lower those, or leave the case out."
        )
    return region
