"""Preprocessing each fold's table lazily, to bound memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from radloom.models.outcomes import Outcome, Split
from radloom.models.search.searcher import CrossValidationRun, Searcher, SearchResult
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage

Adjust = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes a table and training rows, and returns the whole table after steps fitted to those rows only."""

_MAX_BATCH_BYTES = 300_000_000


def skip_adjustment(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return values


@dataclass(frozen=True)
class FoldPlan:
    """A `CrossValidationRun` whose tables have yet to be adjusted, each to its own training rows."""

    outcome: Outcome
    rows: np.ndarray
    splits: Sequence[Split]
    tables: Sequence[np.ndarray]

    def build_run(self, adjust: Adjust) -> CrossValidationRun:
        pairs = zip(self.tables, self.splits, strict=True)
        tables = [adjust(table, self.rows[train]) for table, (train, _) in pairs]
        return CrossValidationRun(self.outcome, self.rows, self.splits, tables)


def search_folds(
    searcher: Searcher, plans: Sequence[FoldPlan], adjust: Adjust, context: RunContext, stage: Stage
) -> Iterator[tuple[int, SearchResult]]:
    """Run `Searcher.search` in batches, so that the adjusted tables stay near `_MAX_BATCH_BYTES`."""
    first_index = 0
    batch_bytes = 0
    runs = []
    for plan_index, plan in enumerate(plans):
        runs.append(plan.build_run(adjust))
        pairs = zip(runs[-1].tables, plan.tables, strict=True)
        batch_bytes += sum(adjusted.nbytes for adjusted, original in pairs if adjusted is not original)
        if batch_bytes > _MAX_BATCH_BYTES or plan_index == len(plans) - 1:
            for run_index, result in searcher.search(runs, context, stage):
                yield first_index + run_index, result
            first_index = plan_index + 1
            batch_bytes = 0
            runs = []
