"""Concordance: the fraction of pairs that scores order correctly, as in C-indices and time-dependent AUCs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from radloom.core.jit import kernel
from radloom.models.stats.clustering import compute_rank_design_effect

_RANK_CHUNK_SIZE = 20_000


@dataclass(frozen=True)
class ComparablePairs:
    """Each case should outscore all those with a greater key. Its weight is that of each such pair."""

    keys: np.ndarray
    weights: np.ndarray

    def take_cases(self, cases: np.ndarray) -> ComparablePairs:
        return ComparablePairs(self.keys[cases], self.weights[cases])

    def _sum_concordant_pairs(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each case's rightly ordered pairs: where it should lead, and where trail."""
        ranks = np.sort(scores).searchsorted(scores).astype(np.int32)[None]
        leading = np.empty(len(scores))
        trailing = np.empty(len(scores))
        ones = np.ones(len(scores))
        keys = self.keys.astype(float)
        _sum_outranked_mass(np.argsort(-keys), keys, ranks, ones, ones, leading)
        _sum_outranked_mass(np.argsort(keys), keys, len(scores) - 1 - ranks, self.weights, ones, trailing)
        return leading * self.weights, trailing

    def _sum_comparable_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        # Equal scores get half of every pair.
        leading, trailing = self._sum_concordant_pairs(np.zeros(len(self.keys)))
        return 2 * leading, 2 * trailing

    @property
    def count(self) -> float:
        return float(self._sum_comparable_pairs()[0].sum())

    def compute_concordance(self, scores: np.ndarray) -> float:
        """Ties count half. NaN if there is no pair."""
        total = self.count
        return float(self._sum_concordant_pairs(scores)[0].sum() / total) if total else np.nan

    def iter_bootstrap_concordances(self, scores: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        """Of candidates × cases, for each row of `counts`, which says how often each case was drawn."""
        # The first row is of equal scores, and so counts the pairs.
        ranks = np.zeros((len(scores) + 1, scores.shape[1]), np.int32)
        for start in range(0, len(scores), _RANK_CHUNK_SIZE):
            part = scores[start : start + _RANK_CHUNK_SIZE]
            ranks[start + 1 : start + 1 + len(part)] = stats.rankdata(part, "min", axis=1) - 1
        keys = self.keys.astype(float)
        buffer = np.empty(len(self.keys))
        order = np.argsort(-keys)
        for case_counts in counts.astype(float):
            concordant = _sum_outranked_mass(
                order, keys, ranks, case_counts, case_counts * self.weights, buffer
            )
            yield concordant[1:] / (2 * concordant[0] or np.nan)

    def compute_influences(self, scores: np.ndarray) -> np.ndarray:
        """Return each case's influence on the concordance. Their squares sum to its variance."""
        concordant = np.add(*self._sum_concordant_pairs(scores))
        comparable = np.add(*self._sum_comparable_pairs())
        total = comparable.sum() or 1
        return (concordant - comparable * concordant.sum() / total) * 2 / total

    def compute_null_variance(self, patients: np.ndarray | None = None) -> float:
        """The variance of the concordance of random scores, with the design effect of `patients`."""
        leading, trailing = self._sum_comparable_pairs()
        contrasts = leading - trailing
        variance = float(contrasts @ contrasts + leading @ self.weights) / (12 * leading.sum() ** 2)
        return variance if patients is None else variance * compute_rank_design_effect(contrasts, patients)


@kernel
def _sum_outranked_mass(
    order: np.ndarray,
    keys: np.ndarray,
    ranks: np.ndarray,
    mass: np.ndarray,
    weights: np.ndarray,
    terms: np.ndarray,
) -> np.ndarray:
    """For each row of `ranks`, the weighted sum over cases of the mass that they outrank, ties counting half.

    A case meets those before it in `order` that have another key. `terms` gets the last row's terms.
    """
    n_cases = len(order)
    sums = np.zeros(len(ranks))
    tree = np.empty(n_cases + 1)
    tied_mass = np.empty(n_cases)
    for row in range(len(ranks)):
        tree[:] = 0.0
        tied_mass[:] = 0.0
        entered = 0
        for case in order:
            # A Fenwick tree holds the mass that has entered, by rank.
            while keys[order[entered]] != keys[case]:
                other = order[entered]
                tied_mass[ranks[row, other]] += mass[other]
                node = ranks[row, other] + 1
                while node <= n_cases and mass[other]:
                    tree[node] += mass[other]
                    node += node & -node
                entered += 1
            node = ranks[row, case] if weights[case] else 0
            below = tied_mass[ranks[row, case]] / 2
            while node:
                below += tree[node]
                node &= node - 1
            terms[case] = below
            sums[row] += weights[case] * below
    return sums
