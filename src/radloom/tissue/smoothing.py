"""A Markov random field over a region's voxels, which favours neighbours of one class."""

import numpy as np
from numpy.typing import NDArray

SWEEPS = 20
_MIN_PROBABILITY = 1e-6
_MAX_SPACING_RATIO = 2
"""Voxels this many times further apart than the nearest are no neighbours."""


def smooth_labels(probabilities: NDArray, indices: NDArray, spacing: NDArray, strength: float) -> NDArray:
    """Lower the Potts energy by iterated conditional modes. `indices` is 3 × voxels."""
    logs = np.log(np.maximum(probabilities, _MIN_PROBABILITY))
    classes = probabilities.argmax(axis=1)
    padded_indices = indices - indices.min(axis=1, keepdims=True) + 1
    field = np.full(padded_indices.max(axis=1) + 2, -1, np.int16)
    field[tuple(padded_indices)] = classes
    steps = np.array(field.strides)[spacing < _MAX_SPACING_RATIO * spacing.min()] // field.itemsize
    flat = np.ravel_multi_index(tuple(padded_indices), field.shape)
    field = field.ravel()
    # No two voxels of one colour of the checkerboard are neighbours, so they can all move at once.
    colours = [np.flatnonzero(padded_indices.sum(axis=0) % 2 == colour) for colour in (0, 1)]
    for _ in range(SWEEPS):
        for rows in colours:
            scores = logs[rows]
            for step in (*steps, *-steps):
                scores += strength * (field[flat[rows] + step, None] == np.arange(logs.shape[1]))
            field[flat[rows]] = scores.argmax(axis=1)
        previous_classes = classes
        classes = field[flat]
        if np.array_equal(previous_classes, classes):
            break
    return classes
