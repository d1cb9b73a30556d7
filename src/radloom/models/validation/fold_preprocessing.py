"""The steps before the pipelines: stability filtering and ComBat. Neither receives the outcome."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pydantic

from radloom.io.yaml_files import ConfigModel, Names, Text
from radloom.models.combat import MIN_SITE_ROW_COUNT, ComBat
from radloom.models.search.fitting import WITHHELD
from radloom.models.stats.icc import Form, compute_icc


class ComBatConfig(ConfigModel):
    """The key `combat` of a study file."""

    covariates: Names = ()
    reference: Text | None = None
    shrink: bool = True


class StabilityRule(ConfigModel):
    min_icc: float = pydantic.Field(0.75, ge=-1, le=1)
    judge: Literal["icc", "low"] = "icc"
    """The criterion that must reach `min_icc`: the ICC, or the lower limit of its confidence interval."""
    form: Form | None = None


@dataclass(frozen=True)
class RowMetadata:
    """Data on a table's rows other than features and outcome. Arrays have one entry per row."""

    clinical: Sequence[str] = ()
    """The columns that were not measured on scans."""
    sites: np.ndarray | None = None
    combat: ComBatConfig | None = None
    covariates: np.ndarray | None = None
    stability: StabilityRule | None = None
    repeats: Sequence[pd.DataFrame] = field(default=(), repr=False)
    """Two or more measurements of the features, each indexed by patient."""
    test_ids: Sequence[str] = ()
    """The hold-out patients, if `ValidationConfig.test_ids` does not list them."""


@dataclass(frozen=True)
class FoldPreprocessor:
    """Preprocesses a table with these `columns` and `ids`. `order` maps its rows to those of `context`."""

    context: RowMetadata
    columns: pd.Index
    ids: np.ndarray
    order: np.ndarray

    @cached_property
    def measured(self) -> np.ndarray:
        return np.flatnonzero(~self.columns.isin(self.context.clinical))

    @cached_property
    def sites(self) -> np.ndarray | None:
        return None if self.context.sites is None else self.context.sites[self.order]

    @cached_property
    def _covariates(self) -> np.ndarray:
        covariates = self.context.covariates
        return np.empty((len(self.ids), 0)) if covariates is None else covariates[self.order]

    @cached_property
    def _repeats(self) -> np.ndarray:
        patients = np.unique(self.ids)
        names = self.columns[self.measured]
        return np.stack(
            [
                measurement.reindex(patients, columns=names).to_numpy(float)
                for measurement in self.context.repeats
            ],
            1,
        )

    def compute_stability(self, rows: np.ndarray) -> pd.DataFrame | None:
        """Each measured feature's ICC among the patients of these rows, and whether it is `stable`."""
        if (rule := self.context.stability) is None:
            return None
        repeats = self._repeats[np.isin(np.unique(self.ids), self.ids[rows])]
        reliability = asdict(compute_icc(repeats, rule.form or "agreement"))
        stable = reliability[rule.judge] >= rule.min_icc
        return pd.DataFrame({"feature": self.columns[self.measured]} | reliability | {"stable": stable})

    def fit_combat(self, values: np.ndarray, rows: np.ndarray) -> ComBat | None:
        """Fit ComBat to the measured columns of the training `rows`, if it is configured."""
        if (config := self.context.combat) is None or self.sites is None:
            return None
        # A fold may leave out the reference site itself.
        reference = (
            config.reference if (self.sites[rows] == config.reference).sum() >= MIN_SITE_ROW_COUNT else None
        )
        return ComBat.fit(
            values[np.ix_(rows, self.measured)],
            self.sites[rows],
            self._covariates[rows],
            reference=reference,
            shrink=config.shrink,
        )

    def __call__(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the whole table, preprocessed with steps that are fitted to `rows` only."""
        combat = self.fit_combat(values, rows)
        stability = self.compute_stability(rows)
        if combat is None and stability is None:
            return values
        values = values.copy()
        if combat is not None and self.sites is not None:
            values[:, self.measured] = combat.apply(values[:, self.measured], self.sites, self._covariates)
        if stability is not None:
            values[:, self.measured[~stability["stable"].to_numpy()]] = WITHHELD
        return values
