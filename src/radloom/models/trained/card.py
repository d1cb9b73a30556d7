"""The model card: everything in a trained model except its fitted steps."""

from typing import Any, Self

import pydantic

from radloom.io.yaml_files import ConfigModel
from radloom.models.base import Kind
from radloom.models.outcomes import (
    BinaryCalibrator,
    ContinuousCalibrator,
    MulticlassCalibrator,
    SurvivalCalibrator,
)


class ComBatInputs(ConfigModel):
    """The columns and sites that a model's ComBat uses."""

    site: str
    sites: tuple[str, ...]
    covariates: tuple[str, ...] = ()
    """The names of the numerically encoded columns."""


class ModelCard(ConfigModel):
    """A model's metadata and calibrator."""

    outcome: Kind = "binary"
    target: str
    positive: str | None = None
    """The positive class, or the value that marks an event."""
    negatives: tuple[str, ...] = ()
    """The target's other values in training. Empty in a model that did not record them."""
    outcome_moments: tuple[float, pydantic.NonNegativeFloat] | None = None
    """The mean and standard deviation of a continuous target in training."""
    time: str | None = None
    horizon: pydantic.PositiveFloat | None = None
    by_patient: bool
    """Whether a patient's rows are averaged into one score."""
    columns: tuple[str, ...] = pydantic.Field(min_length=1)
    """The table that the pipelines take their inputs from, in order."""
    decision: BinaryCalibrator | MulticlassCalibrator | ContinuousCalibrator | SurvivalCalibrator
    id_column: str | None = None
    clinical: tuple[str, ...] = ()
    categories: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The levels that training patients had, of each variable that became columns `variable=level`."""
    combat: ComBatInputs | None = None
    settings: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - pydantic copies defaults
    """Each channel's extraction settings; none if a table came without a record of them."""
    protocol: dict[str, Any] = {}  # noqa: RUF012
    """The study's keys that decide what else is measured, such as regions and fusion."""
    summary: dict[str, Any] = {}  # noqa: RUF012

    @pydantic.model_validator(mode="after")
    def _check_decision(self) -> Self:
        if self.decision.kind != self.outcome:
            raise ValueError(f"the decision is not that of a {self.outcome} outcome.")
        return self

    def get_variable(self, column: str) -> str:
        """The variable that a column codes, or else the column itself."""
        return max(
            (name for name in self.categories if column.startswith(f"{name}=")), key=len, default=column
        )

    @property
    def n_outputs(self) -> int:
        if isinstance(self.decision, MulticlassCalibrator):
            return len(self.decision.classes)
        return 2 if self.outcome == "binary" else 1
