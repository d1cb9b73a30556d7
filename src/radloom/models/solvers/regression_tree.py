"""Compiled growing of regression and survival trees, in the flat arrays of the classification trees."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from radloom.core.jit import summing_kernel
from radloom.models.solvers.classification_tree import Trees, advance_generator, draw_below

_index = np.uint64  # Unsigned indices spare Numba's test for negative ones.
_MIN_GAIN = 1e-12


@summing_kernel
def grow_regression_trees(
    columns: np.ndarray,
    order: np.ndarray,
    ranks: np.ndarray,
    targets: np.ndarray,
    risk_set_counts: np.ndarray,
    masses: np.ndarray,
    candidate_count: int,
    max_depth: int,
    min_leaf_size: int,
    seed: int,
) -> Trees:
    """Grow a tree on `columns` (columns × rows) for each row of `masses`: how often each row was drawn.

    `order` sorts each column, and `ranks` is its inverse. With `risk_set_counts` empty, splits minimise the
    squared error of `targets`, and a leaf holds their mean. Otherwise `targets` are events, `risk_set_counts`
    counts the event times at which each row was at risk and must be ascending, splits maximise the log-rank
    statistic, and a leaf holds its mean cumulative hazard.
    """
    column_count, row_count = columns.shape
    is_survival = len(risk_set_counts) > 0
    capacity = len(masses) * (2 * row_count // min_leaf_size + 1)
    time_count = risk_set_counts.max() if is_survival else 0
    roots = np.empty(len(masses), np.int32)
    left = np.empty(capacity, np.int32)
    split = np.empty(capacity, np.int32)
    threshold = np.empty(capacity)
    leaves = np.empty((capacity, 1))
    rows = np.empty(row_count, np.uint64)
    right_rows = np.empty(row_count, np.uint64)
    step_counts = np.zeros(row_count, np.uint64)
    residuals = np.empty(row_count)
    at_risk = np.empty(time_count)
    factors = np.empty(time_count)
    left_at_risk = np.empty(time_count)
    present = np.zeros((row_count + 63) // 64, np.uint64)
    stack = np.empty((row_count + 1, 4), np.int64)
    pool = np.arange(column_count)
    state = advance_generator(np.uint64(seed))
    node_count = 0

    for tree in range(len(masses)):
        mass = masses[tree]
        in_bag_count = 0
        for row in range(row_count):
            rows[_index(in_bag_count)] = row
            in_bag_count += mass[row] > 0
        roots[tree] = node_count
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = node_count, 0, in_bag_count, 0
        node_count = node_count + 1
        height = 1
        while height:
            height -= 1
            node = stack[height, 0]
            start = stack[height, 1]
            size = stack[height, 2]
            depth = stack[height, 3]
            members = rows[start : start + size]
            total = 0.0
            mean = 0.0
            for member in members:
                total = total + mass[member]
                mean = mean + mass[member] * targets[member]
            mean = mean / total
            step_count = 0
            if is_survival:
                # The number at risk, and the variance's factor, at each of the node's event times.
                remaining = total
                event_count = 0.0
                leaving = 0.0
                hazard = 0.0
                mean = 0.0
                first = 0
                for offset in range(size):
                    member = members[offset]
                    event_count = event_count + mass[member] * targets[member]
                    leaving = leaving + mass[member]
                    if offset + 1 < size and risk_set_counts[members[offset + 1]] == risk_set_counts[member]:
                        continue
                    if event_count:
                        rate = event_count / remaining
                        hazard = hazard + rate
                        mean = mean + rate * (time_count + 1 - risk_set_counts[member]) / time_count
                        at_risk[step_count] = remaining
                        factors[step_count] = rate * (1 - rate) / max(remaining - 1, 1.0)
                        step_count += 1
                    for tied in range(first, offset + 1):
                        residuals[members[tied]] = targets[members[tied]] - hazard
                        step_counts[members[tied]] = step_count
                    remaining = remaining - leaving
                    event_count = 0.0
                    leaving = 0.0
                    first = offset + 1
            else:
                for member in members:
                    residuals[member] = targets[member] - mean

            best = _MIN_GAIN
            best_column = _index(0)
            best_threshold = 0.0
            varying_count = 0
            for attempt in range(column_count if depth < max_depth and size >= 2 * min_leaf_size else 0):
                state = advance_generator(state)
                pick = _index(attempt) + draw_below(state, column_count - attempt)
                pool[pick], pool[attempt] = pool[attempt], pool[pick]
                tried = _index(pool[attempt])
                # A bit for each rank sorts the node's rows in one pass.
                for member in members:
                    rank = _index(ranks[tried, member])
                    present[rank >> _index(6)] |= _index(1) << (rank & _index(63))
                for step in range(step_count):
                    left_at_risk[step] = 0.0
                residual_sum = variance = weight = 0.0
                below_count = 0
                lowest = np.inf
                last = np.inf
                for word in range(len(present)):
                    bits = present[word]
                    present[word] = 0
                    while bits:
                        member = _index(order[tried, _index(64 * word) + trailing_zeros(bits)])
                        bits &= bits - _index(1)
                        value = columns[tried, member]
                        member_mass = mass[member]
                        # The margin gives a tie to the first cut, whatever the rounding.
                        is_better = (residual_sum * residual_sum > best * (1 + 1e-9) * variance) & (
                            variance > 1e-9
                        )
                        if (
                            is_better
                            & (value > last)
                            & (below_count >= min_leaf_size)
                            & (size - below_count >= min_leaf_size)
                        ):
                            best = residual_sum * residual_sum / variance
                            best_column = tried
                            middle = last / 2 + value / 2
                            best_threshold = middle if middle < value else last
                        residual_sum = residual_sum + member_mass * residuals[member]
                        weight = weight + member_mass
                        if is_survival:
                            added = 0.0
                            for time in range(step_counts[member]):
                                added += factors[time] * (
                                    at_risk[time] - 2 * left_at_risk[time] - member_mass
                                )
                                left_at_risk[time] += member_mass
                            variance += member_mass * added
                        else:
                            variance = weight * (total - weight)
                        below_count = below_count + 1
                        lowest = min(lowest, value)
                        last = value
                varying_count += last > lowest
                if varying_count == candidate_count:
                    break

            left[node] = 0
            split[node] = best_column
            threshold[node] = best_threshold
            leaves[node, 0] = mean
            if best > _MIN_GAIN:
                left_count = right_count = 0
                for member in members:
                    members[_index(left_count)] = member
                    right_rows[_index(right_count)] = member
                    goes_left = columns[best_column, member] <= best_threshold
                    left_count = left_count + goes_left
                    right_count = right_count + 1 - goes_left
                for offset in range(right_count):
                    members[_index(left_count + offset)] = right_rows[offset]
                left[node] = node_count
                for side in range(2):
                    stack[height, 0], stack[height, 1] = node_count, start + side * left_count
                    stack[height, 2], stack[height, 3] = right_count if side else left_count, depth + 1
                    node_count = node_count + 1
                    height = height + 1
    return roots, left[:node_count], split[:node_count], threshold[:node_count], leaves[:node_count]
