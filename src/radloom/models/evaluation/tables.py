"""The tables that describe a validated search."""

import numpy as np
import pandas as pd

from radloom.models.outcomes import FoldPredictions, Outcome
from radloom.models.outcomes.base import average_over_trials
from radloom.models.search.pipeline import Pipeline
from radloom.models.search.space import SearchSpace
from radloom.models.stats.metrics import adjust_holm, compute_rank_correlations
from radloom.models.validation.results import HeldOutResult, ValidationResult

_LARGEST_ERROR_COUNT = 8


def build_metrics_table(result: HeldOutResult) -> pd.DataFrame:
    outcome = result.outcome
    trials = result.trials
    size = len(trials) // (result.config.repeats or 1)
    repeats = [outcome.compute_metrics(trials[start : start + size]) for start in range(0, len(trials), size)]
    table = pd.DataFrame(repeats)
    if result.within:
        table[outcome.metric] = result.estimate.value
    return pd.DataFrame({"value": table.mean(), "sd": table.std()})


def build_leaderboard(space: SearchSpace, result: ValidationResult) -> pd.DataFrame:
    """Every candidate, best first."""
    order = np.argsort(-result.search.metrics, kind="stable")
    set_indices, pipeline_indices = np.divmod(order, len(space.pipelines))
    board = {
        "rank": np.arange(len(order)) + 1,
        "feature_set": pd.Categorical([feature_set.name for feature_set in space.sets])[set_indices],
    }
    for stage, options in zip(Pipeline._fields, zip(*space.pipelines, strict=True), strict=True):
        names = {option: str(option or "all") for option in set(options)}
        board[stage] = pd.Categorical([names[option] for option in options])[pipeline_indices]
    wins = np.bincount(np.concatenate([trial.members for trial in result.trials]), minlength=len(order))
    board[f"search_{result.outcome.metric}"] = result.search.metrics[order].astype(float).round(6)
    board["share_chosen"] = wins[order] / len(result.trials)
    board["in_model"] = np.isin(order, result.choice.members)
    return pd.DataFrame(board)


def build_comparison_table(space: SearchSpace, result: ValidationResult) -> pd.DataFrame:
    """The paired test of each two feature sets."""
    rows = []
    for (first, second), difference in result.compare_feature_sets().items():
        rows.append(
            (
                space.sets[first].name,
                space.sets[second].name,
                difference.value,
                difference.low,
                difference.high,
                difference.p,
            )
        )
    table = pd.DataFrame(rows, columns=["first", "second", "difference", "low", "high", "p"])
    return table.assign(p_holm=adjust_holm(table["p"].to_numpy(dtype=float)))


def _compute_search_metrics(result: ValidationResult, members: np.ndarray) -> dict[str, float]:
    """Metrics of out-of-fold scores in the final search, at their own best threshold."""
    search_result = result.search
    scores = search_result.compute_mean_scores(members)
    return search_result.outcome.compute_metrics(
        [FoldPredictions(search_result.cases, scores, search_result.outcome.fit_calibrator(scores))]
    )


def build_feature_set_table(
    space: SearchSpace, result: ValidationResult, compared: pd.DataFrame
) -> pd.DataFrame:
    """What the search chooses within each set, its held-out metric, and its test against the first row."""
    trials = result.set_trials
    held_out = average_over_trials(trials, lambda trial: trial.set_metrics)
    winners = np.concatenate([trial.members for trial in trials]) // len(space.pipelines)
    rows = []
    for set_index, feature_set in enumerate(space.sets):
        members = result.search.select_members(set_index)
        rows.append(
            {
                "feature_set": feature_set.name,
                "n_channels": feature_set.n_channels,
                "n_features": len(feature_set.columns),
                "estimate": held_out[set_index] if len(held_out) else result.estimate.value,
                "share_chosen": (winners == set_index).mean(),
                "pipeline": "; ".join(str(space[member][1]) for member in members),
            }
            | {f"search_{name}": value for name, value in _compute_search_metrics(result, members).items()}
        )
    table = pd.DataFrame(rows).sort_values("estimate", ascending=False, kind="stable", ignore_index=True)
    reversed_pairs = compared.rename(columns={"first": "second", "second": "first"})
    tests = pd.concat([compared, reversed_pairs]).set_index("second")
    return table.join(tests.loc[tests["first"] == table["feature_set"][0], ["p", "p_holm"]], on="feature_set")


