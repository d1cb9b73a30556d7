"""How many independent features a set of correlated ones amounts to. The outcome takes no part."""

import numpy as np
import pandas as pd

from radloom.models.base import to_unit_columns

_MAX_PATIENTS = 2000


def estimate_effective_dimension(values: np.ndarray, patients: np.ndarray) -> int:
    """Σ 1 / L over the features, rounded, where L is a feature's sum of squared Spearman correlations.

    It is k for k independent features, however many copies each has. `values` is rows × features, with NaN
    for missing values. A patient's rows are averaged first.
    """
    by_patient = pd.DataFrame(values).groupby(patients).mean()
    step = -(-len(by_patient) // _MAX_PATIENTS)
    ranks = by_patient[::step].rank()
    units = to_unit_columns(ranks.fillna(ranks.mean()).fillna(0).to_numpy())
    units = units[:, units.any(axis=0)]
    patient_count, feature_count = units.shape
    if feature_count < 2 or patient_count < 3:
        return feature_count
    if patient_count < feature_count:
        sums_of_squares = (units * (units @ units.T @ units)).sum(axis=0)
    else:
        sums_of_squares = ((units.T @ units) ** 2).sum(axis=0)
    # Independent features have a mean squared correlation of 1 / (n − 1), which would cap the result at n.
    noise = 1 / (patient_count - 1)
    corrected_sums = (sums_of_squares - noise * feature_count) / (1 - noise)
    return round(float((1 / corrected_sums.clip(min=1)).sum()))
