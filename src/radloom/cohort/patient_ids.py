"""What identifies a patient. Every reader of patient ids uses these rules.

- Two ids are one patient if `normalise_id` makes them equal. Joins use nothing else.
- Ids of one source that differ only in case or spaces are ambiguous: `check_id_spellings` refuses them.
- Ids that also differ in punctuation or leading zeros are near matches: `compute_near_match_key`.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable

from radloom.core.errors import RadloomError, format_list

# Names that surely mean a person come first, since a case or an id may be one lesion of several.
ID_NAMES = (
    *("patient_id", "patient", "subject_id", "subject", "participant_id", "mrn"),
    *("patient_number", "patient_no", "patient_name", "case_id", "case_name", "case", "id"),
    *("INFO_PatientID", "INFO_PatientName", "sample_name", "id_subject", "pat_id"),  # LIFEx, MIRP and Z-Rad
)
# White space, the soft hyphen, zero-width characters, direction marks and the byte order mark.
_INVISIBLE = re.compile(r"[\s\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")


def normalise_id(patient_id: str) -> str:
    """Return the id as it is stored and joined: `é` is the same as one code point or, as on macOS, two."""
    return unicodedata.normalize("NFC", patient_id)


def compute_spelling_key(patient_id: str) -> str:
    """Return one key for ids that differ only in case, character width, spaces or invisible characters."""
    return _INVISIBLE.sub("", _fold_case(patient_id))


def compute_near_match_key(patient_id: str) -> str:
    """Return one key for `P-007`, `p7` and `P_7.0`. Separate numbers stay separate: `1-11` is not `11-1`."""
    text = _LEADING_ZEROS.sub("", compute_spelling_key(patient_id).removesuffix(".0"))
    letters_joined = re.sub(r"(?<=[^\W\d_])[\W_]+(?=[^\W\d_])", "", text)
    return " ".join(_TOKEN.findall(letters_joined)) or text


def find_id_variants(
    patient_ids: Iterable[str], key: Callable[[str], str] = compute_spelling_key
) -> list[list[str]]:
    """Return each group of two or more different ids that share a `key`, in order of first appearance."""
    groups: dict[str, list[str]] = {}
    for patient_id in dict.fromkeys(map(normalise_id, patient_ids)):
        groups.setdefault(key(patient_id), []).append(patient_id)
    return [group for group in groups.values() if len(group) > 1]


def check_id_spellings(patient_ids: Iterable[str], source: object) -> None:
    """Raise if two ids of `source` (a path or a description) differ only in case or spaces."""
    if variants := find_id_variants(patient_ids):
        examples = format_list([" and ".join(group) for group in variants], 3)
        raise RadloomError(
            f"{source} has patient ids that differ only in case or spaces: {examples}. One patient may be "
            "counted as two, and so lie in both a training and a test set. Spell each patient's id one way, "
            "or give different patients clearly different ids."
        )


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
