"""The AUC of very many candidates on very many bootstrap samples."""

from collections.abc import Iterator

import numpy as np

from radloom.core.jit import kernel

_SORT_CHUNK_SIZE = 20_000
_MAX_AUCS_PER_CHUNK = 40_000_000


def iter_bootstrap_aucs(labels: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
    """For each row of `counts`, which says how often each patient was drawn, every candidate's AUC."""
    # Each candidate is sorted once. An entry encodes a patient, and whether the next entry ties with it.
    entries = np.empty(scores.shape, np.min_scalar_type(max(2 * len(labels), 256)))
    for start in range(0, len(scores), _SORT_CHUNK_SIZE):
        part = scores[start : start + _SORT_CHUNK_SIZE]
        order = part.argsort(axis=1)
        tied = np.diff(np.take_along_axis(part, order, axis=1), axis=1, append=np.inf) == 0
        entries[start : start + len(part)] = 2 * order + tied
    size = min(max(_MAX_AUCS_PER_CHUNK // len(scores) // 32, 1), 8) * 32
    for start in range(0, len(counts), size):
        chunk_counts = counts[start : start + size]
        positive, negative = (
            np.array((chunk_counts * (labels == label)).T, np.int32, order="C") for label in (1, 0)
        )
        aucs = np.empty((len(chunk_counts), len(scores)), np.float32)
        _count_pairs(entries, positive, negative, 2.0 * positive.sum(axis=0) * negative.sum(axis=0), aucs)
        yield from aucs


@kernel
def _count_pairs(
    entries: np.ndarray, positive: np.ndarray, negative: np.ndarray, pair_count: np.ndarray, aucs: np.ndarray
) -> None:
    """Walk up each candidate's scores, for all samples at once, counting each ordered pair twice."""
    sample_count = len(pair_count)
    lower_negatives = np.empty(sample_count, np.int32)
    tied_negatives = np.empty(sample_count, np.int32)
    pairs = np.empty(sample_count)
    tied_positives = np.empty(sample_count, np.int32)
    for candidate in range(len(entries)):
        for sample in range(sample_count):
            lower_negatives[sample] = 0
            tied_negatives[sample] = 0
            tied_positives[sample] = 0
            pairs[sample] = 0.0
        in_tie = False
        for entry in entries[candidate]:
            patient = np.uint64(entry >> 1)
            if in_tie or entry & 1:
                in_tie = entry & 1 == 1
                for sample in range(sample_count):
                    tied_positives[sample] += positive[patient, sample]
                    tied_negatives[sample] += negative[patient, sample]
                for sample in range(0 if in_tie else sample_count):
                    pairs[sample] += tied_positives[sample] * (
                        2.0 * lower_negatives[sample] + tied_negatives[sample]
                    )
                    lower_negatives[sample] += tied_negatives[sample]
                    tied_positives[sample] = 0
                    tied_negatives[sample] = 0
            else:
                for sample in range(sample_count):
                    pairs[sample] += 2.0 * positive[patient, sample] * lower_negatives[sample]
                    lower_negatives[sample] += negative[patient, sample]
        for sample in range(sample_count):
            aucs[sample, candidate] = pairs[sample] / pair_count[sample]
