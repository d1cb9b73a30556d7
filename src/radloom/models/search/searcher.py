"""Trying every candidate on the same folds, choosing, and fitting the choice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from radloom.models.outcomes import Outcome, Split
from radloom.models.search.fitting import FittedPipeline, PipelineBatch, fit_pipelines
from radloom.models.search.pipeline import NONE, Step, get_canonical_normaliser
from radloom.models.search.space import SearchSpace
from radloom.runtime.checkpoints import compute_checkpoint_key, map_with_checkpoints
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage

_TARGET_TASK_SECONDS = 10
"""Feature sets share a task, and so its cached fits, until its estimated duration exceeds this."""
_CALL_SECONDS = 6e-5


@dataclass(frozen=True)
class CrossValidationRun:
    """One cross-validation of some of the table's rows."""

    outcome: Outcome
    """Of the whole table."""
    rows: np.ndarray
    splits: Sequence[Split]
    """Positions within `rows`."""
    tables: Sequence[np.ndarray]
    """The whole table, for each split."""


@dataclass(frozen=True)
class Choice:
    members: np.ndarray
    """The candidates whose scores are averaged."""
    scores: np.ndarray
    """Their mean out-of-fold score for each case of the search."""
    decision: Any
    """The `Calibrator` of the outcome's kind."""

    @property
    def score_sd(self) -> float:
        return float(self.scores.std()) or 1.0


class SearchResult:
    """A search's out-of-fold scores, candidates × cases, and what can be chosen from them."""

    def __init__(
        self, space: SearchSpace, outcome: Outcome, scores: np.ndarray, metrics: np.ndarray | None = None
    ) -> None:
        self.space = space
        self.outcome = outcome
        self.scores = scores
        unit_counts = np.ones((1, scores.shape[1]), dtype=int)
        self.metrics = (
            next(outcome.iter_bootstrap_metrics(scores, unit_counts)) if metrics is None else metrics
        )
        self.cases = np.arange(scores.shape[1])

    def iter_bootstrap_results(self, draws: Sequence[np.ndarray]) -> Iterator[SearchResult]:
        """The search as it would look on each sample of its cases."""
        counts = np.array([np.bincount(cases, minlength=len(self.cases)) for cases in draws])
        for cases, metrics in zip(
            draws, self.outcome.iter_bootstrap_metrics(self.scores, counts), strict=True
        ):
            # Each copy of a drawn patient is a patient of its own. `cases` is sorted.
            copy_indices = np.arange(len(cases)) - cases.searchsorted(cases)
            outcome = self.outcome.take_rows(cases)
            outcome = replace(outcome, patients=outcome.patients * len(cases) + copy_indices)
            sample = SearchResult(self.space, outcome, self.scores, metrics)
            sample.cases = cases
            yield sample

    def select_members(self, within: int | None = None) -> np.ndarray:
        return self.space.choose(self.metrics, self._compute_standard_error, within)

    def _compute_standard_error(self, candidate: int) -> float:
        return self.outcome.compute_variance(self.scores[candidate][self.cases]) ** 0.5

    def compute_mean_scores(self, members: np.ndarray) -> np.ndarray:
        """For every case, drawn or not."""
        return self.scores[members].mean(axis=0, dtype=float)

    def choose(self) -> Choice:
        scores = self.compute_mean_scores(members := self.select_members())[self.cases]
        return Choice(members, scores, self.outcome.fit_calibrator(scores))


class _SearchTask(NamedTuple):
    batch: PipelineBatch
    values: np.ndarray
    sets: list[np.ndarray]
    outcome: Outcome
    train: np.ndarray
    test: np.ndarray


def _score_task(task: _SearchTask) -> np.ndarray:
    return task.batch.compute_scores(task.values, task.sets, task.outcome, task.train, task.test)


