"""The output columns of given settings. They do not depend on the images."""

from dataclasses import dataclass
from functools import lru_cache

from radloom.core.errors import RadloomError
from radloom.extraction.settings import Settings
from radloom.features.catalogue import FAMILIES, Feature, find_feature, load_catalogue

UNFILTERED = ""


@dataclass(frozen=True)
class Request:
    """One family under one aggregation: the columns to fill, and the quantity that goes into each."""

    family: str
    suffix: str
    quantities: dict[str, str]


@dataclass(frozen=True)
class Plan:
    """`features` has each column's feature, and `requests` the work on each image, by its filter's name."""

    features: dict[str, Feature]
    requests: dict[str, list[Request]]
    families: frozenset[str]
    in_plane: bool
    chosen: list[tuple[Feature, str]]
    """Each feature of one image, with its aggregation."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.features)


@lru_cache(maxsize=64)
def plan_columns(settings: Settings) -> Plan:
    selected = _select_features(settings)
    images = [
        UNFILTERED,
        *(name for image_filter in settings.filters for name in image_filter.get_response_names()),
    ]
    columns: dict[str, Feature] = {}
    requests: dict[str, dict[tuple[str, str], Request]] = {image: {} for image in images}
    for image in images:
        for feature, suffix in selected:
            # Shape depends only on the mask, so it is measured once, even without `unfiltered`.
            is_shape = FAMILIES[feature.family].kind == "shape"
            is_unfiltered = image == UNFILTERED
            is_measured = is_unfiltered if is_shape else (settings.unfiltered or not is_unfiltered)
            if is_measured:
                column = _format_column_name(image, feature, suffix, settings)
                key = (feature.family, suffix)
                columns[column] = feature
                requests[image].setdefault(key, Request(*key, {})).quantities[column] = feature.quantity
    if not columns:
        raise RadloomError("The settings leave no feature to measure. Name a family under `families`.")
    families = frozenset(feature.family for feature, _ in selected)
    in_plane = "shape2d" in families or any(suffix.startswith("_2") for _, suffix in selected)
    in_plane |= any(
        getattr(image_filter, "in_plane", image_filter.kind == "lbp_2d") for image_filter in settings.filters
    )
    ordered = {
        image: sorted(image_requests.values(), key=_get_family_index)
        for image, image_requests in requests.items()
    }
    return Plan(columns, ordered, families, in_plane, selected)


def _get_family_index(request: Request) -> int:
    return list(FAMILIES).index(request.family)


def _select_features(settings: Settings) -> list[tuple[Feature, str]]:
    """Whole families in the catalogue's order, then single features in the order given."""

    def list_suffixes(family: str) -> list[str]:
        return list(dict.fromkeys(map(FAMILIES[family].get_suffix, settings.aggregations)))

    selected = [
        (feature, suffix)
        for family in FAMILIES
        if family in settings.families
        for suffix in list_suffixes(family)
        for feature in load_catalogue().values()
        if feature.family == family and feature.by_default
    ]
    for tag in settings.features:
        if (requested := find_feature(tag)) is None:
            raise RadloomError(
                f"No feature {tag!r} is registered. Call radloom.register_feature first, from Python."
            )
        explicit_suffix = tag.removeprefix(requested.tag)
        selected += [
            (requested, suffix)
            for suffix in ([explicit_suffix] if explicit_suffix else list_suffixes(requested.family))
        ]
    excluded = set(settings.exclude)
    return [
        (feature, suffix)
        for feature, suffix in dict.fromkeys(selected)
        if not {feature.tag, feature.tag + suffix} & excluded
    ]


def _format_column_name(image: str, feature: Feature, suffix: str, settings: Settings) -> str:
    if settings.pyradiomics and feature.pyradiomics:
        return f"{image or 'original'}_{feature.pyradiomics}"
    return f"{image}__{feature.tag}{suffix}" if image else feature.tag + suffix


def list_feature_names(settings: Settings) -> list[str]:
    return list(plan_columns(settings).columns)
