"""Synthetic survival cohorts, with targets in scikit-survival's structured form."""

import numpy as np
from statsmodels.duration.hazard_regression import PHReg
from synthetic_tables import make_synthetic_outcome

from radloom.models.outcomes import SurvivalOutcome


def make_survival_cohort(seed, n_rows=100, n_columns=6, effect=1.0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(n_rows, n_columns))
    columns = make_synthetic_outcome("survival", effect * (values[:, 0] - values[:, 1] / 2), random)
    y = np.array(
        list(zip(columns["outcome"], columns["days"], strict=True)), [("event", bool), ("time", float)]
    )
    return values * random.uniform(0.5, 2, n_columns) + 3, y


def make_survival_outcome(y):
    return SurvivalOutcome.from_labels(np.column_stack([y["event"], y["time"]]), np.arange(len(y)))


def compute_null_score_tests(values, y):
    models = [PHReg(y["time"], column[:, None], y["event"]) for column in values.T]
    return np.transpose(
        [(model.score(np.zeros(1))[0], -model.hessian(np.zeros(1))[0, 0]) for model in models]
    )
