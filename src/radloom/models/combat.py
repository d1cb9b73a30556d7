"""ComBat: removing each site's effect on the location and scale of each feature, fitted to training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from radloom.core.errors import RadloomError, suggest_name
from radloom.models.base import ROUNDING

MIN_SITE_ROW_COUNT = 3
"""A site with fewer values of a feature is, for that feature, treated as a site that was never seen."""

_MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class ComBat:
    """A fitted correction. It takes no outcome, and corrects each row without looking at any other.

    A row from an unseen site gets the correction of the average training patient's site. Its own site's
    effect stays in, since one patient cannot show it: `has_sites` identifies those rows.
    """

    sites: np.ndarray
    shifts: np.ndarray
    """Sites × features, in each feature's unit. A last row is for unseen sites."""
    stretches: np.ndarray
    means: np.ndarray
    """Each feature's level at the mean of the covariates."""
    covariate_means: np.ndarray
    slopes: np.ndarray
    """Covariates × features."""

    @classmethod
    def fit(
        cls,
        values: ArrayLike,
        sites: ArrayLike,
        covariates: ArrayLike | None = None,
        *,
        reference: str | None = None,
        shrink: bool = True,
    ) -> Self:
        """Fit to rows × features, which may have NaN. The rows of a `reference` site stay unchanged.

        Covariates are numbers, with a column of 0 and 1 for each category; NaN counts as the mean. Their
        effects are kept, as far as they show within sites. Never give the outcome as one. `shrink` pools
        each site's estimates across features, by empirical Bayes.
        """
        table, names, design = _validate_inputs(values, sites, covariates)
        site_names, sizes = np.unique(names[names != ""], return_counts=True)
        site_names = site_names[sizes >= MIN_SITE_ROW_COUNT]
        if reference is not None and (reference := str(reference)) not in site_names:
            raise RadloomError(
                f"The reference site {reference!r} has under {MIN_SITE_ROW_COUNT} training rows. "
                f"{suggest_name(reference, site_names.tolist())}"
            )
        covariate_means = _compute_weighted_mean(
            np.nan_to_num(design, posinf=0, neginf=0), np.isfinite(design)
        )
        design = _centre_covariates(design, covariate_means)
        members = (site_names[:, None] == names).astype(float)
        counts = members @ np.isfinite(table)
        counts[counts < MIN_SITE_ROW_COUNT] = 0
        is_observed = np.isfinite(table) & (members.T @ counts > 0)
        table = np.where(is_observed, table, 0)

        slopes = _fit_covariate_slopes(table, is_observed, design, members)
        adjusted = (table - design @ slopes) * is_observed
        levels = members @ adjusted / counts.clip(1)
        squares = members @ ((adjusted - members.T @ levels) * is_observed) ** 2
        is_reference = np.ones(len(site_names), bool) if reference is None else site_names == reference
        reference_counts = counts[is_reference].sum(axis=0)
        means = (counts * levels)[is_reference].sum(axis=0) / reference_counts.clip(1)
        scales = np.sqrt(squares[is_reference].sum(axis=0) / reference_counts.clip(1))

        noise = ROUNDING * np.abs(table).max(axis=0, initial=0)
        shifts = np.where(
            (counts > 0) & (reference_counts > 0) & (np.abs(levels - means) > noise), levels - means, 0
        )
        variances = np.ones(shifts.shape)
        for site in range(len(site_names)):
            if site_names[site] == reference or len(site_names) == 1:
                continue
            is_usable = (counts[site] > 0) & (scales > noise)
            n = counts[site, is_usable]
            scale = scales[is_usable]
            shift = shifts[site, is_usable] / scale
            variance = squares[site, is_usable] / scale**2 / (n - 1)
            if shrink and is_usable.sum() > 1:
                shift, variance = _shrink_site_effects(shift, variance, n)
            shifts[site, is_usable] = shift * scale
            variances[site, is_usable] = np.where(variance > ROUNDING, variance, 1)
        shifts = _append_average(shifts, counts, 0)
        variances = _append_average(variances, counts, 1)
        return cls(site_names, shifts, np.sqrt(variances), means, covariate_means, slopes)

    def has_sites(self, sites: ArrayLike) -> np.ndarray:
        """Whether each row's site has a correction of its own."""
        return np.isin(_format_site_names(sites), self.sites)

    def apply(self, values: ArrayLike, sites: ArrayLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """Return the harmonised rows. Missing values stay missing."""
        table, names, design = _validate_inputs(values, sites, covariates)
        if (design.shape[1], table.shape[1]) != self.slopes.shape:
            raise RadloomError(
                f"ComBat was fitted to {len(self.means)} features and {len(self.slopes)} covariates, but got "
                f"{table.shape[1]} and {design.shape[1]}. Give the same columns."
            )
        index_by_site = {site: index for index, site in enumerate(self.sites.tolist())}
        site_indices = [index_by_site.get(name, -1) for name in names.tolist()]
        expected = self.means + _centre_covariates(design, self.covariate_means) @ self.slopes
        residuals = np.where(np.isfinite(table), table - expected, 0)
        # As a change to the value, so that where there is nothing to correct, no digit moves.
        return table + ((residuals - self.shifts[site_indices]) / self.stretches[site_indices] - residuals)

    def select_columns(self, columns: np.ndarray) -> Self:
        """The same correction of only these features."""
        by_feature = ("shifts", "stretches", "means", "slopes")
        return replace(self, **{name: getattr(self, name)[..., columns] for name in by_feature})

    def get_state(self) -> dict[str, np.ndarray]:
        """Arrays of floats, and one of text for the sites."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        """Restore from `state`, which is untrusted. Raise ValueError if it is invalid."""
        if missing := [field.name for field in fields(cls) if field.name not in state]:
            raise ValueError(f"{missing[0]} is missing")
        site_count, n_features, covariate_count = (
            state[name].size for name in ("sites", "means", "covariate_means")
        )
        shapes = {
            "shifts": (site_count + 1, n_features),
            "stretches": (site_count + 1, n_features),
            "means": (n_features,),
            "covariate_means": (covariate_count,),
            "slopes": (covariate_count, n_features),
        }
        for name, shape in shapes.items():
            if state[name].shape != shape or state[name].dtype != float or not np.isfinite(state[name]).all():
                raise ValueError(f"{name} must be finite floats of shape {shape}")
        if state["sites"].ndim != 1 or state["sites"].dtype.kind != "U" or (state["stretches"] <= 0).any():
            raise ValueError("sites must be a list of text, and stretches must be positive")
        return cls(state["sites"], **{name: state[name] for name in shapes})


def _format_site_names(sites: ArrayLike) -> np.ndarray:
    """Sites as text, with "" for an unknown one. 1 and 1.0 are one site: NaN makes a column float."""
    texts = (
        f"{site:.15g}" if isinstance(site, float) else str(site) for site in np.array(sites, object).ravel()
    )
    return np.array(["" if text in ("nan", "None", "<NA>") else text for text in texts], dtype=str)


def _validate_inputs(
    values: ArrayLike, sites: ArrayLike, covariates: ArrayLike | None
) -> tuple[np.ndarray, ...]:
    table = np.asarray(values, dtype=float)
    names = _format_site_names(sites)
    design = np.empty((len(names), 0)) if covariates is None else np.asarray(covariates, dtype=float)
    design = design[:, None] if design.ndim == 1 else design
    if table.ndim != 2 or design.ndim != 2 or not len(table) == len(names) == len(design):
        raise RadloomError(
            "ComBat needs a table of features, with one site and one row of covariates for each row. "
            f"Got the shapes {table.shape}, {names.shape} and {design.shape}."
        )
    return table, names, design


def _compute_weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=0) / weights.sum(axis=0).clip(1)


def _centre_covariates(design: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(design), design - means, 0)


def _fit_covariate_slopes(
    table: np.ndarray, is_observed: np.ndarray, design: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """Least squares within sites. A covariate that is collinear with the site gets no slope."""
    slopes = np.zeros((design.shape[1], table.shape[1]))
    if not design.size:
        return slopes
    sizes = np.linalg.norm(design, axis=0)
    sizes[sizes == 0] = 1
    patterns, groups = np.unique(is_observed, axis=1, return_inverse=True)
    for group, rows in enumerate(patterns.T):
        columns = groups.ravel() == group
        sites = members[:, rows]
        row_weights = sites / sites.sum(axis=1, keepdims=True).clip(1)
        x, y = (
            part - sites.T @ (row_weights @ part)
            for part in (design[rows] / sizes, table[np.ix_(rows, columns)])
        )
        left, singular_values, right = np.linalg.svd(x, full_matrices=False)
        slopes[:, columns] = (
            right.T / np.where(singular_values > 1e-8, singular_values, np.inf) @ (left.T @ y)
        )
    return slopes / sizes[:, None]


def _shrink_site_effects(
    shifts: np.ndarray, variances: np.ndarray, n: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One site's posterior means, under a normal and an inverse gamma prior fitted across the features."""
    centre = shifts.mean()
    spread = shifts.var(ddof=1)
    mean_variance = variances.mean()
    strength = 1 + mean_variance**2 / max(variances.var(ddof=1), ROUNDING)
    variance = variances
    for _ in range(_MAX_ITERATIONS):
        shift = shifts + (centre - shifts) * variance / (n * spread + variance).clip(ROUNDING)
        squares = (n - 1) * variances + n * (shifts - shift) ** 2
        previous = variance
        variance = (mean_variance * strength + squares / 2) / (n / 2 + strength)
        if np.allclose(previous, variance, rtol=1e-10, atol=0):
            break
    return shift, variance


def _append_average(effects: np.ndarray, counts: np.ndarray, neutral: float) -> np.ndarray:
    """Give the average effect to sites that lack a feature, and to a last row."""
    average = neutral + _compute_weighted_mean(effects - neutral, counts)
    return np.vstack([np.where(counts > 0, effects, average), average])
