"""The scales of a nomogram: points for each feature's values, and the prediction for their total."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from radloom.models.outcomes import SurvivalCalibrator
from radloom.models.trained.linear_formula import Formula

MAX_SCALE_COUNT = 12
_PROBABILITY_TICKS = np.array([0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99])
_GRID_POINT_COUNT = 4001


@dataclass(frozen=True)
class Scale:
    """Round `values`, and the `points` at which each stands. The line runs from 0 to `length`."""

    values: np.ndarray
    points: np.ndarray
    length: float


@dataclass(frozen=True)
class Nomogram:
    features: dict[str, Scale]
    """Over the training patients' range. The longest is 100 points."""
    prediction: Scale
    """Along the total: a probability of the positive class or of survival, or a number."""


def build_nomogram(formula: Formula) -> Nomogram | None:
    """None unless one sum of a few terms decides the prediction. A mean of probabilities is no such sum."""
    model = formula.model
    parts = formula.parts
    names = list(dict.fromkeys(name for part in parts for name in part.features))
    is_one_sum = parts[0].link == "none" or (len(parts) == 1 and not formula.classes)
    if not is_one_sum or not 0 < len(names) <= MAX_SCALE_COUNT or model.domain is None:
        return None

    def compute_term(name: str, values: np.ndarray) -> np.ndarray:
        return np.mean([part.compute_term(name, values) for part in parts], axis=0)

    indices = [model.features.index(name) for name in names]
    grids = np.linspace(model.domain.low[indices], model.domain.high[indices], _GRID_POINT_COUNT).T
    terms = np.array([compute_term(name, grid) for name, grid in zip(names, grids, strict=True)])
    steps = np.diff(terms)
    # Averaged pipelines that disagree on a feature's sign may give it a scale that doubles back.
    if not (np.isfinite(terms).all() and ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).all()):
        return None
    if not (unit := np.ptp(terms, axis=1).max() / 100):
        return None
    scales = {}
    for name, grid, feature_terms in zip(names, grids, terms, strict=True):
        points = (feature_terms - feature_terms.min()) / unit
        is_category = model.card.get_variable(name) != name
        values = grid[[0, -1]] if is_category else _choose_ticks(grid, points)
        scales[name] = Scale(values, (compute_term(name, values) - feature_terms.min()) / unit, points.max())

    totals = np.linspace(0, sum(scale.length for scale in scales.values()), _GRID_POINT_COUNT)
    sums = np.mean([part.intercepts[0] for part in parts]) + terms.min(axis=1).sum() + unit * totals
    decision = model.card.decision
    if isinstance(decision, SurvivalCalibrator):
        predictions = decision.predict_survival(sums, [formula.horizon])[:, 0]
    else:
        predictions = decision.score(sums if parts[0].link == "none" else expit(sums))
    values = _PROBABILITY_TICKS[
        (predictions.min() < _PROBABILITY_TICKS) & (predictions.max() > _PROBABILITY_TICKS)
    ]
    if model.card.outcome == "continuous" or len(values) < 3:
        values = _choose_ticks(predictions, 100 * totals / totals[-1])
    order = np.argsort(predictions, kind="stable")
    return Nomogram(scales, Scale(values, np.interp(values, predictions[order], totals[order]), totals[-1]))


def _choose_ticks(grid: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Values of few digits within the grid, some 12 points apart, however the scale bends."""
    order = np.argsort(points, kind="stable")
    interpolate = partial(np.interp, xp=points[order], fp=grid[order])
    tick_points = np.linspace(0, points.max(), max(int(points.max() / 12), 1) + 1)
    tolerance = min(points.max() / 4, 2.5)
    ends = np.sort([interpolate(tick_points - tolerance), interpolate(tick_points + tolerance)], axis=0)
    values = []
    for low, high in ends.T[ends[1] > ends[0]]:
        digits = -int(np.ceil(np.log10(high - low))) - 1
        roundings = (round(float(low + high) / 2, candidate) for candidate in range(digits, digits + 4))
        values.append(next((candidate for candidate in roundings if low <= candidate <= high), low))
    return np.unique(values) + 0.0
