"""A linear model written out, so that it can be worked by hand. `docs/report.md` gives the steps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from radloom.models.base import Selector
from radloom.models.classifiers.linear import Lda, Linear
from radloom.models.learners.linear import WeightedSum
from radloom.models.outcomes import BinaryCalibrator, MulticlassCalibrator, SurvivalCalibrator
from radloom.models.preparing import Pca, Rescale, Robust
from radloom.models.search.fitting import FittedPipeline
from radloom.models.trained.model import Model


@dataclass(frozen=True)
class Part:
    """One pipeline: `intercepts` + `weights` @ its scaled inputs, with a row a class if over two."""

    features: list[str]
    fills: np.ndarray
    centres: np.ndarray
    factors: np.ndarray
    squashed: bool
    weights: np.ndarray
    intercepts: np.ndarray
    link: str
    """What turns the sums into the pipeline's output: `logistic`, `exponential` or `none`."""
    priors: np.ndarray | None
    """Multiply the classes' outputs, after balancing."""

    def compute_term(self, feature: str, values: np.ndarray) -> np.ndarray:
        """What these values of a feature add to the first sum."""
        if feature not in self.features:
            return np.zeros(len(values))
        index = self.features.index(feature)
        scaled = (values - self.centres[index]) * self.factors[index]
        return self.weights[0, index] * (scaled / np.sqrt(1 + scaled**2 / 6) if self.squashed else scaled)


@dataclass(frozen=True)
class Formula:
    model: Model
    parts: list[Part]

    @property
    def classes(self) -> tuple[str, ...]:
        decision = self.model.card.decision
        return decision.classes if isinstance(decision, MulticlassCalibrator) else ()

    @property
    def terms(self) -> pd.DataFrame:
        """A row for each part and feature."""
        names = [f"weight_{name}" for name in self.classes] or ["weight"]
        tables = [
            pd.DataFrame(
                {"part": part_number, "feature": part.features, "fill": part.fills, "centre": part.centres}
                | {"factor": part.factors, "squashed": part.squashed}
                | dict(zip(names, part.weights, strict=True))
            )
            for part_number, part in enumerate(self.parts, 1)
        ]
        return pd.concat(tables, ignore_index=True)

    @property
    def constants(self) -> pd.DataFrame:
        """Every other number, by `name`, with the `part` and `class` that it belongs to, if any."""
        rows: list[tuple[str, object, str, float]] = []

        def add_constant(name: str, values: object, part: object = "") -> None:
            numbers = np.atleast_1d(np.asarray(values, dtype=float))
            rows.extend(
                (name, part, *pair)
                for pair in zip(self.classes if numbers[1:].size else [""], numbers, strict=True)
            )

        for part_number, part in enumerate(self.parts, 1):
            add_constant("intercept", part.intercepts, part_number)
            if part.priors is not None:
                add_constant("prior", part.priors, part_number)
        match self.model.card.decision:
            case BinaryCalibrator() as decision:
                add_constant("slope", decision.slope)
                add_constant("shift", decision.intercept)
                add_constant("threshold", decision.threshold)
            case MulticlassCalibrator() as decision:
                add_constant("slope", decision.slope)
                add_constant("shift", decision.intercepts)
            case SurvivalCalibrator() as decision:
                add_constant("slope", decision.slope)
                add_constant("median", decision.centre)
                add_constant(
                    "baseline", decision.predict_survival(np.array([decision.centre]), [self.horizon])[0]
                )
        return pd.DataFrame(rows, columns=["name", "part", "class", "value"])

    @property
    def horizon(self) -> float:
        """The time of the survival probability that `predict` returns."""
        card = self.model.card
        return min(card.horizon or np.inf, getattr(card.decision, "follow_up", np.inf))

    @property
    def combat_terms(self) -> pd.DataFrame | None:
        """ComBat as `factor` × value + `offset` + each covariate × its column. A new site is blank."""
        combat = self.model.combat
        combat_inputs = self.model.card.combat
        if combat is None or combat_inputs is None:
            return None
        level = combat.means - combat.covariate_means @ combat.slopes
        tables = []
        for site, shifts, scales in zip(
            [*combat_inputs.sites, ""], combat.shifts, combat.stretches, strict=True
        ):
            shrinkage = 1 - 1 / scales
            columns = {"site": site, "feature": self.model.measured, "factor": 1 / scales}
            columns["offset"] = level * shrinkage - shifts / scales
            columns |= {
                f"per_{name}": slopes * shrinkage
                for name, slopes in zip(combat_inputs.covariates, combat.slopes, strict=True)
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)


def find_nonlinear_steps(model: Model) -> list[str]:
    """The kinds of step that leave a model without a formula."""
    linear_types = (Rescale, Selector, Pca, Linear, Lda, WeightedSum)
    steps = (step for member in model.members for step in member.steps[1:])
    return list(dict.fromkeys(kind for kind, estimator in steps if not isinstance(estimator, linear_types)))


def build_formula(model: Model) -> Formula | None:
    if find_nonlinear_steps(model):
        return None
    return Formula(model, [_build_part(member, model) for member in model.members])


def _build_part(member: FittedPipeline, model: Model) -> Part:
    fill, *transformers, last = (step for _, step in member.steps)
    weights = np.atleast_2d(last.coef_)
    intercepts = np.atleast_1d(last.intercept_)
    if isinstance(last, WeightedSum):
        link = "none"
    elif isinstance(last, Lda):
        link = "exponential"
    else:
        link = "logistic"
    priors = member.balancer[1].priors_ if member.balancer else None
    if model.card.outcome == "binary":
        if isinstance(last, Lda):
            weights = np.diff(weights, axis=0)
            intercepts = np.diff(intercepts)
            link = "logistic"
        if priors is not None:
            intercepts = intercepts + np.log(priors[1] / priors[0])
            priors = None

    widths = []
    probe = np.zeros((1, len(member.columns)))
    for step in transformers:
        widths.append(probe.shape[1])
        probe = step.apply_unchecked(probe)
    centres = np.zeros(len(member.columns))
    factors = np.ones(len(member.columns))
    squashed = False
    # The weights are carried back through each step, until they are those of the scaled inputs.
    for step, width in zip(transformers[::-1], widths[::-1], strict=True):
        if isinstance(step, Selector):
            selected_weights = weights
            weights = np.zeros((len(weights), width))
            weights[:, np.sort(step.ranking_)] = selected_weights
        elif isinstance(step, Pca):
            weights = weights @ step.axes_.T
            intercepts = intercepts - weights @ step.mean_
        else:
            centres = step.centre_
            factors = step.factor_
            squashed = isinstance(step, Robust)
    used_indices = np.flatnonzero(weights.any(axis=0) & (factors != 0) & np.isin(member.columns, member.used))
    features = [model.card.columns[position] for position in member.columns[used_indices]]
    return Part(
        features=features,
        fills=fill.median_[used_indices],
        centres=centres[used_indices],
        factors=factors[used_indices],
        squashed=squashed,
        weights=weights[:, used_indices],
        intercepts=intercepts,
        link=link,
        priors=priors,
    )
