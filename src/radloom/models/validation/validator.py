"""Estimating how the whole search performs on unseen patients.

Every method reduces to *trials*: pipelines selected on some patients, and their scores for the others.
What differs between methods is in `strategies`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from radloom.models.outcomes import Outcome, Split
from radloom.models.search.fitting import FittedPipeline
from radloom.models.search.fold_tables import Adjust, FoldPlan, search_folds, skip_adjustment
from radloom.models.search.searcher import Choice, Searcher, SearchResult, compute_mean_score, fit_members
from radloom.models.search.space import SearchSpace
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.results import Trial, ValidationResult
from radloom.models.validation.strategies import create_strategy
from radloom.models.validation.within_site import permute_within_sites
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.mapping import map_required_items
from radloom.runtime.tasks import get_worker_count

Provider = Callable[[np.ndarray], np.ndarray]
"""Returns the whole table, with cohort-level image steps fitted to the given rows only."""

_MIN_SECONDS_FOR_WORKERS = 4
_MIN_SECONDS_FOR_CHECKPOINTS = 5


class _RefitTask(NamedTuple):
    space: SearchSpace
    values: np.ndarray
    outcome: Outcome
    split: Split
    ensembles: list[np.ndarray]
    """The candidates selected overall, and then those selected within each feature set."""


class _RefitResult(NamedTuple):
    scores: list[np.ndarray]
    """Each ensemble's raw scores for the test cases."""
    used_columns: list[np.ndarray]
    """For each member of the first ensemble."""


@dataclass(frozen=True)
class _Searches:
    """What is retained of the searches. Dictionaries are keyed by search index."""

    choices: dict[int, Choice]
    set_members: dict[int, list[np.ndarray]]
    """The candidates selected within each feature set."""
    bootstrap_trials: list[Trial]
    final_result: SearchResult


def _refit_and_score(task: _RefitTask) -> _RefitResult:
    train, test = task.split
    members = np.concatenate(task.ensembles).tolist()
    fitted = fit_members(task.space, members, task.values[train], task.outcome.take_rows(train))
    scores = [
        compute_mean_score(
            [fitted[member] for member in ensemble], task.values[test], task.outcome.take_rows(test)
        )
        for ensemble in task.ensembles
    ]
    return _RefitResult(scores, [fitted[member].used for member in task.ensembles[0]])


def _fit_final(task: _RefitTask) -> list[FittedPipeline]:
    train, _ = task.split
    fitted = fit_members(
        task.space, task.ensembles[0].tolist(), task.values[train], task.outcome.take_rows(train)
    )
    return list(fitted.values())


def validate_search(
    table: np.ndarray | Provider,
    outcome: Outcome,
    space: SearchSpace,
    config: ValidationConfig,
    *,
    test_rows: np.ndarray | None = None,
    sites: np.ndarray | None = None,
    adjust: Adjust = skip_adjustment,
    seed: int = 0,
    context: RunContext | None = None,
) -> ValidationResult:
    """Validate the search, and fit the final model. `test_rows` are an explicit hold-out.

    `adjust` is refitted in every fold, inner ones too. `sites` has one entry per row. The splits depend only
    on `outcome`, `sites`, `config` and `seed`, so results for different columns are paired.
    """
    provide = table if callable(table) else lambda rows: table
    config = config.with_defaults(len(space), outcome.kind)
    validator = _Validator(provide, adjust, outcome, sites, space, config, seed)
    return validator.run(test_rows, context or RunContext())


