"""Fitting many pipelines to one set of training rows, computing each distinct step only once."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from radloom.models.base import Selector, TrainingTargets
from radloom.models.classifiers.linear import Linear
from radloom.models.learners.linear import WeightedSum
from radloom.models.outcomes import Outcome
from radloom.models.preparing import MAX_MAGNITUDE, Fill
from radloom.models.search.pipeline import NONE, Pipeline, Step, get_canonical_normaliser

Head = tuple[Step, Step, Step, int | None]
"""What comes between balancing and classifying: normalise, reduce, select and keep."""

WITHHELD = -np.inf
"""A column that has this in every training row is not offered to the pipelines."""


def _drop_withheld(columns: np.ndarray, withheld: np.ndarray) -> np.ndarray:
    # A learner needs a column even when none is left; it then predicts the same for all.
    return columns[:1] if withheld[columns].all() else columns[~withheld[columns]]


@dataclass(frozen=True)
class FittedPipeline:
    """One fitted pipeline."""

    columns: np.ndarray
    """The positions of its inputs in the table."""
    steps: tuple[tuple[str, Any], ...]
    """The kind and the estimator of each transformer, and then of the classifier."""
    balancer: tuple[str, Any] | None = None

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Rows × classes, or one column for a number or a risk."""
        values = values.take(self.columns, axis=1)
        for _, step in self.steps:
            values = step.apply_unchecked(values)
        return self.balancer[1].restore_prevalence(values) if self.balancer else values

    @property
    def used(self) -> np.ndarray:
        """The positions of the table's columns that the result depends on."""
        columns = self.columns
        for _, step in self.steps[:-1]:
            if isinstance(step, Selector):
                columns = columns[np.sort(step.ranking_)]
            elif hasattr(step, "estimator_") and hasattr(step.estimator_, "get_support"):
                columns = columns[step.estimator_.get_support()]
            elif not hasattr(step, "get_feature_names_out"):
                return columns
        last = self.steps[-1][1]
        if (
            isinstance(last, Linear | WeightedSum)
            and last.coef_.shape[-1] == len(columns)
            and last.coef_.any()
        ):
            return columns[np.atleast_2d(last.coef_).any(axis=0)]
        return columns


class StepCache:
    """A cache of the fitted steps and their outputs, for one feature set and one balancer.

    Each table here holds the training rows and then the test rows, to which no step is fitted.
    """

    def __init__(self, train: np.ndarray, test: np.ndarray, targets: TrainingTargets, balance: Step) -> None:
        self.balancer = None if balance == NONE else balance.build()
        if self.balancer:
            train, targets = self.balancer.balance_rows(train, targets)
        self.targets = targets
        self.size = len(train)
        self._tables: dict[tuple[Step, ...], np.ndarray] = {(): np.concatenate([train, test])}
        self._fitted: dict[tuple[Step, ...], Any] = {}

    def get_fitted_step(self, *steps: Step, max_keep: int | None = None) -> Any:
        """The last of `steps`, fitted to the output of the others."""
        if len(steps) > 1:
            steps = (get_canonical_normaliser(*steps), *steps[1:])
        if steps not in self._fitted:
            is_ranker = len(steps) == 3 and not steps[-1].is_external
            self._fitted[steps] = steps[-1].build(keep=max_keep) if is_ranker else steps[-1].build()
            self._fitted[steps].fit_unchecked(self.get_table(*steps[:-1])[: self.size], self.targets)
        return self._fitted[steps]

    def get_table(self, *steps: Step) -> np.ndarray:
        if steps not in self._tables:
            source = self.get_table(*steps[:-1])
            self._tables[steps] = (
                source if steps[-1] == NONE else self.get_fitted_step(*steps).apply_unchecked(source)
            )
        return self._tables[steps]

    def get_classifier_input(self, head: Head, max_keep: int | None) -> np.ndarray:
        """Return the classifier's input. One ranking of `max_keep` columns serves every smaller count."""
        normalise, reduce, select, keep = head
        if select == NONE or select.is_external:
            return self.get_table(normalise, reduce, select)
        ranking = self.get_fitted_step(normalise, reduce, select, max_keep=max_keep).ranking_
        return self.get_table(normalise, reduce).take(np.sort(ranking[:keep]), axis=1)


def _compute_max_keep(pipelines: Iterable[Pipeline]) -> dict[Step, int | None]:
    keeps: dict[Step, set[int | None]] = {}
    for pipeline in pipelines:
        keeps.setdefault(pipeline.select, set()).add(pipeline.keep)
    return {select: None if None in counts else max(filter(None, counts)) for select, counts in keeps.items()}


