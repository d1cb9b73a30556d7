"""Compiled growing and reading of classification trees.

All trees of a forest share flat arrays. A node's children are `left` and `left + 1`; a leaf has `left` 0.
"""

from collections.abc import Sequence

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from radloom.core.jit import helper, kernel

Trees = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each tree's root, and each node's left child, column, threshold and class proportions."""

_index = np.uint64  # Unsigned indices spare Numba's test for negative ones.


def join_trees(parts: Sequence[Trees]) -> Trees:
    """Single trees as one forest."""
    _, left, split, threshold, proportions = (np.concatenate(part) for part in zip(*parts, strict=True))
    sizes = [len(part[1]) for part in parts]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    return roots, np.where(left, left + np.repeat(roots, sizes), 0), split, threshold, proportions


def check_trees(roots: np.ndarray, left: np.ndarray, split: np.ndarray, column_count: int) -> None:
    """Compiled code follows these indices unchecked, so each must lead onwards within its own tree."""
    bounds = np.append(roots, len(left)).astype(np.int64)
    if bounds[0] != 0 or (np.diff(bounds) <= 0).any():
        raise ValueError("roots_ must rise from 0, within the nodes")
    ends = np.repeat(bounds[1:], np.diff(bounds))
    if ((left != 0) & ((left <= np.arange(len(ends))) | (left >= ends - 1))).any():
        raise ValueError("left_ must lead to later nodes of the same tree")
    if split.min() < 0 or split.max() >= column_count:
        raise ValueError(f"split_ must be positions among {column_count} columns")


@helper
def advance_generator(state: np.uint64) -> np.uint64:
    """Knuth's 64-bit linear congruential generator. Only its high bits are used."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@helper
