"""Descriptions of a feature column: its meaning, and its channel, region, fusion and filter."""

import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import yaml

from radloom.features.catalogue import FAMILIES, Feature, find_feature, load_catalogue
from radloom.features.column_names import split_column_name
from radloom.tabular.feature_sets import ORIGINAL, get_filter_name

_PART_DESCRIPTIONS = {
    r"matrix": "fused by summing their texture matrices",
    r"average": "fused by averaging their features",
    r"(sum|outlier|detail)-([\d.]+)": r"fused as images (\1 rule, the second weighted \2)",
    r"(sum|outlier|detail)-inverted-([\d.]+)": r"fused as images (\1 rule, second inverted, weighted \2)",
    r"change": "as the change between two time points (delta radiomics)",
    r"relative-change": "as the relative change between two time points (delta radiomics)",
    r"lesions-min": "as the minimum over the lesions",
    r"lesions-max": "as the maximum over the lesions",
    r"lesions-mean": "as the mean over the lesions",
    r"lesions-weighted": "as the volume-weighted mean over the lesions",
    r"lesions-largest": "in the largest lesion",
    r"whole": "in the whole lesion",
    r"slices-1": "in the largest slice",
    r"slices-(\d+)": r"in a slab of \1 slices",
    r"ring-([\d.]+)mm": r"in the peritumoral region up to \1 mm outside the lesion",
    r"rim-([\d.]+)mm": r"in the outer \1 mm rim of the lesion",
    r"tissue-(.+)": r"in the tissue \1",
}
_PYRADIOMICS = re.compile(r"(?:(.*)_)?([^_]+)_((?:shape|shape2D|firstorder|gl[a-z]+m|ngtdm)_[A-Za-z0-9]+)")
_TISSUE_FRACTION = re.compile(r"tissue__(?:(.*)__)?share_(.+)")


class FeatureDescription(NamedTuple):
    """Each field is a sentence, or empty if the column name does not determine it."""

    meaning: str = ""
    source: str = ""


def describe_feature(column: str) -> FeatureDescription:
    if fraction_match := _TISSUE_FRACTION.fullmatch(column):
        return FeatureDescription(
            f"The volume fraction of the lesion that is {fraction_match[2]}.",
            _describe_source("", split_column_name(fraction_match[1] or "")),
        )
    if feature := find_feature(column):
        *parts, _ = split_column_name(column)
        channel = parts.pop(0) if parts and not _describe_part(parts[0]) else ""
        return FeatureDescription(_describe_meaning(feature), _describe_source(channel, parts))
    if (match := _PYRADIOMICS.fullmatch(column)) and (feature := _index_by_pyradiomics_name().get(match[3])):
        channel = match[1] or ""
        image = match[2]
        if image != ORIGINAL and not _describe_part(image):
            channel = "_".join(filter(None, [channel, image]))
            image = ORIGINAL
        return FeatureDescription(
            _describe_meaning(feature), _describe_source(channel, [] if image == ORIGINAL else [image])
        )
    return FeatureDescription()


def _describe_meaning(feature: Feature) -> str:
    glossary = _load_glossary()
    family = feature.family
    suffix = feature.tag.partition("_")[2]
    if family in glossary["units"]:
        interpretation = glossary["matrix"][feature.quantity].format(**glossary["units"][family])
    else:
        interpretation = glossary["shape"].get(feature.tag) or glossary.get(
            family, glossary["intensity"]
        ).get(suffix)
    title = f"{feature.name}; {FAMILIES[family].name[0].lower()}{FAMILIES[family].name[1:]}."
    return f"{title} A high value indicates {interpretation}." if interpretation else title


def _describe_part(part: str) -> str | None:
    for pattern, template in _PART_DESCRIPTIONS.items():
        if match := re.fullmatch(pattern, part):
            return match.expand(template)
    kind = get_filter_name(f"{part}__stat_mean")
    return (
        f"after filtering with {part} ({_load_glossary()['filters'][kind]})"
        if kind != ORIGINAL and part.startswith(kind)
        else None
    )


def _describe_source(channel: str, parts: list[str]) -> str:
    # Any other part is the user's name for a region, a lesion, a time point or a filter.
    phrases = [f"on {' and '.join(channel.split('+'))}"] if channel else []
    phrases += [_describe_part(part) or f"for {part}" for part in parts if part]
    return f"Measured {', '.join(phrases)}." if phrases else ""


@cache
def _index_by_pyradiomics_name() -> dict[str, Feature]:
    return {feature.pyradiomics: feature for feature in load_catalogue().values()}


@cache
def _load_glossary() -> dict[str, dict[str, Any]]:
    groups = yaml.safe_load(files(__package__).joinpath("glossary.yaml").read_text(encoding="utf-8"))
    return {
        name: {key: text for keys, text in group.items() for key in keys.split()}
        for name, group in groups.items()
    }