class PipelineBatch:
    """Pipelines with the same balancer, grouped so that equivalent steps are fitted only once."""

    def __init__(self, pipelines: Sequence[Pipeline]) -> None:
        self.balance = pipelines[0].balance
        self.max_keep = _compute_max_keep(pipelines)
        slots: dict[Pipeline, int] = {}
        self.slots = np.array(
            [slots.setdefault(pipeline.to_canonical(), len(slots)) for pipeline in pipelines]
        )
        """For each pipeline, the index of its canonical form among the distinct ones."""
        self.heads: dict[Head, list[tuple[Step, int]]] = {}
        for pipeline, slot in slots.items():
            self.heads.setdefault(pipeline[1:5], []).append((pipeline.classify, slot))

    def compute_scores(
        self,
        values: np.ndarray,
        sets: Sequence[np.ndarray],
        outcome: Outcome,
        train: np.ndarray,
        test: np.ndarray,
    ) -> np.ndarray:
        """Feature sets × pipelines × test rows, and then classes if there are over two."""
        targets = outcome.take_rows(train).training_targets
        get_classifier = cache(Step.build)
        # Other selectors and feature sets often arrive at the very same columns.
        outputs_by_input: dict[bytes, dict[Step, np.ndarray]] = {}
        scores = []
        is_complete = np.abs(values).max(axis=0) < MAX_MAGNITUDE
        withheld = (values[train] == WITHHELD).all(axis=0)
        for columns in (_drop_withheld(set_columns, withheld) for set_columns in sets):
            train_values = values[train].take(columns, axis=1)
            test_values = values[test].take(columns, axis=1)
            if not is_complete[columns].all():
                fill = Fill()
                fill.fit_unchecked(train_values, targets)
                train_values = fill.apply_unchecked(train_values)
                test_values = fill.apply_unchecked(test_values)
            step_cache = StepCache(train_values, test_values, targets, self.balance)
            outputs: list[Any] = [None] * (self.slots.max() + 1)
            for head, leaves in self.heads.items():
                table = step_cache.get_classifier_input(head, self.max_keep[head[2]])
                results = outputs_by_input.setdefault(hashlib.sha256(table.data).digest(), {})
                for step, slot in leaves:
                    if step not in results:
                        get_classifier(step).fit_unchecked(table[: step_cache.size], step_cache.targets)
                        results[step] = get_classifier(step).apply_unchecked(table[step_cache.size :])
                    outputs[slot] = results[step]
            stacked = (
                step_cache.balancer.restore_prevalence(np.array(outputs))
                if step_cache.balancer
                else np.array(outputs)
            )
            scores.append(outcome.extract_scores(stacked).astype(np.float32)[self.slots])
        return np.array(scores)


def fit_pipelines(
    values: np.ndarray, columns: np.ndarray, targets: TrainingTargets, pipelines: Sequence[Pipeline]
) -> list[FittedPipeline]:
    """Fit pipelines to every row of `values`, on one feature set."""
    fill = Fill()
    max_keep = _compute_max_keep(pipelines)
    columns = _drop_withheld(columns, (values == WITHHELD).all(axis=0))
    fill.fit_unchecked(values.take(columns, axis=1), targets)
    imputed = fill.apply_unchecked(values.take(columns, axis=1))
    get_step_cache = cache(lambda balance: StepCache(imputed, imputed[:0], targets, balance))
    results = []
    for pipeline in map(Pipeline.to_canonical, pipelines):
        step_cache = get_step_cache(pipeline.balance)
        path = pipeline[1:4]
        classifier = pipeline.classify.build()
        classifier.fit_unchecked(
            step_cache.get_classifier_input(pipeline[1:5], max_keep[pipeline.select]), step_cache.targets
        )
        steps = [
            (step.kind, step_cache.get_fitted_step(*path[: depth + 1]))
            for depth, step in enumerate(path)
            if step != NONE
        ]
        if pipeline.keep:
            selector = pipeline.select.build(keep=pipeline.keep)
            selector.ranking_ = steps[-1][1].ranking_[: pipeline.keep]
            steps[-1] = (pipeline.select.kind, selector)
        all_steps = (("fill", fill), *steps, (pipeline.classify.kind, classifier))
        results.append(
            FittedPipeline(
                columns, all_steps, step_cache.balancer and (pipeline.balance.kind, step_cache.balancer)
            )
        )
    return results
