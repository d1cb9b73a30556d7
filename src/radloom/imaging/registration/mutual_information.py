"""Improving an alignment by mutual information, from coarse to fine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from radloom.core.errors import RadloomError
from radloom.core.geometry import Box, Grid, get_box_shape, pad_box
from radloom.core.volumes import Image
from radloom.imaging.itk_threads import use_single_thread
from radloom.imaging.missing_values import fill_missing_voxels
from radloom.io.images.files import to_itk

_MIN_AXIS_VOXELS = 4
_MARGIN_MM = 30.0
_MAX_VOXELS = 1_000_000
_SHRINK_FACTORS = (2, 1)
_SAMPLES = 20_000
_BINS = 32
_MAX_ITERATIONS = 100
_SEED = 1


def maximise_information(fixed: Image, moving: Image, start: NDArray, affine: bool) -> NDArray[np.float64]:
    """The matrix near `start` that takes points of `moving` to where they best match `fixed`."""
    import SimpleITK as sitk

    fixed_crop = _crop_and_equalise(fixed, Grid(moving.grid.shape, start @ moving.grid.affine), moving)
    moving_crop = _crop_and_equalise(
        moving, Grid(fixed.grid.shape, np.linalg.solve(start, fixed.grid.affine)), fixed
    )
    pair = fixed_crop, moving_crop
    volume = min(image.array.size * image.grid.voxel_volume for image in pair)
    finest = max((volume / _MAX_VOXELS) ** (1 / 3), *(image.grid.spacing.min() for image in pair))
    levels = [
        [_downsample_image(image, finest * shrink_factor) for image in pair]
        for shrink_factor in _SHRINK_FACTORS
    ]
    centre = (fixed_crop.grid.affine @ fixed_crop.grid.corners().mean(axis=1))[:3]

    # ITK's transforms run from the fixed image to the moving one.
    inverse = np.linalg.inv(start)
    stages = [(sitk.Euler3DTransform, level) for level in levels]
    for transform_type, (target, source) in stages + [
        (sitk.AffineTransform, level) for level in levels if affine
    ]:
        transform = transform_type(3) if transform_type is sitk.AffineTransform else transform_type()
        transform.SetCenter(centre.tolist())
        transform.SetMatrix(inverse[:3, :3].ravel().tolist())
        transform.SetTranslation((inverse[:3, :3] @ centre + inverse[:3, 3] - centre).tolist())
        try:
            with use_single_thread():
                _optimise_transform(target, source, transform)
        except RuntimeError:
            raise _build_overlap_error(fixed, moving) from None
        inverse[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
        inverse[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return np.linalg.inv(inverse)


def _optimise_transform(fixed: Image, moving: Image, transform: Any) -> None:
    import SimpleITK as sitk

    step = float(fixed.grid.spacing.min())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(_BINS)
    # Points off the lattice, since interpolation favours positions at which two lattices coincide.
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentage(min(1.0, _SAMPLES / fixed.array.size), _SEED)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(step / 2, step / 200, _MAX_ITERATIONS, 0.6, 1e-12)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(to_itk(fixed), to_itk(moving))


def _crop_and_equalise(image: Image, target_grid: Grid, other: Image) -> Image:
    """Crop `image` around `target_grid`, fill missing voxels, and partly equalise its histogram."""
    if min(image.grid.shape) < _MIN_AXIS_VOXELS:
        raise RadloomError(
            f"{image.source} is too thin to register. "
            f"Give at least {_MIN_AXIS_VOXELS} voxels along each axis."
        )
    corners = (target_grid.index_map(image.grid) @ target_grid.corners(0.5))[:3]
    box: Box = tuple(slice(int(coordinates.min()), int(coordinates.max()) + 1) for coordinates in corners)
    box = pad_box(box, np.ceil(_MARGIN_MM / image.grid.spacing).astype(int), image.grid.shape)
    if min(get_box_shape(box)) < _MIN_AXIS_VOXELS:
        raise _build_overlap_error(image, other)
    array = fill_missing_voxels(image.array[box])[0]
    finite_values = array[np.isfinite(array)].astype(float)
    knots = (
        np.unique(np.quantile(finite_values, np.linspace(0, 1, 2 * _BINS + 1)))
        if finite_values.size
        else finite_values
    )
    if len(knots) < 2:
        raise RadloomError(f"{image.source} is flat where it meets {other.source}. Check the two images.")
    # Half by rank and half by value, so that neither air nor bone nor a hot bladder takes most of the bins.
    levels = np.linspace(0, 1, len(knots)) + (knots - knots[0]) / np.ptp(knots)
    return Image(np.interp(array, knots, levels).astype(np.float32), image.grid.cropped(box), image.source)


def _downsample_image(image: Image, spacing_mm: float) -> Image:
    """The image smoothed and subsampled to about `spacing_mm`."""
    shape = np.array(image.grid.shape)
    spacing = image.grid.spacing
    steps = np.clip(np.rint(spacing_mm / spacing), 1, np.maximum(shape // (2 * _MIN_AXIS_VOXELS), 1)).astype(
        int
    )
    array = image.array
    for axis in np.flatnonzero(steps > 1):
        array = ndimage.gaussian_filter1d(array, steps[axis] / 2, axis, mode="nearest")
        array = array.take(range(0, shape[axis], steps[axis]), axis)
    return Image(array, image.grid.sampled(array.shape, (0, 0, 0), steps), image.source)


def _build_overlap_error(first: Image, second: Image) -> RadloomError:
    return RadloomError(
        f"{first.source} and {second.source} overlap too little to register from this start. "
        "Give a mask of the same structure on each, or start from `centres`."
    )
