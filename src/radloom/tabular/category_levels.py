"""Which cells of a category name the same level."""

from collections.abc import Iterable

from radloom.tabular.missing_labels import find_missing_labels
from radloom.tabular.patient_table import normalise_label

BOOLEAN_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "y", "wahr", "ja", "vrai", "oui"), "1"),
    **dict.fromkeys(("0", "false", "no", "n", "falsch", "nein", "faux", "non"), "0"),
}
_SEX_LABELS = {
    **dict.fromkeys(("f", "female", "woman"), "female"),
    **dict.fromkeys(("m", "male", "man"), "male"),
}


def compute_level_keys(cells: Iterable[str]) -> dict[str, str]:
    """Return a key for each distinct cell that is not missing. Cells of one level have the same key.

    `Y`, `yes` and `TRUE` are one level only if every cell is such a word, and likewise `F` and `female`.
    """
    labels = {cell: normalise_label(cell) for cell in cells}
    missing = find_missing_labels(set(labels.values()))
    keys = {
        cell: " ".join(label.split()).removesuffix(".")
        for cell, label in labels.items()
        if label not in missing
    }
    for synonyms in (BOOLEAN_LABELS, _SEX_LABELS):
        if synonyms.keys() >= set(keys.values()):
            return {cell: synonyms[key] for cell, key in keys.items()}
    return keys
