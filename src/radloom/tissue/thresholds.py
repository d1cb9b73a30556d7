"""The decision tree that defines the four tissue classes. It needs no training data."""

from typing import ClassVar, Literal, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

from radloom.imaging.parameter_maps import ADC, EF, FF, find_quantity
from radloom.tissue.base import CHANNELS, TISSUES, Labeller
from radloom.tissue.voxels import FATTY_PERCENT, Voxels


class ThresholdTree(Labeller):
    """A decision tree that classifies voxels as fat, high ADC, enhancing or non-enhancing, in that order.

    Parameters
    ----------
    fat : float
        The minimum fat fraction of fat, in percent.
    adc : float
        The minimum ADC of the high-ADC class, in 10⁻³ mm²/s.
    enhancing : float
        The minimum enhancing fraction of enhancing tissue, in percent.
    """

    kind: Literal["thresholds"] = "thresholds"
    channels: tuple[str, ...] = CHANNELS
    fat: float = pydantic.Field(FATTY_PERCENT, gt=FF.low, lt=FF.high)
    adc: float = pydantic.Field(1.8, gt=0.1, lt=ADC.high)
    enhancing: float = pydantic.Field(20, gt=EF.low, lt=EF.high)
    gives_probabilities: ClassVar[bool] = False

    @pydantic.model_validator(mode="after")
    def _check_maps(self) -> Self:
        if [find_quantity(channel) for channel in self.channels] != [EF, FF, ADC]:
            raise ValueError("the channels of the tree are EF, FF and ADC, in that order.")
        return self

    @property
    def classes(self) -> tuple[str, ...]:
        return TISSUES

    def inputs(self, voxels: Voxels) -> NDArray:
        """A channel may be NaN at a voxel whose branch of the tree does not test it."""
        values = voxels.clip_values()
        enhancing, fat, adc = values.T
        enhancing[np.isnan(enhancing) & ((fat >= self.fat) | (adc >= self.adc))] = 0
        adc[np.isnan(adc) & (fat >= self.fat)] = 0
        return values

    def probabilities(self, inputs: NDArray) -> NDArray:
        enhancing, fat, adc = inputs.T
        classes = np.select([fat >= self.fat, adc >= self.adc, enhancing >= self.enhancing], [3, 2, 0], 1)
        return np.eye(len(TISSUES))[classes]
