"""Fusing two channels, and computing the features of fused images and of summed texture matrices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from radloom.batch.channel_loader import Channel
from radloom.batch.protocol import Fusion
from radloom.core.errors import RadloomError
from radloom.core.volumes import Image, Mask
from radloom.extraction.extractor import Features, compute_features
from radloom.extraction.filtered_images import (
    UNITLESS_VOLUME_BINS,
    get_unitless_bins,
    prepare_extraction_region,
    read_pair,
)
from radloom.extraction.plan import plan_columns
from radloom.extraction.presets import SettingsSource, load_settings
from radloom.extraction.settings import Settings
from radloom.features.catalogue import FAMILIES
from radloom.imaging.fusion import Rule, prepare_wavelet_fusion
from radloom.imaging.grid_mapping import resample_to_grid
from radloom.imaging.intensity.resegment import Resegment
from radloom.imaging.preparation import prepare_region
from radloom.imaging.region import Region
from radloom.imaging.resample import Resample
from radloom.io.images.files import ImageSource, read_image

MIN_OVERLAP = 0.5


def fuse(
    first: ImageSource,
    second: ImageSource,
    mask: ImageSource,
    *,
    weight: float = 0.5,
    rule: Rule = "sum",
    invert: bool = False,
    settings: tuple[SettingsSource, SettingsSource] = ("generic", "generic"),
    roi: str | int | None = None,
) -> Image:
    """Fuse two images around a region by their wavelet transforms, on the grid of the first.

    Parameters
    ----------
    first, second : path or image
        The images to fuse. They must already be registered.
    mask : path or image
        The region. Each image is rescaled to the range 0 to 255 within it.
    weight : float, default 0.5
        The weight of `second`, from 0 to 1.
    rule : {"sum", "outlier", "detail"}, default "sum"
        How the wavelet coefficients of the two images are combined.
    invert : bool, default False
        Whether to invert the intensities of `second`.
    settings : pair of settings, default ("generic", "generic")
        The preprocessing of each image: a preset's name, a file, a mapping or `Settings`.
    roi : str or int, optional
        The name or label of the region, if `mask` has several.

    Returns
    -------
    Image
        The fused image, cropped around the region.
    """
    options = {"channels": ("first", "second"), "weights": weight, "rule": rule, "invert": invert}
    fusion = Fusion.parse(options, "The fusion")
    first_settings, second_settings = map(load_settings, settings)
    first_image, region = read_pair(first, mask, first_settings, roi)
    second_image = read_image(second, suv=second_settings.suv)
    (fused,) = _iter_fused_regions(
        Channel(first_image, region, first_settings), Channel(second_image, region, second_settings), fusion
    )
    return fused.image


def get_fusion_settings(first: Settings, fusion: Fusion) -> Settings:
    """Return `first` without its unit-dependent settings. Matrix fusion has texture features only."""
    changes = {"discretise": get_unitless_bins(first), "ivh": UNITLESS_VOLUME_BINS}
    kinds = ["directional", "texture"]
    if fusion.level == "image":
        kinds.append("intensity")
    selected = {
        feature.tag + suffix: None
        for feature, suffix in plan_columns(first).chosen
        if FAMILIES[feature.family].kind in kinds
    }
    if not selected:
        raise RadloomError(f"The settings of {fusion.channels[0]} have no texture family to fuse. Add one.")
    if fusion.level == "matrix" and any(aggregation.startswith("2D") for aggregation in first.aggregations):
        raise RadloomError(
            f"The slices of {fusion.pair} need not correspond, so their matrices cannot be summed slice by "
            "slice. Choose a 2.5D or 3D aggregation."
        )
    return first.model_copy(update=changes | {"families": (), "features": tuple(selected)})


def measure_fused(first: Channel, second: Channel, fusion: Fusion) -> list[Features]:
    """Return the features for each of `fusion.names`."""
    settings = get_fusion_settings(first.settings, fusion)
    if fusion.level == "matrix":
        # One spacing and one plane for both, or their directions would not be the same.
        second_settings = second.settings.model_copy(
            update={"filters": settings.filters, "plane": settings.plane}
        )
        first_region = prepare_extraction_region(first.image, first.mask, settings)
        second_region = _prepare_with_matching_spacing(
            first_region, replace(second, settings=second_settings)
        )
        return [compute_features(first_region, settings, summed_with=second_region)]
    unbounded = settings.model_copy(update={"resegment": Resegment()})
    return [compute_features(region, unbounded) for region in _iter_fused_regions(first, second, fusion)]


def _prepare_with_matching_spacing(reference: Region, channel: Channel) -> Region:
    spacing = tuple(reference.image.grid.spacing[::-1].tolist())
    resample = (channel.settings.resample or Resample(spacing=1)).model_copy(
        update={"spacing": spacing, "in_plane": False}
    )
    prepared = prepare_extraction_region(
        channel.image, channel.mask, channel.settings.model_copy(update={"resample": resample})
    )
    return replace(prepared, slice_axis=reference.slice_axis)


def _iter_fused_regions(first: Channel, second: Channel, fusion: Fusion) -> Iterator[Region]:
    first_region = prepare_extraction_region(first.image, first.mask, first.settings)
    # The second image keeps its own grid until now, so that it is interpolated once.
    native = second.settings.model_copy(update={"resample": None, "resegment": Resegment()})
    image = resample_to_grid(prepare_region(second.image, second.mask, native).image, first_region.image)
    second_region = second.settings.resegment.apply(
        replace(first_region, image=image, intensity=first_region.morphological)
    )
    wavelet_fusion = prepare_wavelet_fusion(first_region, second_region, fusion.rule, fusion.invert)
    # The fused value is undefined where the second image has no value.
    intensity = first_region.intensity & np.isfinite(image.array[first_region.box])
    for weight in fusion.weights:
        fused = Image(
            wavelet_fusion.fuse_with_weight(weight),
            image.grid,
            f"{first.image.source} fused with {image.source}",
        )
        yield replace(first_region, image=fused, intensity=intensity)


def check_aligned(first: Mask, second: Mask) -> None:
    """Raise if two masks of one lesion overlap by less than `MIN_OVERLAP`: the images are misaligned."""
    if (overlap := second.shared_volume(first) / min(first.volume, second.volume)) < MIN_OVERLAP:
        raise RadloomError(
            f"The masks {first.source} and {second.source} overlap by only {overlap:.0%}, so the images are "
            "not aligned and cannot be fused. Align them under `registration`."
        )
