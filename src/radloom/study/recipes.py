"""Recipes: commented study files, filled in from a cohort or a table."""

import glob
from functools import partial
from pathlib import Path

import yaml

from radloom.batch.default_spacing import choose_spacing, is_preset_suitable
from radloom.cohort.cases import Cohort
from radloom.core.errors import RadloomError, suggest_name
from radloom.extraction.default_presets import get_default_preset
from radloom.extraction.presets import load_settings
from radloom.imaging.parameter_maps import find_quantity
from radloom.io.problems import DiagnosticLog
from radloom.models.search.grid import GRIDS
from radloom.study.config import Study
from radloom.study.dataset import load_inputs
from radloom.tabular.feature_sets import get_filter_name, guess_channels
from radloom.tabular.patient_table import PatientTable

_SUFFIX = ".yaml.jinja"
_MIN_CHANNEL_COUNTS = {"fusion": 2, "slices": 1}
"""The recipes that read scans, with the fewest channels that each needs."""


def render_recipe(recipe: str, study: Study, directory: Path) -> str:
    """Return the text of a study file for `directory`. The study's inputs are validated first."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("radloom.study"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"yaml": _to_inline_yaml, "literal": glob.escape}
    recipes = [name.removesuffix(_SUFFIX) for name in environment.list_templates() if name.endswith(_SUFFIX)]
    if recipe not in recipes:
        raise RadloomError(f"There is no recipe called {recipe!r}. {suggest_name(recipe, recipes)}")
    if recipe == "survival" and not study.time:
        raise RadloomError(
            "The survival recipe needs --time, the column of follow-up times. --target is the event."
        )
    inputs = load_inputs(study, DiagnosticLog())
    # A binary outcome is always inferred from the data, so `kind` is omitted.
    keys = inputs.target.keys | ({"kind": None} if inputs.target.kind == "binary" else {})
    spacing_functions: dict[str, object] = {}
    if isinstance(inputs.data, PatientTable):
        columns = inputs.data.table.columns
        presets = {}
        channels = guess_channels(columns)
    else:
        columns = []
        presets = {channel: get_default_preset(channel) for channel in inputs.data.channels}
        channels = list(filter(None, presets))
        spacing_functions["suits_preset"] = partial(is_preset_suitable, inputs.data)
        spacing_functions["choose_spacing"] = partial(_choose_yaml_spacing, inputs.data)
    if recipe in _MIN_CHANNEL_COUNTS and len(presets) < _MIN_CHANNEL_COUNTS[recipe]:
        channel_count = _MIN_CHANNEL_COUNTS[recipe]
        noun = "channels" if channel_count > 1 else "channel"
        raise RadloomError(
            f"The recipe {recipe} needs a cohort of scans with at least {channel_count} {noun}, "
            f"and {study.data} is not one. Give one, or choose `basic`."
        )
    return environment.get_template(recipe + _SUFFIX).render(
        spacing_functions,
        study=study.to_document(directory) | {key: value for key, value in keys.items() if value is not None},
        presets=presets,
        ready_maps={name: quantity.kind for name in presets if (quantity := find_quantity(name))},
        pairs=_list_fusion_pairs(presets) if recipe == "fusion" else [],
        preset_settings=lambda name: load_settings(name).model_dump(mode="json", exclude_defaults=True),
        channels=channels,
        filters=set(map(get_filter_name, columns)),
        exhaustive=GRIDS["exhaustive"] if keys["kind"] is None else None,
    )


def _choose_yaml_spacing(cohort: Cohort, default: float, channel: str) -> float | list[float | None]:
    spacing = choose_spacing(default, cohort, channel)
    return list(spacing) if isinstance(spacing, tuple) else spacing


def _list_fusion_pairs(presets: dict[str, str]) -> list[tuple[str, str]]:
    """PET, or else the first channel, with each of the others."""
    first = next((name for name, preset in presets.items() if preset == "pet"), next(iter(presets)))
    return [(first, other) for other in presets if other != first]


def _to_inline_yaml(value: object) -> str:
    """A value as YAML on one line, quoted wherever YAML would misread it."""
    wrapped = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=2**30
    )
    return wrapped.strip()[1:-1]