class _Validator:
    def __init__(
        self,
        provide: Provider,
        adjust: Adjust,
        outcome: Outcome,
        sites: np.ndarray | None,
        space: SearchSpace,
        config: ValidationConfig,
        seed: int,
    ) -> None:
        self.provide = provide
        self.adjust = adjust
        self.outcome = outcome
        self.sites = sites
        self.space = space
        self.config = config
        self.strategy = create_strategy(config)
        self.within = self.strategy.build_within_sites(outcome, sites)
        self.random = np.random.default_rng(seed)
        self.all_rows = np.arange(len(outcome.patients))
        self.searcher = Searcher(space, len(self.all_rows))
        self.compared_sets = range(len(space.sets) if len(space.sets) > 1 else 0)

    def run(self, test_rows: np.ndarray | None, context: RunContext) -> ValidationResult:
        strategy = self.strategy
        splits = strategy.make_outer_splits(self.outcome, self.sites, test_rows, self.random)
        plans = [self._plan_search(rows) for rows in strategy.list_search_rows(splits, self.all_rows)]
        final_index = len(splits) if strategy.has_separate_final_search else 0
        final_plan = plans[final_index]
        seeds = self.random.integers(2**63, size=len(plans))
        context = self._prepare_context(len(plans) + (self.config.permutations or 0), context)

        searches = self._run_searches(plans, final_index, seeds, context)
        choice = searches.choices[final_index]
        refits = self._refit_choices(splits, plans, final_index, searches, context)
        final, training_scores = self._fit_final_model(final_plan, choice, context)

        cases = self.outcome.to_case_level()
        outer_trials = [
            self._build_trial(test, searches.choices[index], refits[index].scores)
            for index, (_, test) in enumerate(splits)
        ]
        trials = outer_trials or searches.bootstrap_trials
        metrics = np.reshape(
            [strategy.compute_trial_metric(cases.take_rows(trial.cases), trial.raw) for trial in trials],
            (strategy.repeat_count, -1),
        )
        permuted, separations = self._run_permutations(final_plan, context)
        estimate, new_site = strategy.estimate_performance(
            cases, trials, float(metrics.mean()), training_scores, self.within
        )
        return ValidationResult(
            config=self.config,
            outcome=cases,
            estimate=estimate,
            new_site=new_site,
            trials=trials,
            within=self.within,
            metrics=metrics,
            set_trials=searches.bootstrap_trials or trials,
            rows=final_plan.rows,
            search=searches.final_result,
            choice=choice,
            final=final,
            training_scores=training_scores,
            selections=[refit.used_columns for refit in refits[len(splits) :] or refits],
            permuted=permuted,
            separations=separations,
        )

    def _plan_search(self, rows: np.ndarray) -> FoldPlan:
        splits = self.outcome.take_rows(rows).make_splits(self.config.inner_folds, self.random)
        if self.strategy.fits_provider_per_fold:
            tables = [self.provide(rows[train]) for train, _ in splits]
        else:
            tables = [self.provide(rows)] * len(splits)
        return FoldPlan(self.outcome, rows, splits, tables)

    def _prepare_context(self, search_count: int, context: RunContext) -> RunContext:
        """Report the expected duration, and turn off workers and checkpoints for a short run."""
        space = self.space
        seconds = self.searcher.seconds * self.config.inner_folds * search_count
        jobs = context.jobs or (get_worker_count(None) if seconds > _MIN_SECONDS_FOR_WORKERS else 1)
        sets_text = ""
        if len(space.sets) > 1:
            sets_text = f" on each of {len(space.sets):,} feature sets, {len(space):,} candidates"
        fold_count = search_count * self.config.inner_folds
        duration = _format_duration(seconds / min(jobs, get_worker_count(None)))
        context.send_message(
            f"Searching {len(space.pipelines):,} pipelines{sets_text}, in {fold_count:,} folds: "
            f"about {duration} on {jobs} {'cores' if jobs > 1 else 'core'}."
        )
        # The code of an external estimator may change between runs, which no checkpoint key would detect.
        has_external_step = any(
            step.is_external
            for pipeline in space.pipelines
            for step in (pipeline.normalise, pipeline.reduce, pipeline.select, pipeline.classify)
        )
        uses_checkpoints = seconds > _MIN_SECONDS_FOR_CHECKPOINTS and not has_external_step
        checkpoint_directory = context.checkpoint_directory if uses_checkpoints else None
        return replace(context, jobs=jobs, checkpoint_directory=checkpoint_directory)

    def _run_searches(
        self, plans: Sequence[FoldPlan], final_index: int, seeds: np.ndarray, context: RunContext
    ) -> _Searches:
        """Reduce each search as it finishes, so that only the final one's scores stay in memory."""
        choices: dict[int, Choice] = {}
        set_members: dict[int, list[np.ndarray]] = {}
        trials_by_search: dict[int, list[Trial]] = {}
        for index, result in search_folds(self.searcher, plans, self.adjust, context, Stage.SEARCH):
            choices[index] = result.choose()
            is_final = index == final_index
            if self.strategy.needs_bootstrap(
                is_final_search=is_final, compares_sets=bool(self.compared_sets)
            ):
                trials_by_search[index] = self._draw_bootstrap_trials(
                    result, np.random.default_rng(seeds[index])
                )
            if self.strategy.has_separate_final_search:
                set_members[index] = [result.select_members(set_index) for set_index in self.compared_sets]
            if is_final:
                final_result = result
        bootstrap_trials = [trial for index in sorted(trials_by_search) for trial in trials_by_search[index]]
        return _Searches(choices, set_members, bootstrap_trials, final_result)

    def _refit_choices(
        self,
        splits: Sequence[Split],
        plans: Sequence[FoldPlan],
        final_index: int,
        searches: _Searches,
        context: RunContext,
    ) -> list[_RefitResult]:
        """Return a result for each of `splits`, followed by any for the folds of the final search."""
        tasks = []
        for index, (train, test) in enumerate(splits):
            values = self.adjust(plans[index].tables[0], train)
            ensembles = [searches.choices[index].members, *searches.set_members.get(index, [])]
            tasks.append(_RefitTask(self.space, values, self.outcome, (train, test), ensembles))
        if not self.strategy.has_separate_final_search:
            # With a single search, selection frequencies come from refitting its choice on its own folds.
            run = plans[final_index].build_run(self.adjust)
            ensembles = [searches.choices[final_index].members]
            for (train, test), values in zip(run.splits, run.tables, strict=True):
                tasks.append(
                    _RefitTask(self.space, values, self.outcome, (run.rows[train], run.rows[test]), ensembles)
                )
        results = dict(map_required_items(_refit_and_score, tasks, context, Stage.SCORE))
        return [results[index] for index in range(len(tasks))]

    def _fit_final_model(
        self, plan: FoldPlan, choice: Choice, context: RunContext
    ) -> tuple[list[FittedPipeline], np.ndarray]:
        """Return the fitted pipelines, and their mean raw score for the training cases."""
        rows = plan.rows
        table = self.provide(rows) if self.strategy.fits_provider_per_fold else plan.tables[0]
        values = self.adjust(table, rows)
        task = _RefitTask(self.space, values, self.outcome, (rows, rows), [choice.members])
        ((_, final),) = map_required_items(_fit_final, [task], context, Stage.FIT)
        return final, compute_mean_score(final, values[rows], self.outcome.take_rows(rows))

    def _draw_bootstrap_trials(self, search_result: SearchResult, random: np.random.Generator) -> list[Trial]:
        """Bias correction: select on a sample of the out-of-fold scores, and evaluate out of bag."""
        splits = [search_result.outcome.draw_bootstrap_split(random) for _ in range(self.config.draws or 0)]
        samples = search_result.iter_bootstrap_results([in_bag for in_bag, _ in splits])
        trials = []
        for (_, out_of_bag), sample in zip(splits, samples, strict=True):
            choice = sample.choose()
            test_cases = search_result.outcome.take_rows(out_of_bag)
            set_scores = [
                sample.compute_mean_scores(sample.select_members(set_index))[out_of_bag]
                for set_index in self.compared_sets
            ]
            trials.append(
                Trial(
                    cases=out_of_bag,
                    raw=sample.compute_mean_scores(choice.members)[out_of_bag],
                    decision=choice.decision,
                    members=choice.members,
                    set_metrics=np.array([test_cases.compute_metric(raw) for raw in set_scores]),
                    set_scores=set_scores,
                    training_sd=choice.score_sd,
                )
            )
        return trials

    def _build_trial(self, test_rows: np.ndarray, choice: Choice, scores: Sequence[np.ndarray]) -> Trial:
        test_cases = self.outcome.take_rows(test_rows).to_case_level()
        set_scores = scores[1:]
        return Trial(
            cases=self.outcome.get_cases(test_rows),
            raw=scores[0],
            decision=choice.decision,
            members=choice.members,
            set_metrics=np.array([self.strategy.compute_trial_metric(test_cases, raw) for raw in set_scores]),
            set_scores=set_scores,
            weight=test_cases.site_weight if self.within else 1,
            training_sd=choice.score_sd,
        )

    def _run_permutations(self, final_plan: FoldPlan, context: RunContext) -> np.ndarray:
        """Repeat the final search on permuted outcomes. Return its sorted best metrics, and separations."""
        if not self.config.permutations:
            return np.zeros((2, 0))
        rows = final_plan.rows
        values = self.provide(rows)
        plans = []
        for _ in range(self.config.permutations):
            permuted = self._draw_permutation(rows)
            table_outcome = self.outcome.take_rows(self.all_rows)
            table_outcome.y[rows] = permuted.y
            splits = permuted.make_splits(self.config.inner_folds, self.random)
            plans.append(FoldPlan(table_outcome, rows, splits, [values] * len(splits)))
        statistics = []
        for _, result in search_folds(self.searcher, plans, self.adjust, context, Stage.PERMUTE):
            scores = result.compute_mean_scores(result.select_members())
            statistics.append((result.metrics.max(), result.outcome.compute_separation(scores)))
        return np.sort(np.transpose(statistics))

    def _draw_permutation(self, rows: np.ndarray) -> Outcome:
        outcome = self.outcome.take_rows(rows)
        while True:
            if self.sites is None:
                permuted = outcome.permute(self.random)
            else:
                permuted = permute_within_sites(outcome, self.sites[rows], self.random)
            # Where patients differ in row count, truncation can leave too few of a class to cross-validate.
            if min(permuted.counts) >= min(*outcome.counts, 2):
                return permuted


def _format_duration(seconds: float) -> str:
    for unit_seconds, unit in ((3600, "hours"), (60, "minutes")):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
