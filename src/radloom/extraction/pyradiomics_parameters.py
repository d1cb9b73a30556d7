"""PyRadiomics' parameters, translated into our settings."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, Literal

from pydantic import Field

from radloom.core.errors import RadloomError, suggest_name
from radloom.extraction.settings import Settings
from radloom.features.catalogue import load_catalogue
from radloom.io.yaml_files import ConfigModel

INTENSITY_CLASSES = ("firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")
FEATURE_CLASSES = (*INTENSITY_CLASSES, "shape", "shape2D")
_POINTWISE = ("Square", "SquareRoot", "Logarithm", "Exponential")
_IMAGE_TYPE_SETTINGS = {
    "Original": (),
    "LoG": ("sigma",),
    "Wavelet": ("wavelet", "level", "start_level"),
    "Gradient": ("gradientUseSpacing",),
    "LBP2D": ("lbp2DRadius", "lbp2DSamples", "lbp2DMethod"),
    "LBP3D": ("lbp3DLevels", "lbp3DIcosphereRadius", "lbp3DIcosphereSubdivision"),
} | dict.fromkeys(_POINTWISE, ())
IMAGE_TYPES = tuple(sorted(_IMAGE_TYPE_SETTINGS))

_NON_DEFAULT_FEATURES = {
    "firstorder_StandardDeviation",
    "shape_Compactness1",
    "shape_Compactness2",
    "shape_SphericalDisproportion",
    "shape2D_SphericalDisproportion",
}
# PyRadiomics accepts these names and gives no column for them.
_DEPRECATED_FEATURES = {
    "glcm": ("Dissimilarity", "Homogeneity1", "Homogeneity2", "SumVariance"),
    "gldm": ("DependencePercentage", "GrayLevelNonUniformityNormalized"),
}
_INTERPOLATORS = {"sitkNearestNeighbor": "nearest", "sitkLinear": "linear", "sitkBSpline": "cubic"}
_ITK_INTERPOLATOR_CODES = {1: "nearest", 2: "linear", 3: "cubic", 23: "cubic"}


class Parameters(ConfigModel):
    """Every setting of PyRadiomics 3, with its default. A narrower type marks what Radloom lacks."""

    minimumROIDimensions: int = 2
    minimumROISize: int | None = None
    geometryTolerance: float | None = None
    correctMask: bool = False
    additionalInfo: bool = True
    label: int = 1
    label_channel: int = 0
    binWidth: float = 25
    binCount: int | None = None
    normalize: bool = False
    normalizeScale: float = 1
    removeOutliers: float | None = None
    resampledPixelSpacing: tuple[float, ...] | None = Field(None, min_length=2, max_length=3)
    interpolator: str | int | None = "sitkBSpline"
    padDistance: int = 5
    preCrop: bool = False
    distances: tuple[int, ...] = (1,)
    force2D: bool = False
    force2Ddimension: Literal[0, 1, 2] = 0
    resegmentRange: tuple[float, ...] | None = Field(None, min_length=1, max_length=2)
    resegmentMode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegmentShape: bool = False
    sigma: tuple[int | float, ...] = ()
    start_level: int = Field(0, ge=0)
    level: int = Field(1, ge=1)
    wavelet: str = "coif1"
    gradientUseSpacing: bool = True
    lbp2DRadius: float = 1
    lbp2DSamples: int = 8
    lbp2DMethod: Literal["default", "ror", "uniform"] = "uniform"
    lbp3DLevels: int = 2
    lbp3DIcosphereRadius: float = 1
    lbp3DIcosphereSubdivision: int = 1
    voxelArrayShift: float = 0
    symmetricalGLCM: Literal[True] = True
    weightingNorm: Literal["manhattan", "euclidean", "infinity", "no_weighting"] | None = None
    gldm_a: int = 0
    kernelRadius: int = 1
    maskedKernel: bool = True
    initValue: float = Field(0, allow_inf_nan=True)
    voxelBatch: int = -1


class ParameterFile(ConfigModel):
    setting: dict[str, Any] | None = None
    voxelSetting: dict[str, Any] | None = None
    imageType: dict[str, dict[str, Any] | None] | None = None
    featureClass: dict[str, list[str] | None] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return (self.setting or {}) | (self.voxelSetting or {})

    @property
    def image_types(self) -> dict[str, Any]:
        return self.imageType or {"Original": {}}

    @property
    def classes(self) -> dict[str, Any]:
        return self.featureClass or {name: [] for name in FEATURE_CLASSES}


def is_parameter_file(document: Mapping[str, Any]) -> bool:
    return bool(document.keys() & ParameterFile.model_fields.keys())


def translate_parameters(document: Mapping[str, Any], source: object) -> Settings:
    file = ParameterFile.parse(document, source)
    parameters = Parameters.parse(file.settings, f"{source}: setting")
    if parameters.label_channel:
        raise RadloomError(f"{source}: label_channel is not supported here. Choose the segment with `roi`.")
    dimensions = len(parameters.resampledPixelSpacing) if parameters.resampledPixelSpacing else 3
    return to_settings(parameters, file.image_types, file.classes, dimensions, source)


def to_settings(
    parameters: Parameters,
    image_types: Mapping[str, Any],
    classes: Mapping[str, Any],
    dimensions: int,
    source: object,
) -> Settings:
    """Our settings for images of this many `dimensions`, on which PyRadiomics' columns depend."""
    in_plane = parameters.force2D or dimensions == 2
    skipped: set[str] = set()
    if dimensions == 2:
        skipped = {"shape"}
    elif not in_plane:
        skipped = {"shape2D"}
    order = sorted(
        classes.keys() - skipped, key=lambda name: (not name.startswith("shape"), list(classes).index(name))
    )
    by_type = {
        name: _merge_image_type_parameters(parameters, name, custom or {}, source)
        for name, custom in image_types.items()
    }
    resegment = sorted(parameters.resegmentRange or ())
    document = {
        "normalise": {"over": "image", "clip": parameters.removeOutliers, "scale": parameters.normalizeScale}
        if parameters.normalize
        else None,
        "resample": _translate_resampling(parameters, source),
        "resegment": {
            "range": [*resegment, None, None][:2],
            "unit": {"absolute": "intensity", "relative": "maximum", "sigma": "sigma"}[
                parameters.resegmentMode
            ],
            "shape": parameters.resegmentShape,
        },
        "plane": ("axial", "coronal", "sagittal")[parameters.force2Ddimension if dimensions == 3 else 0],
        "discretise": _translate_bins(by_type.get("Original", parameters)),
        "texture": {"coarseness": parameters.gldm_a},
        "filters": [
            image_filter | {"discretise": _translate_bins(type_parameters)}
            for name, type_parameters in by_type.items()
            for image_filter in _translate_filters(name, type_parameters, in_plane, dimensions)
        ],
        "unfiltered": "Original" in by_type,
        "families": [],
        "features": [tag for name in order for tag in _translate_feature_names(name, classes[name], source)],
        "aggregations": [("2_5D" if in_plane else "3D") + ("_comb" if parameters.weightingNorm else "_avg")],
        "pyradiomics": {
            "label": parameters.label,
            "pad": parameters.padDistance,
            "crop": parameters.preCrop,
            "min_dimensions": parameters.minimumROIDimensions,
            "min_voxels": parameters.minimumROISize or 0,
            "shift": parameters.voxelArrayShift,
            "distances": sorted(set(parameters.distances)),
            "weighting": parameters.weightingNorm,
            "map_radius": parameters.kernelRadius,
            "map_masked": parameters.maskedKernel,
        },
    }
    return Settings.parse(document, source)


