"""Which value of a two-class target is positive, or marks the event."""

import re
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher

from radloom.cohort.patient_ids import compute_near_match_key
from radloom.core.errors import RadloomError, format_list
from radloom.tabular.follow_up import split_words
from radloom.tabular.missing_labels import is_missing_code
from radloom.tabular.patient_table import normalise_label

CONVENTIONAL_PAIRS = {"1": "0", "yes": "no", "true": "false", "y": "n"}
"""Each positive label that needs no `positive`, with its negative label."""
POSITIVE_OPTION = "--positive (`positive` in a study file)"

_NO_EVENT = re.compile(
    r"\b(is ?)?(cens\w*|cnsr|alive|living|survived|survivors?|surviving|ned|remission|cured|control(led)?)\b"
    r"|\b(zensi\w*|zensur\w*|lebt|lebend|am leben|vivante?|viv[oa]|\w+frei|kein\w*|ohne|sans|sin)\b"
    r"|\b(no|non|not|without|noevent|nonevent)\b"
    # `progression_free_survival_event` marks the event, and `event_free` its absence.
    r"|free\b(?!.*\bevent\b)|\bsurvival$"
)
_NEGATIVE_CLASS = re.compile(r"\b(benign|normal|healthy|negative|wild ?type|wt|absent)\b")
_LEGEND = re.compile(r"(?<![\d.])(1|yes|true)\s*[=:]\s*([^,;/)\]\d]+)", re.IGNORECASE)
_SYNONYMS = (
    {*CONVENTIONAL_PAIRS, "event"},
    {"d", "dead", "death", "died", "deceased", "expired"},
    {"relapse", "relapsed", "recurrence", "recurred"},
)
_MIN_TYPO_SIMILARITY = 0.85
_MAX_STATUS_COUNT = 20


def find_conventional_positive(labels: Collection[str]) -> str | None:
    """Return the positive label if the normalised `labels` are 1 and 0, yes and no, or true and false."""
    for positive, negative in CONVENTIONAL_PAIRS.items():
        if set(labels) <= {positive, negative}:
            return positive
    return None


def names_absence_of_event(column: str) -> bool:
    """Return whether a column's name says, or may say, that its 1 is no event: `censored`, `event_free`."""
    return bool(_NO_EVENT.search(_describe_positive(column)))


def names_negative_class(column: str) -> bool:
    """Return whether 1 in a column of this name is the good outcome: `alive`, `benign`."""
    return names_absence_of_event(column) or bool(_NEGATIVE_CLASS.search(_describe_positive(column)))


def _describe_positive(column: str) -> str:
    legend = _LEGEND.search(column)
    return " ".join(split_words(legend[2] if legend else column))


def choose_positive(
    spellings: Mapping[str, list[str]], positive: str | None, column: str, source: str, *, is_event: bool
) -> str:
    """Return the normalised positive label. `spellings` holds the cells of each normalised label.

    An event that `positive` names stands against all other labels. A binary target has at most two.
    """
    names = [cells[0] for cells in spellings.values()]
    if len(names) > 2 and not is_event:
        raise RadloomError(
            f"{source} must have two values, but it has {len(names)}: {format_list(names)}. "
            "Recode it to two, leaving unknown outcomes blank."
        )
    if len(names) > _MAX_STATUS_COUNT:
        raise RadloomError(
            f"{source} has {len(names)} values: {format_list(names)}. With --time, the target says whether "
            "the event happened. Name that column with --target."
        )
    conventional = find_conventional_positive(spellings)
    if positive is None and conventional and is_event and names_absence_of_event(column):
        raise RadloomError(
            f"{source} is named as if {conventional!r} meant that there was no event. Name the value that "
            f"marks an event with {POSITIVE_OPTION}: --positive {CONVENTIONAL_PAIRS[conventional]} if so, "
            f"or else --positive {conventional}."
        )
    label = conventional if positive is None else normalise_label(positive)
    if label is None and len(names) == 1:
        raise RadloomError(
            f"{source} has only the value {names[0]!r}. A blank is unknown, never negative or censored. Give "
            f"the other patients a value of their own, and name the positive one with {POSITIVE_OPTION}."
        )
    if label is None or (label not in spellings and len(names) > 1):
        role = "one that marks an event" if is_event else "positive one"
        raise RadloomError(
            f"{source} has the values {format_list(names)}. Name the {role} with {POSITIVE_OPTION}."
        )
    if len(names) > 2:
        _check_censored_labels(spellings, label, source)
    return label


def _check_censored_labels(spellings: Mapping[str, list[str]], event: str, source: str) -> None:
    for label, cells in spellings.items():
        if label == event:
            continue
        if is_missing_code(label):
            raise RadloomError(
                f"{source} has {cells[0]!r}, which may be a code for unknown and would count as censored. "
                "Leave unknown outcomes blank, or recode the column to 1 for an event and 0 for none."
            )
        if _may_be_synonyms(label, event):
            raise RadloomError(
                f"{source} has {cells[0]!r} beside the event {spellings[event][0]!r}, and it would count as "
                "censored. Spell every event the same, or recode the column to 1 for an event and 0 for none."
            )


def _may_be_synonyms(label: str, event: str) -> bool:
    if any({label, event} <= group for group in _SYNONYMS):
        return True
    if compute_near_match_key(label) == compute_near_match_key(event):
        return True
    has_other_number = re.findall(r"\d+", label) != re.findall(r"\d+", event)
    if has_other_number or names_absence_of_event(label) != names_absence_of_event(event):
        return False
    # 'dead of disease' is a case of the event 'dead'.
    if set() < set(split_words(event)) < set(split_words(label)):
        return True
    return SequenceMatcher(a=label, b=event).ratio() >= _MIN_TYPO_SIMILARITY
