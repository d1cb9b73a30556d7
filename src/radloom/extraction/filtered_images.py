"""The images that are measured: the prepared one, and each filter's responses to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from radloom.core.geometry import Box, Grid, pad_box
from radloom.core.volumes import Image, Mask
from radloom.extraction.plan import UNFILTERED, plan_columns
from radloom.extraction.settings import Settings
from radloom.features.histogram import VolumeBins
from radloom.features.local_intensity import PEAK_RADIUS_MM
from radloom.imaging.boxes import get_enclosing_box
from radloom.imaging.filters.base import UndefinedResponseError
from radloom.imaging.intensity.discretise import Binning, Discretise
from radloom.imaging.intensity.resegment import Range
from radloom.imaging.preparation import prepare_region
from radloom.imaging.region import Region
from radloom.io.images.files import ImageSource, read_image
from radloom.io.masks.files import read_mask

UNITLESS_VOLUME_BINS = Discretise(bins=1000)


@dataclass(frozen=True, eq=False)
class Response:
    """The region on one image, and how that image's values are binned."""

    region: Region
    discretise: Discretise
    ivh: VolumeBins = UNITLESS_VOLUME_BINS
    limits: Range = (None, None)

    def fit_bins(self) -> Binning:
        values = self.region.values
        return self.discretise.fit_bins(values.min(), values.max(), self.limits[0], self.region.image.source)


def get_unitless_bins(settings: Settings) -> Discretise:
    """A filtered or fused image has no calibrated unit, so bins of fixed width would not suit it."""
    discretise = settings.discretise
    return discretise if discretise.bins or discretise.pyradiomics else Discretise(bins=32)


def read_pair(
    image: ImageSource, mask: ImageSource, settings: Settings, roi: str | int | None
) -> tuple[Image, Mask]:
    if roi is None and not isinstance(mask, Mask):
        roi = settings.default_roi
    image = read_image(image, suv=settings.suv, as_itk=settings.as_itk)
    return image, read_mask(mask, roi, as_itk=settings.as_itk, like=image)


def prepare_extraction_region(image: Image, mask: Mask, settings: Settings, margin: int = 0) -> Region:
    """The region, with the context that its features and filters read, padded by `margin` voxels."""
    return prepare_region(image, mask, settings, partial(_get_required_box, settings, margin))


def _get_feature_input_box(settings: Settings, margin: int, box: Box, grid: Grid) -> Box:
    if "loc" in plan_columns(settings).families:
        box = pad_box(box, (PEAK_RADIUS_MM / grid.spacing).astype(int), grid.shape)
    return pad_box(box, margin, grid.shape) if margin else box


def _get_required_box(settings: Settings, margin: int, box: Box, grid: Grid, slice_axis: int) -> Box:
    box = _get_feature_input_box(settings, margin, box, grid)
    return get_enclosing_box(
        [box, *(image_filter.get_input_box(box, grid, slice_axis) for image_filter in settings.filters)]
    )


def iter_responses(
    region: Region, settings: Settings, margin: int = 0
) -> Iterator[tuple[str, Response | str]]:
    """Yield each image's name with its `Response`, or with the reason that the response is undefined."""
    yield UNFILTERED, Response(region, settings.discretise, settings.ivh, settings.resegment.fixed_range)
    if not settings.filters:
        return
    box = _get_feature_input_box(settings, margin, region.box, region.image.grid)
    grid = region.image.grid.cropped(box)
    for image_filter in settings.filters:
        bins = image_filter.discretise or get_unitless_bins(settings)
        try:
            for name, array in zip(
                image_filter.get_response_names(), image_filter.apply(region, box), strict=True
            ):
                filtered = region.with_image(Image(array, grid, f"{region.image.source} ({name})"), box)
                finite = np.isfinite(filtered.values).all()
                yield name, Response(filtered, bins) if finite else "the filter's response is not finite"
        except UndefinedResponseError as reason:
            yield from ((name, str(reason)) for name in image_filter.get_response_names())
