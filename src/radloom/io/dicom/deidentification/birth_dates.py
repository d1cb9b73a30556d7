"""Finding given dates in text, in any usual order and spelling."""

import re
from collections.abc import Iterable, Iterator

from anyascii import anyascii

# The first letters of each month in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_PREFIXES = (
    *("jan|ene|gen|jae", "feb|fev", "mar|mrz|mrt|mae|maa", "apr|avr|abr", "may|mai|mag|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|aou|ago", "sep|set", "oct|okt|ott|out", "nov", "dec|dez|dic"),
)
_MONTH = re.compile("|".join(f"({prefixes})" for prefixes in _MONTH_PREFIXES))
_FIELD = re.compile(r"(\d+)(?:st|nd|rd|th)?|(?!(?:of|de)\b)([^\W\d_年月日년월일]+)", re.IGNORECASE)
_MAX_SEPARATOR_LENGTH = 4
# Nordic identity numbers are a birth date of six digits, and four or five more.
_IDENTITY_NUMBER_LENGTHS = (6, 10, 11)

Span = tuple[int, int]


class DateFinder:
    """Finds any of `dates`, given as `YYYYMMDD`. The time does not depend on their number."""

    def __init__(self, dates: Iterable[str]) -> None:
        self._spellings: set[str] = set()
        for date in dates:
            month = date[4:6]
            day = date[6:]
            # Anonymisers write 1 January 1900, and `000101` is then more likely an id.
            for year in (date[:4],) if date == "19000101" else (date[:4], date[2:4]):
                self._spellings |= {year + month + day, day + month + year, month + day + year}

    def find_spans(self, text: str) -> Iterator[Span]:
        if not self._spellings:
            return
        for match in re.finditer(r"\d{6,}", text):
            digits = match[0]
            candidates = [digits[start : start + 8] for start in range(len(digits) - 7)]
            if len(digits) in _IDENTITY_NUMBER_LENGTHS:
                candidates.append(digits[:6])
            if not self._spellings.isdisjoint(candidates):
                yield match.span()
        fields = list(_FIELD.finditer(text))
        for first, second, third in zip(fields, fields[1:], fields[2:], strict=False):
            if max(second.start() - first.end(), third.start() - second.end()) > _MAX_SEPARATOR_LENGTH:
                continue
            digits_by_field = [_convert_to_digits(field) for field in (first, second, third)]
            if all(digits_by_field) and "".join(digits_by_field) in self._spellings:
                yield first.start(), third.end()


def _convert_to_digits(field: re.Match[str]) -> str:
    """Return a number or a month's name as at least two digits, and any other word as `""`."""
    if field[1]:
        return field[1].zfill(2)
    month = _MONTH.match(anyascii(field[2]).lower())
    return f"{month.lastindex:02}" if month else ""
