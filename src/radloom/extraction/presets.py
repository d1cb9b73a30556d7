"""Named settings, and reading settings from wherever they are given. docs/settings.md has the reasons."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from radloom.core.errors import RadloomError, suggest_name
from radloom.extraction.default_presets import get_default_preset
from radloom.extraction.pyradiomics_parameters import (
    INTENSITY_CLASSES,
    is_parameter_file,
    list_default_tags,
    translate_parameters,
)
from radloom.extraction.reference_images import split_references
from radloom.extraction.settings import Settings
from radloom.features.catalogue import AGGREGATIONS, IBSI_FAMILIES
from radloom.imaging.intensity.units import AS_STORED
from radloom.imaging.resample import format_spacing
from radloom.io.yaml_files import read_yaml

SettingsSource = Settings | str | os.PathLike[str] | Mapping[str, Any]

_IBSI_2D = {"resegment": {"range": [-500, 400]}, "ivh": "integers", "aggregations": AGGREGATIONS[:4]}
_IBSI_2MM = {"spacing": 2, "round": True}
_POINTWISE = [{"kind": kind} for kind in ("exponential", "logarithm", "square", "squareroot")]
PRESETS: dict[str, dict[str, Any]] = {
    "generic": {},
    "ct": {
        "resample": {"spacing": 1, "round": True},
        "resegment": {"range": [-1000, None]},
        "discretise": {"width": 25},
        "ivh": "integers",
    },
    "pet": {
        "resample": {"spacing": 3},
        "resegment": {"range": [0, None]},
        "discretise": {"width": 0.25},
        "ivh": {"width": 0.1},
    },
    "mr": {"resample": {"spacing": 2}},
    "2d": {
        "families": ["shape2d", *(family for family in IBSI_FAMILIES if family not in ("morph", "loc"))],
        "aggregations": ["2D_avg", "2D_comb"],
    },
    "slices": {
        "families": [],
        "features": list_default_tags("shape", *INTENSITY_CLASSES),
        "aggregations": ["3D_avg"],
        "filters": [*_POINTWISE, {"kind": "gradient"}, {"kind": "lbp_3d"}, {"kind": "wavelet"}],
    },
    "slices-2d": {
        "families": [],
        "features": list_default_tags("shape2D", *INTENSITY_CLASSES),
        "aggregations": ["2D_avg"],
        "filters": [
            *_POINTWISE,
            {"kind": "gradient", "in_plane": True},
            {"kind": "lbp_2d"},
            {"kind": "wavelet", "in_plane": True},
        ],
    },
    "ibsi-digital": {
        "discretise": {"width": 1, "origin": 1},
        "ivh": "integers",
        "aggregations": AGGREGATIONS,
    },
    "ibsi-a": _IBSI_2D | {"discretise": {"width": 25}},
    "ibsi-b": _IBSI_2D | {"resample": _IBSI_2MM | {"in_plane": True}},
    "ibsi-c": {
        "resample": _IBSI_2MM,
        "resegment": {"range": [-1000, 400]},
        "discretise": {"width": 25},
        "ivh": {"width": 2.5},
    },
    "ibsi-d": {"resample": _IBSI_2MM, "resegment": {"sigma": 3}, "ivh": "integers"},
    "ibsi-e": {
        "resample": _IBSI_2MM | {"interpolation": "cubic"},
        "resegment": {"range": [-1000, 400], "sigma": 3},
    },
}


def get_default_settings(channel: str) -> Settings:
    """The channel's preset, marked as not requested, so that its spacing may be fitted to the scans."""
    return _load_preset(get_default_preset(channel)).with_selection("default")


def load_settings(source: SettingsSource = "generic", *, folder: Path = Path()) -> Settings:
    """Load extraction settings.

    Parameters
    ----------
    source : str, path, mapping or Settings
        A preset's name, a Radloom YAML file, a PyRadiomics parameter file, or a mapping of either kind.
    folder : Path
        The base directory of the reference images in a mapping. Those in a file are relative to that file.

    Returns
    -------
    Settings
        The validated settings.
    """
    if isinstance(source, Settings):
        return source
    if isinstance(source, Mapping):
        return _parse_settings_document(dict(source), "The settings", folder)
    if isinstance(source, str) and source.lower() in PRESETS:
        return _load_preset(source.lower())
    if not Path(source).is_file():
        raise RadloomError(
            f"{source} is neither a settings file nor a preset. {suggest_name(str(source), PRESETS)}"
        )
    return _parse_settings_document(read_yaml(Path(source)), source, Path(source).parent)


@cache
def _load_preset(name: str) -> Settings:
    return Settings.parse(PRESETS[name], name)


def _parse_settings_document(document: dict[str, Any], source: object, base_directory: Path) -> Settings:
    if is_parameter_file(document):
        return translate_parameters(document, source)
    preset = str(document.pop("preset", "generic")).lower()
    if preset not in PRESETS:
        raise RadloomError(f"{source}: there is no preset {preset!r}. {suggest_name(preset, PRESETS)}")
    # These steps are merged key by key. `discretise` is not, since `bins` and `width` are mutually exclusive.
    merged = {
        step: PRESETS[preset].get(step, {}) | document[step]
        for step in ("resample", "resegment")
        if isinstance(document.get(step), dict)
    }
    document, references = split_references(PRESETS[preset] | document | merged, source)
    settings = Settings.parse(document, source)
    return (
        settings if references is None else references.with_fitted_landmarks(settings, base_directory, source)
    )


def describe_settings(settings: Settings) -> str:
    """`preset ct` if the settings are those of a preset, for messages."""
    comparable = settings.with_selection("requested").model_copy(update={"intensity_unit": None})
    unit = f", in {settings.intensity_unit}" if settings.intensity_unit not in (None, AS_STORED) else ""
    for name in PRESETS:
        preset = _load_preset(name)
        if preset == comparable:
            return f"preset {name}{unit}"
        is_fitted = settings.selection == "fitted" and preset.resample is not None
        if (
            is_fitted
            and comparable.resample
            and preset.model_copy(update={"resample": comparable.resample}) == comparable
        ):
            spacing = format_spacing(comparable.resample.spacing)
            return f"preset {name} at the scans' own spacing of {spacing} mm{unit}"
    return f"your settings{unit}"
