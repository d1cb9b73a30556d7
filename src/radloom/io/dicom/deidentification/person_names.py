"""The words of a DICOM person name, and keys under which their spellings compare equal."""

import re
from contextlib import suppress
from itertools import permutations

from anyascii import anyascii

MIN_SUBSTRING_LENGTH = 5
"""A shorter name is often part of another word, so it matches whole words only."""
_MIN_TRUNCATED_LENGTH = 6
_MAX_JOINED_WORDS = 5
WORD = re.compile(r"(?:[^\W\d_]|[\u0300-\u036f])+")
"""Letters, with the combining accents that macOS stores in file names."""
SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
"""A part of a camel-case ASCII word. Each Han or Hangul character transliterates to one."""

_ANONYMOUS = (
    r"anon(?:ym\w*|im\w*)?|unknown|unbekannt|inconnu|none|null|removed|redacted|deleted|de ?identified"
    r"|not? ?(?:name|id|available)|n ?a|x{2,}"
)
_GENERIC = r"patient|pat|subject|case|name|id|first(?:name)?|last(?:name)?|test|phantom|dummy|default"
_PLACEHOLDER_WORD = re.compile(f"{_ANONYMOUS}|{_GENERIC}")
_ANONYMOUS_ID = re.compile(
    rf"(?:(?:{_GENERIC}) ?)?(?:{_ANONYMOUS})(?: ?(?:{_GENERIC}))? ?0*|patient ?id|default|dummy|0{{4,}}|"
)
_PARTICLE = re.compile(r"al|bin|d[aeiu]|de[lnr]|della|dos|el|l[ae]|te[nr]|v[ao]n|zu", re.IGNORECASE)
_TITLE = re.compile(r"dr|iii?|[js]r|md|mrs?|ms|prof", re.IGNORECASE)
_SHORT_CODE = re.compile(r"(?<![^\W\d_])[^\W\d_]{1,3}\d+")
_UMLAUT = re.compile(r"(?<=[aou])e|(?<=a)a")
# What romanisations of one name disagree on: Yuriy, Iurii and Jurij; Shcherbakov and Schtscherbakow.
_SOUNDS = {
    **dict.fromkeys(("schtsch", "shch", "sch", "sh", "sz", "sc"), "s"),
    **dict.fromkeys(("tsch", "tch", "ch", "cz", "kh", "ts", "tz", "c"), "h"),
    **dict.fromkeys(("ou", "oy"), "u"),
    "zh": "z",
    "ph": "f",
    "th": "t",
    "ck": "k",
    "x": "ks",
    "w": "v",
    "y": "i",
    "j": "i",
}
_SOUND = re.compile("|".join(sorted(_SOUNDS, key=len, reverse=True)))


def is_placeholder_id(patient_id: str) -> bool:
    """Return whether the id is blank, or a constant such as `ANON` that an anonymiser gives everyone."""
    return bool(_ANONYMOUS_ID.fullmatch(re.sub(r"[\W_]+", " ", patient_id).strip().casefold()))


def compute_letter_key(text: str) -> str:
    """Return one key for `Müller`, `MUELLER` and `muller`."""
    return _UMLAUT.sub("", re.sub("[^a-z]", "", anyascii(text).lower()))


def compute_sound_key(text: str) -> str:
    """Return one key for the usual romanisations of a name. It is coarser than `compute_letter_key`."""
    sounds = _SOUND.sub(lambda match: _SOUNDS[match[0]], compute_letter_key(text))
    return re.sub(r"(.)\1+", r"\1", re.sub("i(?=[eo])", "", sounds))


def is_latin(word: str) -> bool:
    return all(character < "\u0370" or "\u1e00" <= character < "\u1f00" for character in word)


def has_only_placeholder_words(name: str) -> bool:
    """Return whether `name` is such as `Anonymous` or `Patient 01`."""
    return all(_PLACEHOLDER_WORD.fullmatch(word.casefold()) for word in WORD.findall(name))


def is_pseudonym(name: str, patient_id: str) -> bool:
    """Return whether `name` is a placeholder, or only repeats `patient_id`."""
    words = WORD.findall(name)
    has_digit = bool(re.search(r"\d", name))
    if not has_digit and has_only_placeholder_words(name):
        return True
    if re.match(r"[^\d^]+\^[^\d^]+(\^|$)", name):
        return False
    code = re.sub(r"[\W_]", "", name).casefold()
    id_code = re.sub(r"[\W_]", "", patient_id).casefold()
    if has_digit:
        return code in id_code
    return code == id_code and len(words) < 2 and is_latin(name)


def is_code(name: str) -> bool:
    """Return whether `name` is a code, such as `JANCT000` or `06^Breast-Pilot`."""
    if not re.search(r"\d", name):
        return False
    family_name, separator, given_names = name.strip("^").partition("^")
    if separator:
        return not (WORD.search(family_name) and WORD.search(given_names))
    return sum(word.isalpha() and len(word) > 1 for word in re.split(r"[\s,]+", name)) < 2


def split_name(name: str) -> list[str]:
    """Return the words of the family, given and middle names in one representation, without titles."""
    words: list[str] = []
    for component in name.split("^")[:3]:
        component_words = [
            word for word in WORD.findall(_SHORT_CODE.sub(" ", component)) if not _TITLE.fullmatch(word)
        ]
        # `Le` and `Van` are names where they stand alone.
        words += [word for word in component_words if not _PARTICLE.fullmatch(word)] or component_words
        if len(component_words) > 1:
            words.append("".join(component_words))
    return [word for word in words if len(word) <= 2 or not _PLACEHOLDER_WORD.fullmatch(word.casefold())]


def list_spellings(name: str) -> set[str]:
    """Return what a path or a description may hold of one representation of a name."""
    words = split_name(name)
    spellings = set(words)
    for word in words:
        if not is_latin(word):
            spellings.update(SYLLABLE.findall(anyascii(word).title() if word.isupper() else anyascii(word)))
        spellings.update(word[:length] for length in range(_MIN_TRUNCATED_LENGTH, len(word)))
    for count in (2, 3):
        spellings.update(map("".join, permutations(words[:_MAX_JOINED_WORDS], count)))
    for word, other_word in permutations(words[:_MAX_JOINED_WORDS], 2):
        if len(word) > 2:
            initial = anyascii(other_word)[:1]
            spellings |= {initial + word, word + initial}
    return spellings | _list_misdecoded_words(name)


def _list_misdecoded_words(name: str) -> set[str]:
    """Return the words as an export with a wrong character set writes them: `M_ller`, `MÃ¼ller`."""
    if name.isascii():
        return set()
    words = {
        ascii_word
        for word in re.split(r"[\^\s,-]", name)
        if len(ascii_word := word.encode("ascii", "ignore").decode()) > 2
    }
    if is_latin(name):
        words.update(word.encode().decode("latin-1") for word in split_name(name))
    with suppress(UnicodeError):
        words.update(split_name(name.encode("latin-1").decode()))
    return words
