"""Feature maps, and the preprocessed and filtered images that features are measured on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError, format_list
from radloom.core.geometry import Box, get_box_shape, pad_box, to_relative_box
from radloom.core.volumes import Image, Mask, Volume
from radloom.extraction.families import compute_family
from radloom.extraction.filtered_images import Response, iter_responses, prepare_extraction_region, read_pair
from radloom.extraction.plan import UNFILTERED, Request, plan_columns
from radloom.extraction.presets import SettingsSource, load_settings
from radloom.extraction.settings import Settings
from radloom.features.catalogue import FAMILIES, load_catalogue
from radloom.features.local_intensity import compute_peak_features, compute_sphere_means
from radloom.features.sample import Sample, get_slice_first_axes, to_layout_order
from radloom.features.texture.neighbours import Neighbours
from radloom.features.texture.windows import iter_window_layouts
from radloom.imaging.intensity.discretise import Binning
from radloom.imaging.preparation import PyRadiomics
from radloom.imaging.region import Region
from radloom.io.images.files import ImageSource
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, Stage, no_progress

MAX_RADIUS = 25
MAX_MAP_VALUES = 2**31
EXPORT_MARGIN_VOXELS = 10


def feature_maps(
    image: ImageSource,
    mask: ImageSource,
    settings: SettingsSource = "generic",
    *,
    features: str | Sequence[str] = (),
    radius: int | None = None,
    masked: bool | None = None,
    roi: str | int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Image]:
    """Compute each feature in a sliding window around every voxel of the region.

    Grey levels are those of the whole region. The window is 2D if the aggregations are.

    Parameters
    ----------
    image, mask : path, Image, Mask, or a SimpleITK or nibabel image
        The image and its segmentation.
    settings : str, path, mapping or Settings
        A preset's name, a settings file, or the settings themselves.
    features : str or sequence of str
        Feature tags. By default, all intensity and texture features of the settings.
    radius : int, optional
        The window's radius in voxels: 1, unless a PyRadiomics parameter file sets it.
    masked : bool, optional
        Whether a window has only the region's voxels: true, unless a PyRadiomics parameter file sets it.
    roi : str or int, optional
        The name or label of the region, if the mask has several.
    progress : callable, optional
        The progress callback.

    Returns
    -------
    dict of str to Image
        A map for each feature, NaN outside the region.
    """
    settings = _select_map_features(
        load_settings(settings), [features] if isinstance(features, str) else features
    )
    defaults = settings.pyradiomics or PyRadiomics()
    radius = defaults.map_radius if radius is None else radius
    masked = defaults.map_masked if masked is None else masked
    if not 1 <= radius <= MAX_RADIUS:
        raise RadloomError(f"The radius must be from 1 to {MAX_RADIUS} voxels, not {radius}.")
    region = prepare_extraction_region(*read_pair(image, mask, settings, roi), settings, radius)
    box = pad_box(region.box, radius, region.image.grid.shape)
    plan = plan_columns(settings)
    if len(plan.columns) * np.prod(get_box_shape(box)) > MAX_MAP_VALUES:
        raise RadloomError(
            f"{len(plan.columns)} maps of this region would not fit in memory. Name fewer features."
        )
    centres = _embed_in_box(region.intensity, region, box)
    grid = region.image.grid.cropped(box)
    order = get_slice_first_axes(region)
    maps = {column: np.full(grid.shape, np.nan) for column in plan.columns}
    for name, response in iter_responses(region, settings, radius):
        if isinstance(response, Response) and plan.requests[name]:
            padded = replace(response, region=_pad_region(response.region, radius, masked))
            # PyRadiomics fits the bins of unmasked windows to the voxels outside the region too.
            fit_bins = (
                padded.fit_bins if masked or settings.pyradiomics else partial(_fit_unmasked_bins, response)
            )
            values = _compute_window_features(
                padded,
                fit_bins,
                centres,
                plan.requests[name],
                radius,
                settings,
                RunContext.from_keywords(progress=progress),
            )
            for column, column_values in values.items():
                maps[column].transpose(order)[centres.transpose(order)] = column_values
    return {column: Image(array, grid, column) for column, array in maps.items()}


def _fit_unmasked_bins(response: Response) -> Binning:
    """The region's bins, for values that may lie below its lowest."""
    return replace(response.fit_bins(), lowest_level=1)