class Searcher:
    """Runs the searches of one space, in tasks that do not depend on the number of workers."""

    def __init__(self, space: SearchSpace, row_count: int) -> None:
        self.space = space
        by_balance: dict[Step, list[int]] = {}
        for position, pipeline in enumerate(space.pipelines):
            by_balance.setdefault(pipeline.balance, []).append(position)
        self.seconds = 0.0
        """A rough forecast of the CPU time of one split."""
        self._task_templates: list[tuple[PipelineBatch, list[int], list[int]]] = []
        for positions in by_balance.values():
            batch = PipelineBatch([space.pipelines[position] for position in positions])
            task_seconds = np.inf
            estimate_seconds = cache(lambda width, batch=batch: _estimate_seconds(batch, row_count, width))
            for set_index, feature_set in enumerate(space.sets):
                if task_seconds > _TARGET_TASK_SECONDS:
                    self._task_templates.append((batch, positions, []))
                    task_seconds = 0
                self._task_templates[-1][2].append(set_index)
                task_seconds += estimate_seconds(len(feature_set.columns))
                self.seconds += estimate_seconds(len(feature_set.columns))

    def search(
        self, runs: Sequence[CrossValidationRun], context: RunContext, stage: Stage
    ) -> Iterator[tuple[int, SearchResult]]:
        """Yield each run's index and result as it finishes. Only unfinished runs take memory."""
        space = self.space
        tasks = []
        destinations = []
        for run_index, run in enumerate(runs):
            for (train, test), values in zip(run.splits, run.tables, strict=True):
                for batch, positions, set_indices in self._task_templates:
                    sets = [space.sets[set_index].columns for set_index in set_indices]
                    tasks.append(
                        _SearchTask(batch, values, sets, run.outcome, run.rows[train], run.rows[test])
                    )
                    destinations.append((run_index, np.ix_(np.array(set_indices), np.array(positions), test)))
        pending_counts = Counter(run_index for run_index, _ in destinations)
        partial_scores = {}
        keys = _compute_task_keys(tasks) if context.checkpoint_directory else []
        for position, scores in map_with_checkpoints(_score_task, tasks, keys, context, stage):
            run_index, destination = destinations[position]
            run = runs[run_index]
            if run_index not in partial_scores:
                partial_scores[run_index] = np.empty(
                    (len(space.sets), len(space.pipelines), len(run.rows), *scores.shape[3:]), np.float32
                )
            partial_scores[run_index][destination] = scores
            pending_counts[run_index] -= 1
            if not pending_counts[run_index]:
                outcome = run.outcome.take_rows(run.rows)
                pooled = outcome.pool_rows(
                    partial_scores.pop(run_index).reshape(len(space), -1, *scores.shape[3:]), axis=1
                )
                yield run_index, SearchResult(space, outcome.to_case_level(), pooled)


def _compute_task_keys(tasks: Sequence[_SearchTask]) -> list[str]:
    # Tasks share their table and batch, which are hashed once.
    tables = {id(task.values): task.values for task in tasks}
    batches = {id(task.batch): task.batch for task in tasks}
    hashes = {key: compute_checkpoint_key(table.shape, table) for key, table in tables.items()}
    hashes |= {
        key: compute_checkpoint_key(batch.balance, batch.heads, batch.slots) for key, batch in batches.items()
    }
    return [
        compute_checkpoint_key(
            hashes[id(batch)], hashes[id(values)], *sets, *vars(outcome).values(), train, test
        )
        for batch, values, sets, outcome, train, test in tasks
    ]


def _estimate_seconds(batch: PipelineBatch, row_count: int, column_count: int) -> float:
    """Estimate one split's CPU time from each step's `cost`, ignoring the machine and cache hits."""
    fits: dict[object, tuple[Step, float]] = {None: (Step("fill"), 4 * column_count)}
    for head, leaves in batch.heads.items():
        width = column_count
        steps = head[:3]
        for depth, step in enumerate(steps):
            if step != NONE:
                fits[get_canonical_normaliser(*steps[: depth + 1]), *steps[1 : depth + 1]] = step, width
                width = min(width, row_count) if step.kind == "pca" else width
        width = min(width, head[3] or width)
        # A classifier's cost is sublinear in the width: forests try √(column count) columns per node.
        fits |= {slot: (step, min(width, 4 * width**0.5)) for step, slot in leaves}
    return sum(_CALL_SECONDS + 1e-9 * step.type.cost * row_count * width for step, width in fits.values())


def fit_members(
    space: SearchSpace, members: Sequence[int], values: np.ndarray, outcome: Outcome
) -> dict[int, FittedPipeline]:
    """Fit candidates to every row of `values`."""
    by_set: dict[int, list[int]] = {}
    for member in dict.fromkeys(map(int, members)):
        by_set.setdefault(member // len(space.pipelines), []).append(member)
    fitted: dict[int, FittedPipeline] = {}
    for set_index, group in by_set.items():
        pipelines = [space[member][1] for member in group]
        fitted |= zip(
            group,
            fit_pipelines(values, space.sets[set_index].columns, outcome.training_targets, pipelines),
            strict=True,
        )
    return fitted


def compute_mean_score(members: Sequence[FittedPipeline], values: np.ndarray, outcome: Outcome) -> np.ndarray:
    """The raw score of each case of `outcome`, whose rows are `values`."""
    return outcome.pool_rows(
        np.mean([outcome.extract_scores(member.apply(values)) for member in members], axis=0)
    )
