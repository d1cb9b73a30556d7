"""Results by subgroup: which patients form each group, and how the held-out scores do within it."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError
from radloom.io.tables.files import read_table, to_numbers
from radloom.models.evaluation.analysis import Analysis
from radloom.models.evaluation.group_metrics import tabulate_groups
from radloom.models.validation.within_site import MAX_SITES, get_case_sites
from radloom.study.config import Study
from radloom.study.dataset import StudyInputs
from radloom.tabular.covariates import find_column_in_tables, get_patient_sites
from radloom.tabular.encoding import normalise_levels, resolve_columns
from radloom.tabular.patient_table import PatientTable, index_by_patient

_MAX_NUMERIC_LEVELS = 5


def read_subgroups(study: Study, inputs: StudyInputs) -> dict[str, pd.Series]:
    """Return each variable's groups, indexed by patient. Invalid names raise before any extraction."""
    sites = inputs.patient_covariates.sites
    data = inputs.data
    requested = study.subgroups
    if requested is None:
        requested = (
            *inputs.clinical,
            *([str(sites.name)] if sites is not None and sites.nunique() > 1 else []),
        )
    if not requested:
        return {}
    patient_tables = [
        inputs.outcomes,
        data
        if isinstance(data, PatientTable)
        else index_by_patient(read_table(data.path), data.path, None, trust=study.trust),
    ]
    patients = inputs.outcome_values.dropna(subset=[inputs.target.column]).index
    groups = {}
    for name in requested:
        is_pattern = "*" in name and name not in inputs.clinical
        patient_table, column = (
            (patient_tables[0], name)
            if is_pattern
            else find_column_in_tables(patient_tables, name, "a subgroup")
        )
        for variable in resolve_columns(patient_table, [name], "subgroups") if is_pattern else [column]:
            if variable in inputs.target.values or variable == patient_table.id_column:
                raise RadloomError(
                    f"{variable!r} is the outcome or the id, so it forms no subgroups. Remove it."
                )
            is_site = sites is not None and variable == sites.name
            groups[variable] = (
                sites
                if is_site
                else _assign_groups(patient_table, variable, patients, inputs.encoded.classes)
            )
    return groups


def _assign_groups(
    patient_table: PatientTable, column: str, patients: pd.Index, categories: Collection[str]
) -> pd.Series:
    cells = patient_table.table.loc[patient_table.table.index.isin(patients), [column]]
    levels = normalise_levels(cells[column])
    numbers = to_numbers(cells, patient_table.path)[0][column]
    numbers = numbers[np.isfinite(numbers)]
    if (
        column not in categories
        and numbers.nunique() > _MAX_NUMERIC_LEVELS
        and 2 * len(numbers) >= levels.count()
    ):
        means = numbers.groupby(level=0).mean()
        cutoff = means.quantile(0.5, interpolation="lower")
        cutoff = means[means < cutoff].max() if cutoff == means.max() > means.min() else cutoff
        return (means > cutoff).map({False: f"{cutoff:g} or less", True: f"over {cutoff:g}"})
    if levels.nunique() > MAX_SITES:
        raise RadloomError(
            f"{patient_table.path}: {column!r} has over {MAX_SITES} levels, too many for subgroups. "
            "Merge some."
        )
    patient_levels = levels.dropna().groupby(level=0)
    return patient_levels.first().mask(patient_levels.nunique() > 1, "mixed")


def compute_subgroup_results(
    groups: dict[str, pd.Series], analysis: Analysis, site_column: str | None
) -> pd.DataFrame | None:
    """A row for each `variable` and `level`. Patients without a value form the blank level."""
    tables = []
    for name, levels in groups.items():
        by_case = get_case_sites(analysis.outcome, get_patient_sites(levels, pd.Index(analysis.ids)))
        table = tabulate_groups(analysis.validation, by_case, are_sites=name == site_column)
        table = table.rename(columns={"site": "level"})
        table.insert(0, "variable", name)
        tables.append(
            table.drop(columns="weight").sort_values(
                "level", key=lambda level_names: level_names == "", kind="stable"
            )
        )
    return pd.concat(tables, ignore_index=True) if tables else None
