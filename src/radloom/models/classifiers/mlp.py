"""A perceptron with one hidden layer: the classifier that FAE calls an auto-encoder."""

import math
from functools import lru_cache
from typing import ClassVar

import numpy as np

from radloom.core.jit import kernel, summing_kernel
from radloom.models.base import Classifier, Count, Positive, Seed, TrainingTargets
from radloom.models.classifiers.linear import softmax, to_one_vs_rest_probabilities

_BATCH_SIZE = 200
_MAX_EPOCHS = 200
_WEIGHT_DECAY = 1e-4
_MAX_INPUT = 1e15
"""Training is in single precision, in which the squared gradients of larger inputs would overflow."""


class Perceptron(Classifier):
    """ReLU units trained by Adam, until accuracy on a tenth of the rows stalls for `patience` epochs."""

    hidden: Count = 100
    rate: Positive = 0.01
    patience: Count = 10
    seed: Seed = 0
    arrays: ClassVar = {
        "hidden_coef_": ("float64", "columns", "units"),
        "hidden_intercept_": ("float64", "units"),
        "coef_": ("float64", "outputs", "units"),
        "intercept_": ("float64", "outputs"),
    }
    cost = 400

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        output_count = 1 if targets.n_classes == 2 else targets.n_classes
        order, training_count = _split_for_early_stopping(
            targets.labels.tobytes(), targets.groups.tobytes(), self.seed
        )
        start = _initialise_weights(values.shape[1], self.hidden, output_count, self.seed)
        inputs = np.ones((len(order), values.shape[1] + 1), dtype=np.float32)
        inputs[:, :-1] = np.maximum(np.minimum(values[order], _MAX_INPUT), -_MAX_INPUT)
        labels = targets.labels[order]
        weights = targets.weights[order]
        best = _train(
            inputs,
            labels,
            weights,
            training_count,
            start,
            self.hidden,
            output_count,
            float(self.rate),
            self.patience,
        ).astype(float)
        layers = best[:-output_count].reshape(-1, self.hidden)
        self.hidden_coef_ = layers[: -output_count - 1]
        self.hidden_intercept_ = layers[-output_count - 1]
        self.coef_ = layers[-output_count:]
        self.intercept_ = best[-output_count:]

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        logits = (
            np.maximum(values @ self.hidden_coef_ + self.hidden_intercept_, 0) @ self.coef_.T
            + self.intercept_
        )
        return to_one_vs_rest_probabilities(logits) if logits.shape[1] == 1 else softmax(logits)

    def _check_state(self, sizes: dict[str, int]) -> None:
        if sizes["units"] != self.hidden:
            raise ValueError(f"hidden_coef_ must have {self.hidden} units")


@lru_cache(maxsize=8)
def _split_for_early_stopping(labels: bytes, groups: bytes, seed: int) -> tuple[np.ndarray, int]:
    """Return the shuffled training rows followed by the validation rows, and the training row count."""
    targets = TrainingTargets.from_classes(
        np.frombuffer(labels, dtype=np.int64), np.frombuffer(groups, dtype=np.int64)
    )
    order = np.random.default_rng(seed).permutation(len(targets.labels))
    folds = targets.make_fold_masks(10)
    if not folds:
        return np.tile(order, 2), len(order)
    is_validation = folds[seed % len(folds)][order]
    return order[np.argsort(is_validation, kind="stable")], int((~is_validation).sum())


@lru_cache(maxsize=32)
def _initialise_weights(column_count: int, unit_count: int, output_count: int, seed: int) -> np.ndarray:
    """Glorot's uniform draws: the hidden layer, its intercepts, the output layer, its intercepts."""
    bounds = np.sqrt([6 / (column_count + unit_count), 6 / (unit_count + output_count)])
    limits = np.repeat(bounds, [(column_count + 1) * unit_count, (unit_count + 1) * output_count])
    return np.random.default_rng(seed).uniform(-limits, limits).astype(np.float32)


