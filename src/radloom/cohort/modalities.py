"""Inferring a modality, an MR sequence or a physical quantity from a name."""

import re

from radloom.extraction.default_presets import get_default_preset
from radloom.imaging.intensity.units import Quantity

# In both tables of patterns, the first match takes precedence.
_MODALITY_PATTERNS = {"PET": r"pet|pt|suv", "CT": r"(ce|nc|ld)?ct", "MR": r"mri?"}
_SEQUENCE_PATTERNS = {
    "ADC": r"adc|apparent diffusion",
    "DWI": r"dwi|diff|diffusion|dti",
    "FLAIR": r"flair|t2f|t2flair",
    "STIR": r"stir|tirm",
    "DCE": r"dce|dyn|dynamic",
    "T1CE": r"t1w? ?(c|ce|gd|post)|cet1w?|t1w? (.* )?(ce|gd|gad|post)|(ce|gd|gad|post) (.* )?t1w?",
    "T2FS": r"t2w?fs|t2w? (.* )?(fs|fat ?sat|spair|spir)",
    "T1": r"t1(w|wi|n)?|mprage",
    "T2": r"t2(w|wi)?",
}
_SEQUENCE_PREFIX = re.compile(r"^(MR[ _-])?((T1W?|DIXON|DCE)[ _-])?")
_MODALITIES_BY_PRESET = {"ct": "CT", "pet": "PET", "mr": "MR"}
_MODALITIES_BY_CODE = {"PT": "PET"}
_QUANTITIES_BY_WORD: dict[str, Quantity] = {
    "adc": "adc",
    "ff": "fraction",
    "pdff": "fraction",
    "ef": "fraction",
}
_QUANTITIES_BY_PRESET: dict[str, Quantity] = {"ct": "ct", "pet": "pet"}


def split_name(text: str) -> list[str]:
    """Return the case-folded words of a file name or description. `+C` becomes the word `ce`."""
    return re.findall(r"[^\W_]+", text.casefold().replace("+c", " ce"))


def find_matching_name(text: str, patterns: dict[str, str]) -> str:
    """Return the key of the first pattern that matches whole words of `text`, or `""`."""
    words = " ".join(split_name(text))
    return next((name for name, pattern in patterns.items() if re.search(rf"\b({pattern})\b", words)), "")


def infer_channel(text: str, modality: str = "") -> str:
    """Return a channel name, such as "PET" or "MR_T2", for a file name or series description, or `""`.

    `modality` is the DICOM `Modality`, if there is one. It takes precedence over the words of `text`.
    """
    modality = _MODALITIES_BY_CODE.get(modality, modality) or find_matching_name(text, _MODALITY_PATTERNS)
    sequence = find_matching_name(text, _SEQUENCE_PATTERNS) if modality in ("", "MR") else ""
    return f"MR_{sequence}" if sequence else modality


def normalise_modality(code: str) -> str:
    """Return the name that reports use for a DICOM `Modality`, such as "PET" for "PT"."""
    return _MODALITIES_BY_CODE.get(code) or _MODALITIES_BY_PRESET.get(code, code)


def infer_modality(channel: str) -> str | None:
    """Return "CT", "PET" or "MR", or `None` if the name `channel` indicates no single modality."""
    return _MODALITIES_BY_PRESET.get(get_default_preset(channel))


def infer_quantity(channel: str) -> Quantity | None:
    """Return the physical quantity that the name `channel` indicates, if any."""
    for word in re.split(r"[^a-z0-9]+", channel.lower()):
        if word in _QUANTITIES_BY_WORD:
            return _QUANTITIES_BY_WORD[word]
    return _QUANTITIES_BY_PRESET.get(get_default_preset(channel))


def is_mr_signal(channel: str) -> bool:
    """Return whether `channel` names an MR image that is not a quantitative map."""
    return infer_modality(channel) == "MR" and infer_quantity(channel) is None


def has_arbitrary_unit(channel: str) -> bool:
    """Return whether the unit varies between scans, as in all channels but parameter maps, CT and PET."""
    from radloom.imaging.parameter_maps import find_quantity  # It loads Numba, which `scan` does not need.

    return not find_quantity(channel) and infer_modality(channel) not in ("CT", "PET")


def strip_sequence_prefix(channel: str) -> str:
    """Return `channel` in upper case without its modality and sequence: `FAT` for `MR_Dixon_fat`."""
    return _SEQUENCE_PREFIX.sub("", channel.upper())
