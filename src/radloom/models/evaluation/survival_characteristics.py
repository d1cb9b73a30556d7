"""The rows of a table of patient characteristics that describe censored times."""

import numpy as np

from radloom.models.outcomes import SurvivalOutcome
from radloom.models.stats.group_comparison import format_quantile
from radloom.models.stats.survival import KaplanMeier, compute_log_rank_p

LEVELS = ("time to event (Kaplan–Meier)", "follow-up (reverse Kaplan–Meier)")


def describe_times(outcome: SurvivalOutcome) -> list[str]:
    """For each of `LEVELS`, the median and quartiles. A plain median would count censorings as events."""
    return [
        _format_quartiles(KaplanMeier.from_events(events, outcome.times))
        for events in (outcome.events, ~outcome.events)
    ]


def compare_times(outcome: SurvivalOutcome, group: np.ndarray) -> float:
    """The two-sided log-rank p-value of the rows in `group` against the others."""
    one_sided = compute_log_rank_p(outcome.events, outcome.times, group, outcome.patients)
    return 2 * min(one_sided, 1 - one_sided)


def _format_quartiles(curve: KaplanMeier) -> str:
    times = [curve.compute_quantile(probability) for probability in (0.5, 0.25, 0.75)]
    texts = ["not reached" if np.isnan(time) else format_quantile(time) for time in times]
    return "{} ({} to {})".format(*texts)
