"""The `diagnostics_` entries that PyRadiomics puts first. Scripts often skip them by position."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloom import __version__
from radloom.core.geometry import Box, find_bounding_box
from radloom.core.volumes import Image, Mask
from radloom.extraction.settings import Settings
from radloom.imaging.intensity.resegment import Resegment, crop_to_intensity_mask
from radloom.imaging.preparation import prepare_region
from radloom.io.images.files import to_itk


def build_diagnostics(
    image: Image,
    mask: Mask,
    settings: Settings,
    raw_settings: dict[str, Any],
    image_types: dict[str, Any],
    dimensions: int,
) -> dict[str, Any]:
    import SimpleITK as sitk

    box = find_bounding_box(mask.array)
    assert box is not None
    labels = mask.array * np.uint32(raw_settings["label"])
    groups: dict[str, dict[str, Any]] = {
        "Versions": {
            "PyRadiomics": f"radloom {__version__}",
            "Numpy": np.__version__,
            "SimpleITK": sitk.Version.VersionString(),
            "PyWavelet": version("pywavelets"),
            "Python": platform.python_version(),
        },
        "Configuration": {"Settings": raw_settings, "EnabledImageTypes": image_types},
        "Image-original": {"Hash": sitk.Hash(to_itk(image)), "Dimensionality": f"{dimensions}D"}
        | _describe_image(image, dimensions),
        "Mask-original": {"Hash": sitk.Hash(sitk.GetImageFromArray(labels))}
        | _describe_mask(mask, mask.array[box], box, dimensions),
    }
    resegmented = settings.resegment.range != (None, None)
    if settings.resample or resegmented:
        unsegmented = settings.model_copy(update={"resegment": Resegment()})
        region = prepare_region(image, mask, unsegmented)
        stages = {"interpolated": region} if settings.resample else {}
        if resegmented:
            stages["resegmented"] = crop_to_intensity_mask(settings.resegment.apply(region))
        if settings.resample:
            groups["Image-interpolated"] = _describe_image(region.image, dimensions)
        for stage, part in stages.items():
            geometry = _describe_mask(part.image, part.intensity, part.box, dimensions)
            groups[f"Mask-{stage}"] = geometry | _describe_intensities(part.values)
    return {
        f"diagnostics_{group}_{name}": value
        for group, entries in groups.items()
        for name, value in entries.items()
    }


def _to_xyz(values: Any, dimensions: int) -> tuple[Any, ...]:
    return tuple(np.asarray(values).tolist()[::-1][:dimensions])


def _describe_grid(volume: Image | Mask, dimensions: int) -> dict[str, Any]:
    return {
        "Spacing": _to_xyz(volume.grid.spacing, dimensions),
        "Size": _to_xyz(volume.grid.shape, dimensions),
    }


def _describe_intensities(values: NDArray) -> dict[str, float]:
    return {
        "Mean": values.mean(dtype=float),
        "Minimum": np.float64(values.min()),
        "Maximum": np.float64(values.max()),
    }


def _describe_image(image: Image, dimensions: int) -> dict[str, Any]:
    return _describe_grid(image, dimensions) | _describe_intensities(image.array)


def _describe_mask(
    volume: Image | Mask, inside: NDArray[np.bool_], box: Box, dimensions: int
) -> dict[str, Any]:
    from scipy.ndimage import label

    corner = [side.start for side in box]
    centre = np.mean(np.nonzero(inside), axis=1) + corner
    return _describe_grid(volume, dimensions) | {
        "BoundingBox": _to_xyz(corner, dimensions) + _to_xyz(inside.shape, dimensions),
        "VoxelNum": int(np.count_nonzero(inside)),
        "VolumeNum": label(inside, np.ones((3, 3, 3)))[1],
        "CenterOfMassIndex": _to_xyz(centre, dimensions),
        "CenterOfMass": tuple((volume.grid.affine @ [*centre, 1])[:dimensions].tolist()),
    }
