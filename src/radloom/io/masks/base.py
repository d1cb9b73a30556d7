"""The base class of mask readers: numbered, named regions that can be rasterised on a grid."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import Grid

THRESHOLD_REMEDY = "Say from which value a voxel is inside with --threshold (`threshold` in a cohort file)."


class MaskSource(ABC):
    """`unusable` maps the number of each region that has no voxels to the reason.

    `names` are shown, and may be redacted. `stored_names` only select regions.
    """

    def __init__(
        self,
        source: str,
        names: Mapping[int, str],
        frame_of_reference: str | None = None,
        drawn_on: frozenset[str] = frozenset(),
    ) -> None:
        self.source = source
        self.names = make_unique_names(names)
        self.stored_names = self.names
        self.frame_of_reference = frame_of_reference
        self.drawn_on = drawn_on
        self.placed = True
        self.unusable: dict[int, str] = {}

    @abstractmethod
    def rasterise(self, numbers: Sequence[int]) -> tuple[NDArray[np.bool_], Grid]:
        """The union of these regions."""


def make_unique_names(names: Mapping[int, str]) -> dict[int, str]:
    """Use the number as the name of an unnamed region, and append it to a duplicated name."""
    stripped = {number: name.strip() or str(number) for number, name in names.items()}
    counts = Counter(stripped.values())
    return {number: name if counts[name] == 1 else f"{name} ({number})" for number, name in stripped.items()}


def apply_threshold(values: NDArray, threshold: float) -> NDArray[np.bool_]:
    return values >= threshold if threshold > 0 else values > threshold
