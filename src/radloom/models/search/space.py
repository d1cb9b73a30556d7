"""The candidates of a search, and the rules for choosing among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radloom.core.errors import RadloomError
from radloom.models.search.grid import MAX_CANDIDATES, Rule, SearchGrid
from radloom.models.search.pipeline import Pipeline


@dataclass(frozen=True)
class FeatureSet:
    name: str
    columns: np.ndarray
    """Column indices in the table, ascending."""
    n_channels: int = 1


@dataclass(frozen=True)
class SearchSpace:
    """Every pipeline on every feature set. Candidates are numbered set by set."""

    sets: Sequence[FeatureSet]
    pipelines: Sequence[Pipeline]
    rule: Rule = "best"
    top: int = 1

    @classmethod
    def from_grid(cls, grid: SearchGrid, sets: Sequence[FeatureSet]) -> SearchSpace:
        if grid.size * len(sets) > MAX_CANDIDATES:
            raise RadloomError(
                f"{len(sets):,} feature sets × {grid.size:,} pipelines is over the limit of "
                f"{MAX_CANDIDATES:,} candidates. Try fewer of either."
            )
        return cls(
            sets,
            grid.list_pipelines(max(len(feature_set.columns) for feature_set in sets)),
            grid.choose,
            grid.top,
        )

    def __len__(self) -> int:
        return len(self.sets) * len(self.pipelines)

    def __getitem__(self, candidate: int) -> tuple[FeatureSet, Pipeline]:
        set_index, pipeline_index = divmod(int(candidate), len(self.pipelines))
        return self.sets[set_index], self.pipelines[pipeline_index]

    @cached_property
    def _complexity(self) -> np.ndarray:
        """A sort key for each candidate: by channel count, and then by feature count."""
        widths = np.array([[len(feature_set.columns)] for feature_set in self.sets])
        feature_counts = np.minimum([pipeline.keep or widths.max() for pipeline in self.pipelines], widths)
        return (
            np.array([[feature_set.n_channels] for feature_set in self.sets]) * (widths.max() + 1)
            + feature_counts
        ).ravel()

    def choose(
        self, metrics: np.ndarray, compute_standard_error: Callable[[int], float], within: int | None = None
    ) -> np.ndarray:
        """The candidates whose mean score is the model: of all, or of the feature set `within`.

        `compute_standard_error` gives the standard error of a candidate's metric. Ties go to the simplest.
        """
        first = 0 if within is None else within * len(self.pipelines)
        part = slice(first, None if within is None else first + len(self.pipelines))
        metrics = metrics[part]
        complexity = self._complexity[part]
        if self.rule == "one_se":
            best = int(metrics.argmax())
            contenders = np.flatnonzero(metrics >= metrics[best] - compute_standard_error(first + best))
            contenders = contenders[complexity[contenders] == complexity[contenders].min()]
            return first + contenders[[metrics[contenders].argmax()]]
        count = min(self.top if self.rule == "average" else 1, len(metrics))
        contenders = np.flatnonzero(
            metrics >= (np.partition(metrics, -count)[-count] if count > 1 else metrics.max())
        )
        return first + contenders[np.lexsort((complexity[contenders], -metrics[contenders]))[:count]]