def draw_below(state: np.uint64, limit: int) -> np.uint64:
    return ((state >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)


@kernel
def grow_classification_trees(
    columns: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    class_count: int,
    tree_count: int,
    candidate_count: int,
    max_depth: int,
    min_leaf_size: int,
    bootstrap: bool,
    seed: int,
) -> Trees:
    """Grow trees by Gini impurity on `columns` (columns × rows), trying `candidate_count` at each node.

    `order` sorts each column. If it is empty, each column offers one random cut, as in extra trees.
    It is one function because passing arrays to helpers costs as much as a small node's whole search.
    """
    column_count, row_count = columns.shape
    ranks = np.empty(order.shape, np.uint32)
    for column in range(len(order)):
        for rank in range(row_count):
            ranks[column, order[column, rank]] = rank
    capacity = tree_count * 2 * row_count
    roots = np.empty(tree_count, np.int32)
    left = np.empty(capacity, np.int32)
    split = np.empty(capacity, np.int32)
    threshold = np.empty(capacity)
    proportions = np.empty((capacity, class_count))
    rows = np.empty(row_count, np.uint32)
    right_rows = np.empty(row_count, np.uint32)
    pool = np.empty(column_count, np.uint32)
    mass = np.empty(row_count)
    gathered = np.empty(row_count)
    below = np.empty(class_count)
    node_mass = np.empty((class_count, row_count))
    present = np.zeros((row_count + 63) // 64, np.uint64)
    stack = np.empty((row_count + 1, 4), np.int64)
    for column in range(column_count):
        pool[column] = column
    state = advance_generator(np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1))
    node_count = 0

    for tree in range(tree_count):
        for row in range(row_count):
            mass[row] = 0.0 if bootstrap else weights[row]
        for _ in range(row_count if bootstrap else 0):
            state = advance_generator(state)
            sampled_row = draw_below(state, row_count)
            mass[sampled_row] += weights[sampled_row]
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
            node = _index(stack[height, 0])
            start = stack[height, 1]
            size = stack[height, 2]
            depth = stack[height, 3]
            for label in range(class_count):
                proportions[node, label] = 0.0
            for offset in range(size):
                member = rows[_index(start + offset)]
                proportions[node, _index(labels[member])] += mass[member]
            total = squares = 0.0
            present_count = 0
            for label in range(class_count):
                total += proportions[node, label]
                squares += proportions[node, label] ** 2
                present_count += proportions[node, label] > 0

            best = -1.0
            best_column = _index(0)
            best_threshold = 0.0
            varying_count = 0
            divisible = present_count > 1 and depth < max_depth and size >= 2 * min_leaf_size
            for label in range(class_count if divisible and not len(order) else 0):
                for offset in range(size):
                    member = rows[_index(start + offset)]
                    node_mass[label, offset] = mass[member] if labels[member] == label else 0.0
            for attempt in range(column_count if divisible else 0):
                state = advance_generator(state)
                pick = _index(attempt) + draw_below(state, column_count - attempt)
                tried = pool[pick]
                pool[pick], pool[attempt] = pool[attempt], tried
                weight_below = squares_below = 0.0
                if len(order):
                    # A bit for each rank sorts the node's rows in one pass.
                    for offset in range(size):
                        position = _index(ranks[tried, rows[_index(start + offset)]])
                        present[position >> _index(6)] |= _index(1) << (position & _index(63))
                    for label in range(class_count):
                        below[label] = 0.0
                    squares_above = squares
                    low = np.inf
                    high = np.inf
                    below_count = 0
                    top = best
                    top_threshold = best_threshold
                    for word in range(len(present)):
                        bits = present[word]
                        present[word] = 0
                        while bits:
                            following = _index(order[tried, _index(64 * word) + trailing_zeros(bits)])
                            bits &= bits - _index(1)
                            value = columns[tried, following]
                            weight_above = total - weight_below
                            purity = squares_below * weight_above + squares_above * weight_below
                            purity /= weight_below * weight_above
                            allowed = (
                                (value > high)
                                & (below_count >= min_leaf_size)
                                & (size - below_count >= min_leaf_size)
                            )
                            candidate_purity = purity if allowed else -1.0
                            top_threshold = (high + value) / 2 if candidate_purity > top else top_threshold
                            top = candidate_purity if candidate_purity > top else top
                            kind = _index(labels[following])
                            weight = mass[following]
                            squares_below += weight * (2 * below[kind] + weight)
                            squares_above -= weight * (2 * (proportions[node, kind] - below[kind]) - weight)
                            below[kind] += weight
                            weight_below += weight
                            low = min(low, value)
                            high = value
                            below_count = below_count + 1
                else:
                    low = np.inf
                    high = -np.inf
                    for offset in range(size):
                        value = columns[tried, rows[_index(start + offset)]]
                        gathered[offset] = value
                        low = min(low, value)
                        high = max(high, value)
                    state = advance_generator(state)
                    top_threshold = low + (high - low) * np.float64(draw_below(state, 1 << 30)) / (1 << 30)
                    squares_above = 0.0
                    below_count = 0
                    for label in range(class_count):
                        weight = 0.0
                        below_count = 0
                        for offset in range(size):
                            weight += node_mass[label, offset] * np.float64(gathered[offset] <= top_threshold)
                            below_count += gathered[offset] <= top_threshold
                        weight_below += weight
                        squares_below += weight**2
                        squares_above += (proportions[node, label] - weight) ** 2
                    top = squares_below / weight_below + squares_above / (total - weight_below)
                    top = top if min(below_count, size - below_count) >= min_leaf_size else -1.0
                best_column = _index(tried) if top > best else best_column
                best_threshold = top_threshold if top > best else best_threshold
                best = top if top > best else best
                varying_count += high > low
                if varying_count == candidate_count:
                    break

            for label in range(class_count):
                proportions[node, label] /= total
            left_count = right_count = 0
            for offset in range(size if best >= 0 else 0):
                member = rows[_index(start + offset)]
                rows[_index(start + left_count)] = member
                right_rows[_index(right_count)] = member
                goes_left = columns[best_column, member] <= best_threshold
                left_count = left_count + goes_left
                right_count = right_count + 1 - goes_left
            for offset in range(right_count):
                rows[_index(start + left_count + offset)] = right_rows[offset]
            left[node] = 0
            split[node] = best_column
            threshold[node] = best_threshold
            if left_count and right_count:
                left[node] = node_count
                for side in range(2):
                    stack[height, 0], stack[height, 1] = node_count, start + side * left_count
                    stack[height, 2], stack[height, 3] = right_count if side else left_count, depth + 1
                    node_count = node_count + 1
                    height = height + 1
    return roots, left[:node_count], split[:node_count], threshold[:node_count], proportions[:node_count]


@kernel
def average_leaves(
    values: np.ndarray,
    roots: np.ndarray,
    left: np.ndarray,
    split: np.ndarray,
    threshold: np.ndarray,
    proportions: np.ndarray,
) -> np.ndarray:
    """Rows × classes: the mean over trees of the leaf that each row reaches. No index is checked."""
    row_count = len(values)
    means = np.zeros((row_count, proportions.shape[1]))
    reached = np.empty(row_count, np.uint32)
    for root in roots:
        for row in range(row_count):
            reached[row] = root
        # All rows descend together, so that no branch depends on the data.
        moving = True
        while moving:
            moving = False
            for row in range(row_count):
                node = reached[row]
                child = left[node] + (values[row, _index(split[node])] > threshold[node])
                reached[row] = child if left[node] else node
                moving |= left[node] != 0
        for row in range(row_count):
            for label in range(proportions.shape[1]):
                means[row, label] += proportions[reached[row], label]
    for row in range(row_count):
        for label in range(proportions.shape[1]):
            means[row, label] /= len(roots)
    return means