def _select_map_features(settings: Settings, features: Sequence[str]) -> Settings:
    tags = {feature.pyradiomics: feature.tag for feature in load_catalogue().values() if feature.pyradiomics}
    features = [tags.get(name.removeprefix("original_"), name) for name in features]
    fields = dict(settings) | (
        {"families": (), "features": tuple(features), "exclude": ()} if features else {}
    )
    settings = Settings.parse(fields, "The features to map")
    if unmappable := [tag for tag in features if not FAMILIES[tag.partition("_")[0]].has_maps]:
        raise RadloomError(
            f"{format_list(unmappable)} cannot be mapped. Choose intensity or texture features."
        )
    mappable = {
        key: tuple(tag for tag in getattr(settings, key) if FAMILIES[tag.partition("_")[0]].has_maps)
        for key in ("families", "features")
    }
    return settings.model_copy(update=mappable)


def _embed_in_box(inside: NDArray[np.bool_], region: Region, box: Box) -> NDArray[np.bool_]:
    embedded = np.zeros(get_box_shape(box), bool)
    embedded[to_relative_box(region.box, box)] = inside
    return embedded


def _pad_region(region: Region, radius: int, masked: bool) -> Region:
    box = pad_box(region.box, radius, region.image.grid.shape)
    if masked:
        intensity = _embed_in_box(region.intensity, region, box)
        morphological = _embed_in_box(region.morphological, region, box)
    else:
        intensity = morphological = np.isfinite(region.image.array[box])
    return replace(region, box=box, intensity=intensity, morphological=morphological)


def _compute_window_features(
    response: Response,
    fit_bins: Callable[[], Binning],
    centres: NDArray,
    requests: list[Request],
    radius: int,
    settings: Settings,
    context: RunContext,
) -> dict[str, NDArray]:
    in_plane_flags = {not request.suffix.startswith("_3D") for request in requests if request.suffix}
    if len(in_plane_flags) > 1:
        raise RadloomError("A map's window is either 2D or 3D. Request 2D and 3D features in separate calls.")
    in_plane = in_plane_flags.pop() if in_plane_flags else not settings.aggregations[0].startswith("3D")
    # An in-plane window is a single slice, for which 2D and 2.5D aggregation are equal.
    requests = [replace(request, suffix=request.suffix.replace("_2D", "_2_5D")) for request in requests]
    region = response.region
    families = {request.family for request in requests}
    values = to_layout_order(region)
    fit_bins = cache(fit_bins)
    means = to_layout_order(region, compute_sphere_means(region)) if "loc" in families else values
    window_count = np.count_nonzero(centres)
    completed_count = 0
    maps = {column: np.empty(window_count) for request in requests for column in request.quantities}
    neighbours = Neighbours(settings.texture, settings.pyradiomics)
    with context.track_stage(Stage.MAP_FEATURES, int(window_count)) as advance:
        for layout, voxel_indices in iter_window_layouts(
            region, centres, radius, in_plane, neighbours, families
        ):
            sample = Sample(layout, values.take(voxel_indices), fit_bins, region.image.source)
            batch = slice(completed_count, completed_count + len(layout.whole.sizes))
            completed_count = batch.stop
            for request in requests:
                if request.family == "loc":
                    quantities = compute_peak_features(
                        sample.values, means.take(voxel_indices), layout.whole.bounds
                    )
                else:
                    quantities = compute_family(request, response, sample, settings)
                for column, quantity in request.quantities.items():
                    maps[column][batch] = quantities[quantity]
            advance(batch.stop - batch.start)
            context.cancellation.raise_if_cancelled()
    return maps


def prepared_images(
    image: ImageSource,
    mask: ImageSource,
    settings: SettingsSource = "generic",
    *,
    roi: str | int | None = None,
) -> dict[str, Volume]:
    """Return the preprocessed and filtered images from which features are extracted.

    Parameters
    ----------
    image, mask : path, Image, Mask, or a SimpleITK or nibabel image
        The image and its segmentation.
    settings : str, path, mapping or Settings
        A preset's name, a settings file, or the settings themselves.
    roi : str or int, optional
        The name or label of the region, if the mask has several.

    Returns
    -------
    dict of str to Image or Mask
        `image`, `mask`, `intensity_mask`, `levels` and each filter response, cropped around the region.
    """
    settings = load_settings(settings)
    region = prepare_extraction_region(*read_pair(image, mask, settings, roi), settings, EXPORT_MARGIN_VOXELS)
    images: dict[str, Volume] = {}
    for name, response in iter_responses(region, settings, EXPORT_MARGIN_VOXELS):
        if isinstance(response, Response):
            padded = _pad_region(response.region, EXPORT_MARGIN_VOXELS, masked=True)
            cropped = images[name or "image"] = padded.image.cropped(padded.box)
            if name == UNFILTERED:
                levels = np.zeros(cropped.grid.shape, np.uint16)
                levels[padded.intensity] = response.fit_bins().to_levels(padded.values)
                images["mask"] = Mask(padded.morphological, cropped.grid)
                images["intensity_mask"] = Mask(padded.intensity, cropped.grid)
                images["levels"] = Image(levels, cropped.grid)
    return images
