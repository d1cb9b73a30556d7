"""Feature sets: the groups of columns that a study compares."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations
from pathlib import Path

from radloom.core.errors import RadloomError, format_list
from radloom.features.column_names import SEPARATOR, get_prefix, split_channels, split_column_name
from radloom.features.naming import is_feature_name, is_native_feature
from radloom.features.other_extractors import find_signature
from radloom.io.yaml_files import ConfigModel, Names, Text
from radloom.tabular.column_selection import match_columns

MAX_CHANNELS = 8
ORIGINAL = "original"
ALL_FEATURES = "all"
_FILTER = re.compile(
    r"(?:^|_)(wavelet|log|recursive_log|logarithm|laws|gabor|square_?root|square|exponential|gradient|lbp"
    r"|mean|simoncelli|riesz|custom|gaussian)s?(?![a-z])"
)
_FAMILY = re.compile(r"(^|_)(shape|shape2D|firstorder|glcm|glrlm|glszm|gldm|ngtdm|gldzm|ngldm)_")
_SEQUENCE = re.compile(r"(?i)T1(c|ce|gd|w)?|T2w?|FLAIR|STIR|ADC|DWI|DCE|CT|PET")


Groups = tuple[str, ...] | dict[str, tuple[str, ...]]
"""Names that are looked for in the columns' names, or each name's own patterns."""


class FeatureSets(ConfigModel):
    """Every combination of `channels`, crossed with `filters`; and the `named` sets."""

    channels: Names | dict[Text, Names] = ()
    filters: Names | dict[Text, Names] = ()
    named: dict[Text, Names] = {}  # noqa: RUF012 - pydantic copies defaults


def _get_source_prefix(column: str) -> str:
    """What stands before the feature's own name: the channel, region and filter."""
    if SEPARATOR in column:
        return get_prefix(column)
    if start := _FAMILY.search(column) or find_signature(column):
        return column[: start.start()].removesuffix("_")
    return "" if is_feature_name(column) else column


def get_filter_name(column: str) -> str:
    match = _FILTER.search(_get_source_prefix(column))
    # In a name of unknown layout, `mean` or `square` is more likely the feature than a filter.
    return match[1] if match and (is_feature_name(column) or match[1] == "wavelet") else ORIGINAL


def guess_channels(columns: Iterable[str]) -> list[str]:
    """The channels that a table's names show: in our layout, in PyRadiomics' and FAE's, or as usual words."""
    channels: set[str] = set()
    for column in columns:
        if not (is_native_feature(column) or (SEPARATOR in column and is_feature_name(column))):
            channels.update(filter(_SEQUENCE.fullmatch, column.split("_")))
        elif SEPARATOR in column:
            if not _FILTER.match(first := split_column_name(column)[0]):
                channels.update(split_channels(first))
        else:
            channels.add(re.split(rf"(^|_){ORIGINAL}|{_FILTER.pattern}", _get_source_prefix(column))[0])
    return sorted(channels - {""})


def build_feature_sets(
    columns: Collection[str], config: FeatureSets, path: Path, always: Collection[str] = ()
) -> dict[str, tuple[frozenset[str], int]]:
    """Each set's columns and number of channels. The columns in `always` join every set."""
    features = [column for column in columns if column not in always]
    if len(config.channels) > MAX_CHANNELS:
        raise RadloomError(
            f"{len(config.channels)} channels have too many combinations; the limit is {MAX_CHANNELS}. "
            "List the sets that matter under `named`."
        )
    channels = _group_by_channel(features, config.channels, path)
    filters = _group_by_filter(features, config.filters, path)
    # What belongs to no channel, such as shape, joins every set. A channel that is not listed joins none.
    unclaimed = set(features).difference(*channels.values())
    shared = {column for column in unclaimed if not channels or not guess_channels([column])}
    channel_subsets = [subset for size in range(len(channels)) for subset in combinations(channels, size + 1)]
    if filters and not channel_subsets:
        channel_subsets = [()]
    groups: list[tuple[str, set[str]]] = []
    for subset in channel_subsets:
        channel_columns = set().union(*(channels[channel] for channel in subset)) if subset else shared
        if not isinstance(config.channels, Mapping):
            # A fused feature needs both its channels.
            channel_columns = channel_columns.difference(
                *(channels[channel] for channel in channels if channel not in subset)
            )
        for name, members in (filters or {"": set(features)}).items():
            if channel_columns & members:
                groups.append(
                    (", ".join(filter(None, ["+".join(subset), name])), (channel_columns | shared) & members)
                )
    groups += [(name, _match_patterns(patterns, features, path)) for name, patterns in config.named.items()]
    sets: dict[str, tuple[frozenset[str], int]] = {}
    for name, members in groups or [(ALL_FEATURES, set(features))]:
        if name in sets:
            raise RadloomError(f"Two feature sets are called {name!r}. Rename the one under `named`.")
        sets[name] = (
            frozenset(members).union(always),
            max(sum(bool(members & channel_columns) for channel_columns in channels.values()), 1),
        )
    return sets


def _match_patterns(patterns: Iterable[str], columns: Collection[str], path: Path) -> set[str]:
    if not (matched := match_columns(patterns, columns, "feature_sets", path)):
        raise RadloomError("A feature set has no pattern. Give it one, such as 'T2_*'.")
    return matched


def _group_by_channel(columns: Collection[str], requested: Groups, path: Path) -> dict[str, set[str]]:
    if isinstance(requested, Mapping):
        return {name: _match_patterns(patterns, columns, path) for name, patterns in requested.items()}
    channels: dict[str, set[str]] = {name: set() for name in requested}
    # The first name to occur wins, and there the longest, so `T1` does not claim the columns of `T1_post`.
    names = "|".join(map(re.escape, sorted(requested, key=len, reverse=True)))
    name_pattern = re.compile(rf"(?<![^\W_])({names})(?![^\W_])")
    for column in columns if requested else ():
        if match := name_pattern.search(column):
            fused = split_channels(split_column_name(column)[0])
            owners = fused if match[1] in fused else [match[1]]
            for name in owners if channels.keys() >= set(owners) else ():
                channels[name].add(column)
    if missing := [name for name, members in channels.items() if not members]:
        raise RadloomError(
            f"No predictor of {path} is of the channel {format_list(missing)}. Its names show "
            f"{format_list(guess_channels(columns))}. Otherwise give each channel patterns in a study file."
        )
    return channels


def _group_by_filter(columns: Collection[str], requested: Groups, path: Path) -> dict[str, set[str]]:
    if isinstance(requested, Mapping):
        return {name: _match_patterns(patterns, columns, path) for name, patterns in requested.items()}
    by_filter: dict[str, set[str]] = {ALL_FEATURES: set(columns)}
    for column in columns if requested else ():
        by_filter.setdefault(get_filter_name(column), set()).add(column)
    if missing := [part for name in requested for part in name.split("+") if part not in by_filter]:
        raise RadloomError(
            f"No predictor of {path} has the filter {missing[0]!r}. Choose from {format_list(by_filter)}."
        )
    return {name: set().union(*(by_filter[part] for part in name.split("+"))) for name in requested}