def build_feature_count_table(space: SearchSpace, result: ValidationResult) -> pd.DataFrame:
    """The final search's metrics for each feature count, along the first chosen pipeline that has one."""
    counted = [member for member in result.choice.members if space[member][1].keep]
    if not counted:
        return pd.DataFrame()
    selected = space[counted[0]][1]
    first = counted[0] - counted[0] % len(space.pipelines)
    rows = [
        {"keep": pipeline.keep, "chosen": first + position in counted}
        | _compute_search_metrics(result, np.array([first + position]))
        for position, pipeline in enumerate(space.pipelines)
        if pipeline.keep and pipeline._replace(keep=selected.keep) == selected
    ]
    return pd.DataFrame(rows).sort_values("keep", ignore_index=True)


def build_heat_map_table(board: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Selectors × classifiers: the median search metric. A maximum would reward the largest group."""
    return board.groupby(["select", "classify"], observed=True)[f"search_{metric}"].median().unstack()


def build_selection_table(
    features: pd.DataFrame, outcome: Outcome, volume: np.ndarray, result: ValidationResult
) -> pd.DataFrame:
    """Each feature that the model or a fold used, those that were used most often first."""
    column_count = features.shape[1]
    frequencies = np.mean(
        [np.bincount(np.concatenate(used), minlength=column_count) / len(used) for used in result.selections],
        axis=0,
    )
    in_model = np.isin(np.arange(column_count), np.concatenate([member.used for member in result.final]))
    listed = np.flatnonzero(in_model | (frequencies > 0))
    values = features.to_numpy(dtype=float)[np.ix_(result.rows, listed)]
    table = pd.DataFrame({"feature": features.columns[listed], "in_model": in_model[listed]})
    table["share_chosen"] = frequencies[listed].round(6)
    outcome = outcome.take_rows(result.rows)
    trends = outcome.training_targets.members if outcome.trend is None else outcome.trend[None]
    # Among several classes, the one that a feature follows most closely.
    correlations = np.array([compute_rank_correlations(values, trend.astype(float)) for trend in trends])
    table["outcome_correlation"] = correlations[
        np.nan_to_num(np.abs(correlations)).argmax(axis=0), np.arange(len(listed))
    ]
    table["volume_correlation"] = compute_rank_correlations(values, volume[result.rows].astype(float))
    keys = ["share_chosen", "outcome_correlation"]
    return table.sort_values(keys, key=abs, ascending=False, kind="stable", ignore_index=True)


def build_prediction_table(ids: np.ndarray, result: HeldOutResult) -> pd.DataFrame:
    """Each case's mean predictions over the trials that held it out."""
    outcome = result.outcome
    cases = np.concatenate([trial.cases for trial in result.trials])
    parts = [outcome.get_predicted_columns(trial.decision, trial.raw) for trial in result.trials]
    grouped = pd.DataFrame(
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    ).groupby(cases)
    table = grouped.mean().reset_index(drop=True)
    table.insert(1, "score_sd", grouped["score"].std(ddof=0).to_numpy())
    test_cases = np.unique(cases)
    return pd.DataFrame(
        {"patient_id": ids[test_cases]} | outcome.take_rows(test_cases).get_observed_columns()
    ).join(table)


def find_largest_errors(predicted: pd.DataFrame, kind: str, horizon: float | None) -> pd.DataFrame:
    """The rows of `predictions` with the largest `error`: the probability given to what did not happen.

    For a continuous outcome it is the absolute error. Patients censored before `horizon` are excluded.
    """
    truth = predicted["outcome"]
    if kind == "multiclass":
        errors = 1 - sum(predicted[f"probability_{name}"] * (truth == name) for name in truth.unique())
    elif kind == "survival":
        is_event_free = predicted["time"] > horizon
        errors = (
            (is_event_free - predicted[f"survival_{horizon:.12g}"]).abs().where(is_event_free | (truth == 1))
        )
    else:
        errors = (truth - predicted["score"]).abs()
    evaluable = predicted.assign(error=errors).dropna(subset="error")
    return evaluable.nlargest(_LARGEST_ERROR_COUNT, "error").reset_index(drop=True)
