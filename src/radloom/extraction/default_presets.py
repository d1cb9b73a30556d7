"""The preset that a channel's name selects. It loads no compiled code, since `scan` uses it."""

import re

_MODALITY_PATTERNS = {
    "ct": re.compile(r"(ce|nc|ld)?ct"),
    "pet": re.compile(r"pet|pt|suv"),
    "mr": re.compile(r"mri?|(ce)?t[12](w|wi|c|ce|gd|fs|n|f)?|flair|stir|dwi|adc|dce"),
}


def get_default_preset(channel: str) -> str:
    """The preset for a channel's name, such as `pet` for `FDG_PET`; `generic` if no one modality is named."""
    words = re.split(r"[^a-z0-9]+", channel.lower())
    matches = [preset for preset, pattern in _MODALITY_PATTERNS.items() if any(map(pattern.fullmatch, words))]
    # `CT_T1` is a CT at a first time point, so MR is chosen only if no other modality matches.
    matches = [preset for preset in matches if preset != "mr"] or matches
    return matches[0] if len(matches) == 1 else "generic"
