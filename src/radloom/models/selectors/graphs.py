"""Selectors that rank by a graph: of the columns (Inf-FS, ECFS) or of the rows (UDFS, LLCFS)."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from radloom.models.base import Count, Fraction, Positive, TrainingTargets, argsort_descending
from radloom.models.selectors.univariate import (
    Ranker,
    compute_fisher_scores,
    compute_symmetric_uncertainty,
    scale_to_unit_range,
)

_MAX_ITERATIONS = 20


def _rescale_vector(values: np.ndarray) -> np.ndarray:
    value_range = np.ptp(values)
    return (
        (values - values.min()) / value_range
        if value_range > 1e-9 * np.abs(values).max()
        else np.zeros(len(values))
    )


def _build_column_graph(units: np.ndarray, relevance: np.ndarray, alpha: float) -> LinearOperator:
    """alpha × (merit·merit) + (1 − alpha) × max(spread, spread), each scaled to 0 to 1, and never stored."""
    spreads = _rescale_vector(scale_to_unit_range(units).std(axis=0))
    order = np.argsort(spreads)
    low = relevance.min() ** 2
    value_range = np.ptp(relevance**2) or 1

    def multiply(vector: np.ndarray) -> np.ndarray:
        weighted = np.cumsum(spreads[order] * vector[order])
        widest = np.empty(len(vector))
        widest[order] = spreads[order] * np.cumsum(vector[order]) + weighted[-1] - weighted
        return (
            alpha * (relevance * (relevance @ vector) - low * vector.sum()) / value_range
            + (1 - alpha) * widest
        )

    return LinearOperator((len(relevance), len(relevance)), multiply, dtype=float)


def _find_leading_eigenpair(graph: LinearOperator) -> tuple[float, np.ndarray]:
    """The largest eigenvalue and its vector, by power iteration."""
    vector = np.full(graph.shape[0], graph.shape[0] ** -0.5)
    value = 1.0
    for _ in range(500):
        following = graph @ vector
        value = float(np.linalg.norm(following)) or 1.0
        previous = vector
        vector = following / value
        if np.abs(vector - previous).max() < 1e-12:
            break
    return value, vector


class InfFs(Ranker):
    """Infinite feature selection, supervised: by the summed weight of all paths from a column."""

    alpha: Fraction = 0.5
    cost = 30

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        graph = _build_column_graph(units, compute_fisher_scores(units, targets), self.alpha)
        damping = 0.99 / _find_leading_eigenpair(graph)[0]
        system = LinearOperator(graph.shape, lambda vector: vector - damping * (graph @ vector), dtype=float)
        return argsort_descending(cg(system, np.ones(units.shape[1]), rtol=1e-12)[0])


class Ecfs(Ranker):
    """By eigenvector centrality in a graph of Fisher scores, mutual information and spread."""

    alpha: Fraction = 0.5
    cost = 40

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        relevance = (
            compute_fisher_scores(units, targets) + compute_symmetric_uncertainty(units, targets)
        ) / 2
        return argsort_descending(
            np.abs(_find_leading_eigenpair(_build_column_graph(units, relevance, self.alpha))[1])
        )


def _find_neighbours(gram: np.ndarray, count: int) -> np.ndarray:
    """Rows × count: each row, then its nearest others."""
    distances = (np.diag(gram) - 2 * gram).round(10)
    np.fill_diagonal(distances, -np.inf)
    return distances.argsort(axis=1, kind="stable")[:, :count]


def _centre_local_grams(gram: np.ndarray, neighbour_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centring = np.eye(neighbour_indices.shape[1]) - 1 / neighbour_indices.shape[1]
    return centring @ gram[neighbour_indices[:, :, None], neighbour_indices[:, None, :]] @ centring, centring


class Udfs(Ranker):
    """Unsupervised discriminative feature selection. It uses the number of classes, but not the labels.

    It favours columns that vary little among neighbouring rows. On a wide table its ranking is fragile.
    """

    neighbours: Count = 5
    gamma: Positive = 0.1
    cost = 2000

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        gram = units @ units.T
        neighbour_indices = _find_neighbours(gram, self.neighbours + 1)
        blocks, centring = _centre_local_grams(gram, neighbour_indices)
        local = centring @ np.linalg.inv(blocks + 0.1 * np.eye(len(centring))) @ centring
        laplacian = np.zeros(gram.shape)
        np.add.at(laplacian, (neighbour_indices[:, :, None], neighbour_indices[:, None, :]), local)
        eigenvalues, axes = np.linalg.eigh(laplacian)
        factor = (axes * np.sqrt(np.maximum(eigenvalues, 0))).T @ units
        # One step of inverse iteration a round finds the lowest eigenvectors of factorᵀ·factor + gamma·D
        # without a matrix of columns × columns.
        basis = np.linalg.svd(units, full_matrices=False)[2][: targets.n_classes].T
        lengths = np.full(units.shape[1], 0.5)
        for _ in range(_MAX_ITERATIONS):
            inverse = (2 * lengths[:, None] + 1e-9) / self.gamma
            scaled = inverse * factor.T
            inner = linalg.cho_factor(factor @ scaled + np.eye(len(factor)))
            for _ in range(10):
                basis = np.linalg.qr(inverse * basis - scaled @ linalg.cho_solve(inner, scaled.T @ basis))[0]
            lengths = np.linalg.norm(basis, axis=1)
        return argsort_descending(lengths)


class Llcfs(Ranker):
    """Local learning-based clustering: by each column's weight in regressions among neighbouring rows.

    It is unsupervised: it uses the number of classes, but not the labels.
    """

    neighbours: Count = 5
    beta: Positive = 0.1
    cost = 1000

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        scores = units * np.sqrt(len(units))
        rows = np.arange(len(units))[:, None]
        weights = np.full(units.shape[1], 1 / units.shape[1])
        for _ in range(_MAX_ITERATIONS):
            gram = (scores * weights) @ scores.T
            neighbour_indices = _find_neighbours(gram, self.neighbours + 1)[:, 1:]
            blocks, centring = _centre_local_grams(gram, neighbour_indices)
            ridge = centring @ np.linalg.inv(blocks + np.eye(len(centring)) / self.beta) @ centring
            offsets = gram[rows, neighbour_indices] - gram[
                neighbour_indices[:, :, None], neighbour_indices[:, None, :]
            ].mean(axis=1)
            misfit = np.eye(len(gram))
            misfit[rows, neighbour_indices] -= np.einsum("ij,ijk->ik", offsets, ridge) + 1 / len(centring)
            clusters = np.linalg.eigh(misfit.T @ misfit)[1][:, : targets.n_classes]
            squares = np.zeros(len(weights))
            for duals in np.moveaxis(ridge @ clusters[neighbour_indices], 2, 0):
                spread = np.zeros(gram.shape)
                spread[rows, neighbour_indices] = duals
                squares += ((spread @ scores) ** 2).sum(axis=0)
            updated = weights * np.sqrt(squares)
            if not updated.any():
                break
            previous = weights
            weights = updated / updated.sum()
            if np.abs(weights - previous).sum() < 1e-3:
                break
        return argsort_descending(np.log(weights + 1e-300))
