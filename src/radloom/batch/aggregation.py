"""Building the feature table, with features aggregated over lesions, channels and time points."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radloom.batch.case_task import CaseResult
from radloom.batch.operations import Operation
from radloom.batch.protocol import Change, Combination, ExtractionProtocol, Fusion
from radloom.cohort.cases import Case
from radloom.core.errors import RadloomError

_CHANGE_NAMES = {"absolute": "change", "relative": "relative-change"}


def build_feature_table(
    requests: Sequence[tuple[Operation, Case]],
    results: Sequence[CaseResult | str],
    columns: Mapping[Operation, list[tuple[str, str]]],
    protocol: ExtractionProtocol,
) -> pd.DataFrame:
    """Return a table indexed by patient id, with a row for each patient who has any result."""
    combinations = protocol.lesions.combine if protocol.lesions else ("largest",)
    labels = [f"lesions-{combination}__" if protocol.lesions else "" for combination in combinations]
    header: list[str] = []
    column_slices: dict[tuple[Operation, str], slice] = {}
    grouped_results: dict[tuple[str, Operation, str], list[CaseResult | str]] = {}
    for (operation, case), result in zip(requests, results, strict=True):
        grouped_results.setdefault((case.patient_id, operation, case.tail), []).append(result)
        if (operation, case.tail) not in column_slices:
            names = [head + case.tail + label + rest for label in labels for head, rest in columns[operation]]
            column_slices[operation, case.tail] = slice(len(header), len(header) + len(names))
            header += names
    rows: dict[str, NDArray] = {}
    for (patient, operation, tail), lesion_results in grouped_results.items():
        successes = [result for result in lesion_results if isinstance(result, CaseResult)]
        # If one lesion failed, an aggregate of the others would misrepresent the patient.
        if len(successes) == len(lesion_results):
            values = np.vstack([result.values for result in successes])
            volumes = np.hstack([result.volumes for result in successes])
            row = rows.setdefault(patient, np.full(len(header), np.nan))
            row[column_slices[operation, tail]] = np.hstack(
                [combine_lesions(values, volumes, combination) for combination in combinations]
            )
    table = pd.DataFrame(np.reshape(list(rows.values()), (len(rows), len(header))), list(rows), header)
    averages = [fusion for fusion in protocol.fuse if fusion.level == "average"]
    table = pd.concat([table, *(average_channels(table, fusion) for fusion in averages)], axis=1)
    if (change := protocol.change) is None:
        return table
    longitudinal = [
        operation
        for operation in columns
        if has_both_times((case for requested, case in requests if requested == operation), change)
    ]
    longitudinal_names = {operation.name for operation in longitudinal}
    heads = [head for operation in longitudinal for head, _ in columns[operation]]
    heads += [
        f"{fusion.pair}__average__" for fusion in averages if longitudinal_names >= set(fusion.channels)
    ]
    return pd.concat([table, *_iter_changes(table, dict.fromkeys(heads), change)], axis=1)


def combine_lesions(values: NDArray, volumes: NDArray, combination: Combination) -> NDArray:
    """Reduce `values`, a row for each lesion, to one row. A NaN is omitted from its column."""
    if combination == "largest":
        return values[volumes.argmax()]
    if combination in ("min", "max"):
        return (np.fmin if combination == "min" else np.fmax).reduce(values)
    weights = ~np.isnan(values) * (volumes[:, None] if combination == "weighted" else 1.0)
    totals = weights.sum(axis=0)
    return np.nansum(values * weights, axis=0) / np.where(totals > 0, totals, np.nan)


def _select_by_prefix(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """Return the columns that start with `prefix`, renamed without it."""
    return table.loc[:, table.columns.str.startswith(prefix)].rename(columns=lambda name: name[len(prefix) :])


def _align_by_prefix(table: pd.DataFrame, first: str, second: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    return _select_by_prefix(table, first).align(_select_by_prefix(table, second), join="inner", axis=1)


def average_channels(table: pd.DataFrame, fusion: Fusion) -> pd.DataFrame:
    first, second = _align_by_prefix(table, *(f"{channel}__" for channel in fusion.channels))
    if not first.shape[1]:
        raise RadloomError(
            f"The channels {fusion.pair} share no feature to average. Select the same features for both."
        )
    return ((first + second) / 2).add_prefix(f"{fusion.pair}__average__")


def has_both_times(cases: Iterable[Case], change: Change) -> bool:
    """Return whether the column prefixes of `cases` include both time points of `change`."""
    return {change.before, change.after} <= {
        case.timepoint for case in cases if case.tail.startswith(f"{case.timepoint}__")
    }


def _iter_changes(table: pd.DataFrame, heads: Iterable[str], change: Change) -> Iterator[pd.DataFrame]:
    for head in heads:
        before, after = _align_by_prefix(table, f"{head}{change.before}__", f"{head}{change.after}__")
        if not before.shape[1]:
            raise RadloomError(
                f"{head.strip('_') or 'The cohort'} has no lesion or region of one name at both "
                f"{change.before!r} and {change.after!r}. Use the same names, or pool them with `lesions`."
            )
        for kind in change.kinds:
            scale = before.abs().replace(0, np.nan) if kind == "relative" else 1
            yield ((after - before) / scale).add_prefix(f"{head}{_CHANGE_NAMES[kind]}__")