def _merge_image_type_parameters(
    parameters: Parameters, name: str, overrides: Mapping[str, Any], source: object
) -> Parameters:
    if name not in _IMAGE_TYPE_SETTINGS:
        raise RadloomError(f"{source}: there is no image type {name!r}. {suggest_name(name, IMAGE_TYPES)}")
    merged = Parameters.parse(dict(parameters) | dict(overrides), f"{source}: {name}")
    for key in overrides.keys() - {"binWidth", "binCount", *_IMAGE_TYPE_SETTINGS[name]}:
        if getattr(merged, key) != getattr(parameters, key):
            raise RadloomError(f"{source}: {key} cannot be set for {name} alone. Put it under `setting`.")
    return merged


def _translate_bins(parameters: Parameters) -> dict[str, Any]:
    return {"pyradiomics": True} | (
        {"bins": parameters.binCount} if parameters.binCount else {"width": parameters.binWidth}
    )


def _translate_resampling(parameters: Parameters, source: object) -> dict[str, Any] | None:
    if parameters.resampledPixelSpacing is None or parameters.interpolator is None:
        return None
    interpolations: dict[Any, str] = {**_INTERPOLATORS, **_ITK_INTERPOLATOR_CODES}
    if parameters.interpolator not in interpolations:
        raise RadloomError(
            f"{source}: the interpolator {parameters.interpolator!r} is not supported. "
            f"Choose from {', '.join(_INTERPOLATORS)}."
        )
    spacing = [length or None for length in (*parameters.resampledPixelSpacing, 0)[:3]]
    return {
        "spacing": spacing,
        "interpolation": interpolations[parameters.interpolator],
        "mask_interpolation": "nearest",
        "grid": "corner",
    }


