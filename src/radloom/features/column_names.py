"""The structure of a feature column's name, such as `PET+MR_T1__ring-3mm__log-2mm__stat_mean`."""

import re
from collections.abc import Iterable

SEPARATOR = "__"
_FUSION_SEPARATOR = "+"


def split_column_name(column: str) -> list[str]:
    """Return the channel, region, filter and other parts of `column`, and last the feature's tag."""
    return column.split(SEPARATOR)


def get_prefix(column: str) -> str:
    """Return what precedes the feature's tag, or "" if nothing does."""
    return column.rpartition(SEPARATOR)[0]


def get_tag(column: str) -> str:
    """Return the feature's tag, with its aggregation."""
    return column.rpartition(SEPARATOR)[2]


def split_channels(part: str) -> list[str]:
    """Return the channels in the first part of a name: two for a fusion, or else one."""
    return part.split(_FUSION_SEPARATOR)


def join_prefix(parts: Iterable[str]) -> str:
    """Return `parts` with a separator after each. A separator within a part becomes one underscore."""
    return "".join(re.sub("__+", "_", part) + SEPARATOR for part in parts)