@summing_kernel
def _forward(
    inputs: np.ndarray, parameters: np.ndarray, units: np.ndarray, probabilities: np.ndarray
) -> None:
    unit_count = units.shape[1]
    output_count = probabilities.shape[1]
    first_layer_size = inputs.shape[1] * unit_count
    np.dot(inputs, parameters[:first_layer_size].reshape(inputs.shape[1], unit_count), units)
    flat = units.reshape(units.size)
    for cell in range(len(flat)):
        flat[cell] = flat[cell] if flat[cell] > 0 else np.float32(0)
    second = parameters[first_layer_size:-output_count].reshape(output_count, unit_count)
    for row in range(len(inputs)):
        # A single output is set against a class whose log-odds are zero.
        largest = 0.0 if output_count == 1 else -np.inf
        for output in range(output_count):
            total = parameters[len(parameters) - output_count + output]
            for unit in range(unit_count):
                total += units[row, unit] * second[output, unit]
            probabilities[row, output] = total
            largest = max(largest, np.float64(total))
        norm = math.exp(-largest) if output_count == 1 else 0.0
        for output in range(output_count):
            probabilities[row, output] = math.exp(probabilities[row, output] - largest)
            norm += probabilities[row, output]
        for output in range(output_count):
            probabilities[row, output] /= norm


@summing_kernel
def _backward(
    inputs: np.ndarray,
    parameters: np.ndarray,
    units: np.ndarray,
    errors: np.ndarray,
    hidden_errors: np.ndarray,
    gradients: np.ndarray,
) -> None:
    unit_count = units.shape[1]
    output_count = errors.shape[1]
    first_layer_size = inputs.shape[1] * unit_count
    np.dot(errors.T, units, gradients[first_layer_size:-output_count].reshape(output_count, unit_count))
    np.dot(
        errors, parameters[first_layer_size:-output_count].reshape(output_count, unit_count), hidden_errors
    )
    flat = hidden_errors.reshape(hidden_errors.size)
    active = units.reshape(units.size)
    for cell in range(len(flat)):
        flat[cell] = flat[cell] * np.float32(active[cell] > 0)
    np.dot(inputs.T, hidden_errors, gradients[:first_layer_size].reshape(inputs.shape[1], unit_count))
    for output in range(output_count):
        total = 0.0
        for row in range(len(inputs)):
            total += errors[row, output]
        gradients[len(parameters) - output_count + output] = total


@kernel
def _train(
    inputs: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    training_count: int,
    start: np.ndarray,
    unit_count: int,
    output_count: int,
    rate: float,
    patience: int,
) -> np.ndarray:
    single = np.float32
    parameters = start.copy()
    best = start.copy()
    gradients = start.copy()
    moments = np.zeros((2, len(parameters)), single)
    units = np.empty((len(inputs), unit_count), single)
    hidden_errors = np.empty((min(_BATCH_SIZE, training_count), unit_count), single)
    probabilities = np.empty((len(inputs), output_count), single)
    first_class = int(output_count == 1)
    best_accuracy = -1.0
    stalled = 0
    step_count = 0
    for _ in range(_MAX_EPOCHS):
        for begin in range(0, training_count, _BATCH_SIZE):
            end = min(begin + _BATCH_SIZE, training_count)
            batch = inputs[begin:end]
            active = units[begin:end]
            errors = probabilities[begin:end]
            _forward(batch, parameters, active, errors)
            for row in range(begin, end):
                for output in range(output_count):
                    error = probabilities[row, output] - (labels[row] == output + first_class)
                    # Denormal numbers would slow every product that they enter.
                    probabilities[row, output] = (
                        error * weights[row] / (end - begin) if abs(error) > 1e-12 else 0.0
                    )
            _backward(batch, parameters, active, errors, hidden_errors[: end - begin], gradients)
            step_count += 1
            step_size = single(rate * math.sqrt(1 - 0.999**step_count) / (1 - 0.9**step_count))
            decay = single(_WEIGHT_DECAY / (end - begin))
            for cell in range(len(parameters)):
                gradient = gradients[cell] + decay * parameters[cell]
                moments[0, cell] = single(0.9) * moments[0, cell] + single(0.1) * gradient
                moments[1, cell] = single(0.999) * moments[1, cell] + single(0.001) * gradient * gradient
                parameters[cell] -= step_size * moments[0, cell] / (np.sqrt(moments[1, cell]) + single(1e-8))
        _forward(inputs[training_count:], parameters, units[training_count:], probabilities[training_count:])
        accuracy = 0.0
        for row in range(training_count, len(inputs)):
            predicted = int(probabilities[row, 0] > 0.5) if output_count == 1 else 0
            for output in range(1, output_count):
                predicted = (
                    output if probabilities[row, output] > probabilities[row, predicted] else predicted
                )
            accuracy += weights[row] * (predicted == labels[row])
        stalled += 1
        if accuracy > best_accuracy:
            best = parameters.copy()
            best_accuracy = accuracy
            stalled = 0
        if stalled > patience:
            break
    return best
