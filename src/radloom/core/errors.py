"""The error and the warning that users see, and helpers for wording them."""

from collections.abc import Iterable
from difflib import get_close_matches


class RadloomError(ValueError):
    """Input that Radloom cannot use. The message names the file, the cause and the remedy."""


class RadloomWarning(UserWarning):
    """A problem with the input that did not stop the run, but that the user should know about."""


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Quote items for a message: `'a', 'b' and 3 more`."""
    quoted = [repr(str(item)) for item in items]
    if len(quoted) > max_count:
        quoted[max_count:] = [f"{len(quoted) - max_count} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]])) or "none"


def suggest_name(query: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists the names if none is near."""
    by_folded = {name.casefold(): name for name in valid}
    if nearest := get_close_matches(query.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {format_list(by_folded.values(), max_count=16)}."
