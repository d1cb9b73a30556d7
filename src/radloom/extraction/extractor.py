"""One image and one mask to features."""

from collections.abc import Iterable, Iterator
from math import isnan, nan

from radloom.core.diagnostics import emit_warning
from radloom.extraction.families import compute_family
from radloom.extraction.filtered_images import Response, iter_responses, prepare_extraction_region, read_pair
from radloom.extraction.plan import UNFILTERED, plan_columns
from radloom.extraction.presets import SettingsSource, load_settings
from radloom.extraction.settings import Settings
from radloom.features.catalogue import FAMILIES
from radloom.features.sample import Layout, Sample, SummedSample, to_layout_order
from radloom.features.texture.neighbours import Neighbours
from radloom.imaging.region import Region
from radloom.io.images.files import ImageSource

FEW_GREY_LEVELS = 8

_SampleOrReason = tuple[Response, Sample] | str
"""An image's voxels, or the reason that it is not defined."""


class Features(dict[str, float]):
    """Feature values by name. `undefined` has the reason for each NaN, and `plane` is that of 2D features."""

    def __init__(self, columns: Iterable[str] = ()) -> None:
        super().__init__(dict.fromkeys(columns, nan))
        self.undefined: dict[str, str] = {}
        self.plane: str | None = None


def extract(
    image: ImageSource,
    mask: ImageSource,
    settings: SettingsSource = "generic",
    *,
    roi: str | int | None = None,
) -> Features:
    """Extract the features of one region.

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
    Features
        A dictionary of feature values by name. Its attribute `undefined` has the reason for each NaN.
    """
    settings = load_settings(settings)
    return compute_features(
        prepare_extraction_region(*read_pair(image, mask, settings, roi), settings), settings
    )


def compute_features(region: Region, settings: Settings, summed_with: Region | None = None) -> Features:
    """Compute all planned columns. With `summed_with`, texture uses the summed matrices of both regions."""
    plan = plan_columns(settings)
    features = Features(plan.features)
    features.plane = region.plane if plan.in_plane else None
    other_samples = _iter_samples(summed_with, settings) if summed_with else None
    for name, sampled in _iter_samples(region, settings):
        if other_samples:
            sampled = _sum_samples(sampled, next(other_samples)[1])
        if isinstance(sampled, str):
            features.undefined |= {
                column: sampled for request in plan.requests[name] for column in request.quantities
            }
            continue
        response, sample = sampled
        for request in plan.requests[name]:
            quantities = compute_family(request, response, sample, settings)
            for column, quantity in request.quantities.items():
                value = features[column] = float(quantities[quantity])
                if isnan(value):
                    features.undefined[column] = FAMILIES[request.family].undefined
        if name == UNFILTERED and any(request.suffix for request in plan.requests[name]):
            _warn_if_few_levels(sample)
    return features


def _iter_samples(region: Region, settings: Settings) -> Iterator[tuple[str, _SampleOrReason]]:
    neighbours = Neighbours(settings.texture, settings.pyradiomics)
    layout = Layout.from_region(region, neighbours, plan_columns(settings).families)
    for name, response in iter_responses(region, settings):
        if isinstance(response, str):
            yield name, response
        else:
            values = to_layout_order(response.region)
            source = response.region.image.source
            yield name, (response, Sample(layout, values, response.fit_bins, source))


def _sum_samples(first: _SampleOrReason, second: _SampleOrReason) -> _SampleOrReason:
    if isinstance(first, str) or isinstance(second, str):
        return first if isinstance(first, str) else second
    response, sample = first
    return response, SummedSample(sample.layout, sample.values, sample.fit_bins, sample.source, second[1])


def _warn_if_few_levels(sample: Sample) -> None:
    if (level_count := len(sample.level_histogram.values)) < FEW_GREY_LEVELS:
        noun = "grey levels" if level_count > 1 else "grey level"
        emit_warning(
            "few_grey_levels",
            f"The region in {sample.source} fills only {level_count} {noun}, so its "
            "texture says little. If most cases do, choose narrower bins.",
        )
