"""What a tissue model, the threshold tree and habitats share: from channels and a mask to a label map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, ClassVar, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.volumes import Image, Mask
from radloom.io.yaml_files import ConfigModel
from radloom.tissue.smoothing import smooth_labels
from radloom.tissue.voxels import Voxels, find_complete_rows, sample_mask_voxels

CHANNELS = ("EF", "FF", "ADC")
TISSUES = ("enhancing", "non_enhancing", "high_adc", "fat")
NOVELTY = "novelty"
UNMEASURED = "unmeasured"
MAX_CLASSES = 32
MAX_CHANNELS = 16
_PALETTE = ("#e65831", "#20a377", "#3b83ee", "#f3d231", "#8a4e2b", "#66ead0", "#e9a0de", "#2f3f9e", "#b3bf6c")
"""Any two stay apart under each kind of colour blindness."""
_COLOURS = dict(zip(TISSUES, _PALETTE, strict=False)) | {NOVELTY: "#ab78ac", UNMEASURED: "#9aa5ab"}


def get_class_colours(classes: Sequence[str]) -> list[str]:
    """The usual classes keep their colours, and the others take those that are left."""
    unused_colours = cycle([colour for colour in _PALETTE if colour not in map(_COLOURS.get, classes)])
    return [_COLOURS.get(name) or next(unused_colours) for name in classes]


@dataclass(frozen=True, eq=False)
class TissueMap:
    """Each voxel's label, which counts `classes` from 1, and its probabilities. 0 means unmeasured."""

    classes: tuple[str, ...]
    voxels: Voxels
    labels: NDArray[np.uint8]
    probabilities: NDArray[np.float32]

    def to_label_image(self) -> Image:
        return self.voxels.to_image(self.labels)

    def to_probability_image(self, name: str) -> Image:
        return self.voxels.to_image(self.probabilities[:, self.classes.index(name)])


class Labeller(ConfigModel):
    """The base class of voxel classifiers."""

    format: Literal[1] = 1
    channels: tuple[str, ...] = pydantic.Field(min_length=1, max_length=MAX_CHANNELS)
    gives_probabilities: ClassVar[bool] = True

    @pydantic.field_validator("channels")
    @classmethod
    def _check_channels(cls, channels: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(channels)) < len(channels):
            raise ValueError("a channel is named twice.")
        return channels

    @property
    def classes(self) -> tuple[str, ...]:
        raise NotImplementedError

    def inputs(self, voxels: Voxels) -> NDArray:
        """The classifier's input values for one region's voxels."""
        return voxels.clip_values()

    def probabilities(self, inputs: NDArray) -> NDArray:
        """Rows × classes, for rows without NaN."""
        raise NotImplementedError

    def label(self, images: Mapping[str, Image], mask: Mask, smoothing: float = 0) -> Image:
        """A label map on the grid of the first channel, in which `classes` count from 1.

        It is 0 outside the mask, and where a channel has no value.
        """
        return self.classify(images, mask, smoothing).to_label_image()

    def classify(self, images: Mapping[str, Image], mask: Mask, smoothing: float = 0) -> TissueMap:
        """`smoothing` is the log-odds that each neighbour adds to its own class."""
        self.check_smoothing(smoothing)
        voxels = sample_mask_voxels(images, mask, self.channels)
        inputs = self.inputs(voxels)
        is_complete = find_complete_rows(inputs, voxels)
        complete_probabilities = self.probabilities(inputs[is_complete])
        probabilities = np.zeros((len(inputs), len(self.classes)), np.float32)
        probabilities[is_complete] = complete_probabilities
        labels = np.zeros(len(inputs), np.uint8)
        if smoothing:
            spacing = voxels.reference.grid.spacing
            labels[is_complete] = 1 + smooth_labels(
                complete_probabilities, voxels.indices[:, is_complete], spacing, smoothing
            )
        else:
            labels[is_complete] = 1 + complete_probabilities.argmax(axis=1)
        return TissueMap(self.classes, voxels, labels, probabilities)

    def check_smoothing(self, smoothing: float) -> None:
        if not 0 <= smoothing < np.inf:
            raise RadloomError(f"The smoothing must be 0 or more, not {smoothing}. Start with 1.")
        if smoothing and not self.gives_probabilities:
            raise RadloomError("Smoothing weighs probabilities, and thresholds give none. Leave it out.")

    def to_document(self) -> dict[str, Any]:
        """Plain JSON data, which `parse_labeller` reads back."""
        return self.model_dump(mode="json")
