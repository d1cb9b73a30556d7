"""The registry of feature families: the function that computes each family of the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass

from radloom.core.errors import RadloomError
from radloom.extraction.filtered_images import Response
from radloom.extraction.plan import Request
from radloom.extraction.plugins import compute_custom_features
from radloom.extraction.settings import Settings
from radloom.features import fractal
from radloom.features.catalogue import USER_FAMILY
from radloom.features.histogram import compute_ivh_features
from radloom.features.local_intensity import compute_peak_features, compute_sphere_means
from radloom.features.morphology import compute_morphological_features
from radloom.features.morphology_2d import compute_slice_features
from radloom.features.result_arrays import Quantities
from radloom.features.sample import Sample, to_layout_order


@dataclass(frozen=True, eq=False)
class FamilyInputs:
    """The inputs of one family on one image.

    `sample` has the voxels of `response.region`, or those of a batch of windows of a feature map.
    """

    request: Request
    response: Response
    sample: Sample
    settings: Settings


@dataclass(frozen=True)
class FeatureFamily:
    """The implementation of the catalogue's family `prefix`.

    `compute` returns at least the requested quantities. A family that reads only the sample, and not the
    region, also works on the windows of a feature map.
    """

    prefix: str
    compute: Callable[[FamilyInputs], Quantities]


def _compute_morphology(inputs: FamilyInputs) -> Quantities:
    requested = set(inputs.request.quantities.values())
    is_pyradiomics = inputs.settings.pyradiomics is not None
    return compute_morphological_features(inputs.response.region, requested, is_pyradiomics)


def _compute_slice_shape(inputs: FamilyInputs) -> Quantities:
    region = inputs.response.region
    is_pyradiomics = inputs.settings.pyradiomics is not None
    if is_pyradiomics and region.morphological.shape[region.slice_axis] > 1:
        raise RadloomError(
            f"The region in {region.image.source} spans several slices, but shape2D needs one. "
            "Give a mask of one slice, or leave shape2D out."
        )
    return compute_slice_features(region, sample_covariance=not is_pyradiomics)


def _compute_fractal(inputs: FamilyInputs) -> Quantities:
    return fractal.compute_fractal_features(inputs.response.region)


def _compute_minkowski(inputs: FamilyInputs) -> Quantities:
    region = inputs.response.region
    return {**fractal.compute_minkowski_functionals(region.morphological, region.image.grid.spacing)}


def _compute_thresholded_minkowski(inputs: FamilyInputs) -> Quantities:
    return fractal.compute_threshold_functionals(inputs.response.region)


def _compute_local_intensity(inputs: FamilyInputs) -> Quantities:
    region = inputs.response.region
    sphere_means = to_layout_order(region, compute_sphere_means(region))
    return compute_peak_features(inputs.sample.values, sphere_means, inputs.sample.layout.whole.bounds)


def _compute_statistics(inputs: FamilyInputs) -> Quantities:
    return inputs.sample.compute_statistics()


def _compute_intensity_histogram(inputs: FamilyInputs) -> Quantities:
    return inputs.sample.compute_level_statistics()


def _compute_volume_histogram(inputs: FamilyInputs) -> Quantities:
    sample = inputs.sample
    return compute_ivh_features(sample.histogram, inputs.response.ivh, inputs.response.limits, sample.source)


def _compute_texture(inputs: FamilyInputs) -> Quantities:
    request = inputs.request
    requested = set(request.quantities.values())
    return inputs.sample.compute_texture_features(request.family, request.suffix, requested)


def _compute_custom(inputs: FamilyInputs) -> Quantities:
    return compute_custom_features(inputs.response.region, inputs.request.quantities.values())


FEATURE_FAMILIES = {
    family.prefix: family
    for family in (
        FeatureFamily("morph", _compute_morphology),
        FeatureFamily("loc", _compute_local_intensity),
        FeatureFamily("stat", _compute_statistics),
        FeatureFamily("ih", _compute_intensity_histogram),
        FeatureFamily("ivh", _compute_volume_histogram),
        FeatureFamily("cm", _compute_texture),
        FeatureFamily("rlm", _compute_texture),
        FeatureFamily("szm", _compute_texture),
        FeatureFamily("dzm", _compute_texture),
        FeatureFamily("ngt", _compute_texture),
        FeatureFamily("ngl", _compute_texture),
        FeatureFamily("shape2d", _compute_slice_shape),
        FeatureFamily("frac", _compute_fractal),
        FeatureFamily("mink", _compute_minkowski),
        FeatureFamily("minkt", _compute_thresholded_minkowski),
        FeatureFamily(USER_FAMILY, _compute_custom),
    )
}


def compute_family(request: Request, response: Response, sample: Sample, settings: Settings) -> Quantities:
    """Compute the quantities of `request` with the registered implementation of its family."""
    return FEATURE_FAMILIES[request.family].compute(FamilyInputs(request, response, sample, settings))
