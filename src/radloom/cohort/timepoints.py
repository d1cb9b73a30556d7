"""The order in time of a patient's time points, from their names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from radloom.core.errors import RadloomError, format_list

_FIRST = re.compile(r"(pre|before|base|screening).*|bl")
_LAST = re.compile(r"(post|after|end).*")
_NUMBERED = re.compile(r"(\D*?)((?:(?<!\w)-)?\d+(?:\.\d+)?)(\D*)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"),
)
_DAYS_PER_UNIT = {"d|days?": 1, "w|wks?|weeks?": 7, "m|mos?|months?": 365.25 / 12, "y|yrs?|years?": 365.25}


def sort_timepoints(timepoints: Sequence[str]) -> list[str]:
    """Return the distinct names, with a baseline first and an end last.

    The others go by number, duration or date if all have one, and otherwise keep their order.
    """
    names = list(dict.fromkeys(timepoints))
    first = [name for name in names if _FIRST.fullmatch(name.casefold())]
    last = [name for name in names if _LAST.fullmatch(name.casefold())]
    middle = [name for name in names if name not in first + last]
    return [*_sort_by_value(first), *_sort_by_value(middle), *_sort_by_value(last)]


def _sort_by_value(names: list[str]) -> list[str]:
    matches = {name: match for name in names if (match := _NUMBERED.fullmatch(name.casefold()))}
    if len(matches) == len(names):
        if len({match.group(1, 3) for match in matches.values()}) == 1:
            return sorted(names, key=lambda name: float(matches[name][2]))
        days = {name: value for name in names if (value := _parse_days(matches[name])) is not None}
        if len(days) == len(names):
            return sorted(names, key=days.__getitem__)
    if all(map(_ISO_DATE.fullmatch, names)):
        return sorted(names)
    return _sort_by_date(names)


def _parse_days(match: re.Match[str]) -> float | None:
    """The days in a name such as `6 weeks` or `M3`."""
    words = re.findall(r"[a-z]+", f"{match[1]} {match[3]}")
    for pattern, days in _DAYS_PER_UNIT.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return float(match[2]) * days
    return None


def _sort_by_date(names: list[str]) -> list[str]:
    orders = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            dates = {name: datetime.strptime(re.sub(r"[\W_]+", " ", name), date_format) for name in names}
            orders.add(tuple(sorted(names, key=dates.__getitem__)))
    if len(orders) > 1:
        raise RadloomError(
            f"The order of the time points {format_list(names)} depends on whether the day or the month "
            "comes first. Write them as in 2020-03-31 in the cohort file."
        )
    return list(orders.pop()) if orders else names
