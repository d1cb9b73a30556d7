"""Sentence formatting, and citations numbered in order of first appearance."""

import csv
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

# NUL delimits a citation key, because no file or column name can contain it.
_CITATION = re.compile(r" \0(\w+)\0")


@cache
def load_data_rows(name: str) -> list[dict[str, str]]:
    text = (files("radloom.report") / "data" / f"{name}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def cite(key: str) -> str:
    return f" \0{key}\0" if key else ""


def remove_citations(text: str) -> str:
    return _CITATION.sub("", text)


def number_citations(paragraphs: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return `paragraphs` with numbered citations, and the references in that order."""
    keys = list(dict.fromkeys(key for text in paragraphs.values() for key in _CITATION.findall(text)))
    rows_by_key = {row["key"]: row for row in load_data_rows("references")}
    references = [
        "{authors}. {title}. {source}.".format(**row) + (f" doi:{row['doi']}" if row["doi"] else "")
        for row in map(rows_by_key.__getitem__, keys)
    ]
    return {
        title: _CITATION.sub(lambda match: f" [{keys.index(match[1]) + 1}]", text)
        for title, text in paragraphs.items()
    }, references


def join_words(items: Iterable[object], conjunction: str = "and") -> str:
    """Join the distinct `items` as `a, b and c`."""
    texts = list(dict.fromkeys(map(str, items)))
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def join_sentences(*parts: object) -> str:
    """Join the truthy `parts` with spaces."""
    return " ".join(str(part) for part in parts if part)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_parameters(parameters: Mapping[str, Any]) -> str:
    """Format `parameters` as ` (trees = 100, leaf = 3)`, omitting those that are None or False."""

    def format_value(value: Any) -> str:
        if isinstance(value, Mapping):
            return format_parameters(value).strip()
        if isinstance(value, list | tuple):
            return "/".join(map(format_value, value))
        return f"{value:g}" if isinstance(value, float) else str(value)

    def format_parameter(key: str, value: Any) -> str:
        name = key.replace("_", " ")
        if value is True:
            return name
        if isinstance(value, Mapping):
            return name + format_parameters(value)
        return f"{name} = {format_value(value)}"

    formatted = [
        format_parameter(key, value)
        for key, value in parameters.items()
        if value is not None and value is not False
    ]
    return f" ({', '.join(formatted)})" if formatted else ""
