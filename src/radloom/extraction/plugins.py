"""Registration of custom features and filters."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from radloom.core.errors import RadloomError
from radloom.features.catalogue import USER_FAMILY, Feature, load_catalogue
from radloom.features.result_arrays import Quantities
from radloom.imaging.filters.custom import REGISTERED as _FILTERS
from radloom.imaging.filters.custom import FilterFunction
from radloom.imaging.region import Region

Extensions = tuple[dict[str, Any], dict[str, Any]]
_FEATURES: dict[str, Callable[[Region], float]] = {}


def register_feature(name: str, function: Callable[[Region], float]) -> str:
    """Register a custom feature.

    Parameters
    ----------
    name : str
        Lower-case letters, digits and single underscores.
    function : callable
        `function(region)` returns the feature's value.

    Returns
    -------
    str
        The tag `user_<name>`, for the settings' `features`.
    """
    tag = f"{USER_FAMILY}_{_validate_name(name)}"
    _FEATURES[name] = function
    load_catalogue()[tag] = Feature(tag, "", name.replace("_", " ").capitalize(), "", name, "", "")
    return tag


def register_filter(name: str, function: FilterFunction, *, reach: int | None = None) -> None:
    """Register a custom filter, which settings select as `{kind: custom, function: <name>}`.

    Parameters
    ----------
    name : str
        Lower-case letters, digits and single underscores.
    function : callable
        `function(array, spacing)` returns an array of the same shape. Both are in z, y, x order.
    reach : int, optional
        The kernel radius in voxels. With it, `function` receives only the required part of the image.
    """
    _FILTERS[_validate_name(name)] = function, reach


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", name):
        raise RadloomError(
            f"{name!r} cannot be part of a column's name. Use lower case, digits and single '_'."
        )
    return name


def compute_custom_features(region: Region, names: Iterable[str]) -> Quantities:
    return {name: _compute_custom_feature(region, name) for name in names}


def _compute_custom_feature(region: Region, name: str) -> float:
    # On a copy, a function that works in place cannot change other features.
    region_copy = replace(
        region,
        image=replace(region.image, array=region.image.array.copy()),
        morphological=region.morphological.copy(),
        intensity=region.intensity.copy(),
    )
    try:
        return float(_FEATURES[name](region_copy))
    except Exception as error:
        raise RadloomError(
            f"Your feature {name!r} failed on {region.image.source}: {error!r}. Make it return one number."
        ) from error


def get_registered_extensions() -> Extensions:
    """The registered features and filters, for `install_extensions` in a worker process."""
    return dict(_FEATURES), dict(_FILTERS)


def install_extensions(extensions: Extensions) -> None:
    features, filters = extensions
    _FILTERS.update(filters)
    for name, function in features.items():
        register_feature(name, function)
