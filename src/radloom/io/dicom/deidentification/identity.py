"""Keeping patients' names and birth dates out of Radloom's output."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from anyascii import anyascii

from radloom.io.dicom.deidentification.birth_dates import DateFinder, Span
from radloom.io.dicom.deidentification.person_names import (
    MIN_SUBSTRING_LENGTH,
    SYLLABLE,
    WORD,
    compute_letter_key,
    compute_sound_key,
    has_only_placeholder_words,
    is_code,
    is_latin,
    is_pseudonym,
    list_spellings,
    split_name,
)
from radloom.io.dicom.tags import Tags

REDACTED = "…"
_NAME_KEYWORDS = ("PatientName", "OtherPatientNames", "PatientBirthName")
_MAX_JOINED_TOKENS = 4
_MAX_KEY_LENGTH = 32
_MIN_JOINED_LENGTH = 3
_CODE_TOKEN = re.compile(r"\d+|[^\W\d_]+")


@dataclass(frozen=True)
class _NameKeys:
    letter_keys: frozenset[str] = frozenset()
    sound_keys: frozenset[str] = frozenset()
    substring_keys: frozenset[str] = frozenset()
    codes: frozenset[tuple[str, ...]] = frozenset()


class Identity:
    """Finds patients' names and birth dates in text, such as a path or a description.

    Matching ignores case, accents, script, word order and separators. It uses set lookups, so its time does
    not depend on the number of patients. A name that only repeats the patient's id is a pseudonym, and is
    let through.
    """

    def __init__(self, patients: Iterable[Tags]) -> None:
        names: set[tuple[str, str]] = set()
        birth_dates: set[str] = set()
        for tags in patients:
            names.update(
                (tags.get_text(key), tags.get_text("PatientID")) for key in _NAME_KEYWORDS if key in tags
            )
            birth_dates.add(tags.get_text("PatientBirthDate"))
        # A name has up to three representations, and OtherPatientNames has several names.
        keys = [
            _compute_name_keys(representation, patient_id)
            for name, patient_id in names
            for representation in re.split(r"[=\\]", name)
        ]
        self._letter_keys = {key for name in keys for key in name.letter_keys}
        self._sound_keys = {key for name in keys for key in name.sound_keys}
        self._substring_keys = {key for name in keys for key in name.substring_keys}
        self._codes = {code for name in keys for code in name.codes}
        self._code_lengths = set(map(len, self._codes))
        self._dates = DateFinder(
            digits for date in birth_dates if len(digits := re.sub(r"\D", "", date)) == 8
        )

    def is_in(self, text: object) -> bool:
        return any(self._find_spans(str(text)))

    def redact(self, text: str) -> str:
        """Return `text` with each name and birth date replaced by `REDACTED`."""
        parts = []
        position = 0
        for start, end in sorted(self._find_spans(text)):
            if start >= position:
                parts += [text[position:start], REDACTED]
            position = max(position, end)
        return "".join(parts) + text[position:]

    def _find_spans(self, text: str) -> Iterator[Span]:
        yield from self._dates.find_spans(text)
        if self._codes:
            yield from self._find_codes(text)
        if self._letter_keys:
            yield from self._find_names(text)

    def _find_codes(self, text: str) -> Iterator[Span]:
        matches = list(_CODE_TOKEN.finditer(text))
        tokens = [match[0].casefold() for match in matches]
        for length in self._code_lengths:
            for start in range(len(tokens) - length + 1):
                if tuple(tokens[start : start + length]) in self._codes:
                    yield matches[start].start(), matches[start + length - 1].end()

    def _find_names(self, text: str) -> Iterator[Span]:
        tokens: list[tuple[str, Span]] = []
        for word in WORD.finditer(text):
            if self._is_name(word[0]) or self._contains_name(word[0]):
                yield word.span()
            tokens += [(syllable, word.span()) for syllable in SYLLABLE.findall(anyascii(word[0]))]
        # `ctLi` joins a name to another word, and `O_Brien` or `M_ller` splits one.
        for index, (joined, (start, end)) in enumerate(tokens):
            if self._is_name(joined):
                yield start, end
            for token, (token_start, token_end) in tokens[index + 1 : index + _MAX_JOINED_TOKENS]:
                if token_start - end > 2 or "/" in text[end:token_start]:
                    break
                joined += token
                end = token_end
                if len(joined) >= _MIN_JOINED_LENGTH and self._is_name(joined):
                    yield start, end

    def _is_name(self, word: str) -> bool:
        return compute_letter_key(word) in self._letter_keys or compute_sound_key(word) in self._sound_keys

    def _contains_name(self, word: str) -> bool:
        key = compute_letter_key(word)
        return any(
            key[start:end] in self._substring_keys
            for start in range(len(key))
            for end in range(start + 1, min(len(key), start + _MAX_KEY_LENGTH) + 1)
        )


@lru_cache(maxsize=4096)
def _compute_name_keys(name: str, patient_id: str) -> _NameKeys:
    if is_pseudonym(name, patient_id) or has_only_placeholder_words(name):
        return _NameKeys()
    codes = frozenset(
        tuple(_CODE_TOKEN.findall(code.casefold()))
        for code in (name, *name.split("^"))
        # A bare number would match series numbers and sizes.
        if re.search(r"\d", code) and WORD.search(code) and not is_pseudonym(code, patient_id)
    )
    if is_code(name):
        return _NameKeys(codes=codes)
    spellings = [spelling for spelling in list_spellings(name) if len(compute_letter_key(spelling)) > 1]
    # The sound of a short Latin name is too common: that of `Roy` is that of `ROI`.
    sound_keys = {
        key
        for spelling in spellings
        if len(key := compute_sound_key(spelling)) >= (MIN_SUBSTRING_LENGTH if is_latin(spelling) else 3)
    }
    return _NameKeys(
        frozenset(map(compute_letter_key, spellings)),
        frozenset(sound_keys),
        frozenset(
            compute_letter_key(word)
            for word in split_name(name)
            if len(anyascii(word)) >= MIN_SUBSTRING_LENGTH
        ),
        codes,
    )