def _translate_filters(
    name: str, parameters: Parameters, in_plane: bool, dimensions: int
) -> Iterator[dict[str, Any]]:
    compatibility = {"pyradiomics": True}
    if name in _POINTWISE:
        yield {"kind": name.lower(), "scale": "image"}
    elif name == "LoG":
        for sigma in parameters.sigma:
            label = f"log-sigma-{sigma}-mm-3D".replace(".", "-")
            yield {"kind": "recursive_log", "sigma": sigma, "name": label, "in_plane": dimensions == 2}
    elif name == "Wavelet":
        low, *details = ("".join(letters) for letters in product("LH", repeat=2 if in_plane else 3))
        for level in range(1, parameters.level + 1):
            yield compatibility | {
                "kind": "wavelet",
                "name": f"wavelet{level if level > 1 else ''}",
                "wavelet": parameters.wavelet,
                "level": parameters.start_level + level,
                "bands": [*details, low] if level == parameters.level else details,
                "in_plane": in_plane,
            }
    elif name == "Gradient":
        yield compatibility | {"kind": "gradient", "per": "mm" if parameters.gradientUseSpacing else "voxel"}
    elif name == "LBP2D":
        yield compatibility | {
            "kind": "lbp_2d",
            "radius": parameters.lbp2DRadius,
            "samples": parameters.lbp2DSamples,
            "method": parameters.lbp2DMethod,
        }
    elif name == "LBP3D" and dimensions == 3:
        sphere = {
            "radius": parameters.lbp3DIcosphereRadius,
            "subdivisions": parameters.lbp3DIcosphereSubdivision,
        }
        yield compatibility | sphere | {"kind": "lbp_3d", "levels": parameters.lbp3DLevels}


def _translate_feature_names(feature_class: str, names: list[str] | None, source: object) -> list[str]:
    if feature_class not in FEATURE_CLASSES:
        raise RadloomError(
            f"{source}: there is no feature class {feature_class!r}. "
            f"{suggest_name(feature_class, FEATURE_CLASSES)}"
        )
    tags = _index_tags_by_name(feature_class)
    for name in names or ():
        if name not in tags and name not in _DEPRECATED_FEATURES.get(feature_class, ()):
            raise RadloomError(
                f"{source}: {feature_class} has no feature {name!r}. {suggest_name(name, tags)}"
            )
    return [tags[name] for name in names if name in tags] if names else list_default_tags(feature_class)


def _index_tags_by_name(feature_class: str) -> dict[str, str]:
    entries = ((*feature.pyradiomics.partition("_"), feature.tag) for feature in load_catalogue().values())
    tags = {name: tag for class_name, _, name, tag in entries if class_name == feature_class}
    # PyRadiomics lists features in the order of its methods' names.
    return dict(sorted(tags.items(), key=lambda item: item[0] + "FeatureValue"))


def list_default_tags(*classes: str) -> list[str]:
    """Our tags for what PyRadiomics computes by default in these classes, in its order."""
    return [
        tag
        for class_name in classes
        for name, tag in _index_tags_by_name(class_name).items()
        if f"{class_name}_{name}" not in _NON_DEFAULT_FEATURES
    ]
