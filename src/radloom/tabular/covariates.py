"""Each patient's site and date, and the covariates that ComBat preserves."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import find_column, to_numbers
from radloom.models.combat import MIN_SITE_ROW_COUNT
from radloom.models.outcomes import Outcome
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.fold_preprocessing import ComBatConfig
from radloom.models.validation.within_site import MAX_SITES, UNKNOWN_SITE
from radloom.tabular.encoding import EncodedVariables, encode_variables, match_levels, normalise_levels
from radloom.tabular.id_collisions import check_one_site_per_id
from radloom.tabular.leakage import find_leaking_columns
from radloom.tabular.patient_table import PatientTable, merge_patient_rows, normalise_label


@dataclass(frozen=True)
class CovariateConfig:
    """The options that name site, date and ComBat columns, as the study keys of the same names."""

    site: str | None
    combat: ComBatConfig | None
    validation: ValidationConfig
    trust: tuple[str, ...] = ()


def find_column_in_tables(
    patient_tables: Sequence[PatientTable], name: str, role: str
) -> tuple[PatientTable, str]:
    """Return the first table that has the column, and its name there."""
    patient_table = next(
        (candidate for candidate in patient_tables if find_column(candidate.table, name)), patient_tables[0]
    )
    return patient_table, patient_table.get_column(name, role)


def check_site_column(patient_tables: Sequence[PatientTable], name: str) -> None:
    """Raise if an id occurs at several sites in any table that has the column `name`."""
    for patient_table in patient_tables:
        if column := find_column(patient_table.table, name):
            check_one_site_per_id(patient_table.table[column], patient_table.path)


def read_sites(
    patient_tables: Sequence[PatientTable], name: str, training_sites: Collection[str] = ()
) -> pd.Series:
    """Return the site of each patient who has one, spelled as in `training_sites` if it is there."""
    check_site_column(patient_tables, name)
    patient_table, column = find_column_in_tables(patient_tables, name, "the site")
    sites = match_levels(patient_table.table[column], training_sites).to_frame(column)
    sites = merge_patient_rows(sites, patient_table.path)[column].dropna()
    if sites.nunique() > MAX_SITES:
        raise RadloomError(
            f"{patient_table.path}: {column!r} names over {MAX_SITES} sites. Is it the right column?"
        )
    return sites


def get_patient_sites(sites: pd.Series, patients: pd.Index) -> np.ndarray:
    return sites.reindex(patients).fillna(UNKNOWN_SITE).to_numpy(dtype=str)


@dataclass(frozen=True)
class PatientCovariates:
    """Each part is by patient, and is None unless the study asks for it."""

    sites: pd.Series | None
    dates: pd.Series | None
    covariates: pd.DataFrame
    encoded: list[EncodedVariables]
    combat: ComBatConfig | None
    roles: dict[str, str]
    """The columns that were read, none of which is a feature."""

    @classmethod
    def read(
        cls,
        config: CovariateConfig,
        patient_tables: Sequence[PatientTable],
        patients: pd.Index,
        outcome: Collection[str],
        categorical: Collection[str],
    ) -> PatientCovariates:
        """`patients` have an outcome, which the columns `outcome` hold."""
        roles = {}
        encoded = []
        covariates = pd.DataFrame(index=patients)
        combat = config.combat

        def register_column(name: str, role: str) -> tuple[PatientTable, str]:
            patient_table, column = find_column_in_tables(patient_tables, name, role)
            if column in outcome or column == patient_table.id_column:
                raise RadloomError(
                    f"{column!r} cannot be {role}, since it is the outcome or the id. A model must be able "
                    "to score a patient whose outcome is unknown. Name another column."
                )
            roles[column] = role
            return patient_table, column

        for name in combat.covariates if combat else ():
            patient_table, column = register_column(name, "a covariate of ComBat")
            encoded.append(encode_variables(patient_table, [column], categorical, config.trust))
            values = merge_patient_rows(encoded[-1].values, patient_table.path).reindex(patients)
            covariates[values.columns] = values
        sites = (
            read_sites(patient_tables, register_column(config.site, "the site")[1]) if config.site else None
        )
        if sites is not None:
            _check_sites(sites, patients, config)
            if combat and combat.reference is not None:
                combat = combat.model_copy(
                    update={"reference": _match_reference_site(combat.reference, sites)}
                )
        validation_config = config.validation
        dates = (
            _read_dates(*register_column(validation_config.date, "the date"), patients)
            if validation_config.date
            else None
        )
        return cls(sites, dates, covariates, encoded, combat, roles)

    def check_covariates(self, patients: pd.Index, outcome: Outcome) -> None:
        """Raise if a ComBat covariate leaks the outcome. `trust` does not apply here."""
        for name, values in self.covariates.reindex(patients).items():
            if find_leaking_columns(values.to_frame(), outcome):
                raise RadloomError(
                    f"ComBat's covariate {name!r} all but copies the outcome, which it would write into "
                    "the features. Remove it."
                )

    def select_latest_patients(self, patients: pd.Index, config: CovariateConfig) -> list[str]:
        """Return the ids of the temporal hold-out. Patients of one date stay together."""
        if self.dates is None:
            return []
        dates = self.dates[patients.unique()]
        validation_config = config.validation.with_defaults(1)
        if validation_config.test_from is None:
            first_test_date = np.sort(dates)[-max(round(len(dates) * (validation_config.test_share or 0)), 1)]
        else:
            (first_test_date,) = _parse_times(
                pd.Series([validation_config.test_from]), dates.dtype.kind == "f", Path("test_from")
            )
        if (
            pd.isna(first_test_date)
            or (dates >= first_test_date).all()
            or not (dates >= first_test_date).any()
        ):
            raise RadloomError(
                f"The dates in {validation_config.date!r} run from {dates.min()} to {dates.max()}, "
                "and cannot be split at "
                f"{validation_config.test_from or first_test_date}. "
                "Give --test-from (`test_from` in a study file) between them."
            )
        return list(dates.index[dates >= first_test_date])

    def check_site_sizes(self, training: pd.Index, diagnostics: DiagnosticLog) -> None:
        if self.combat is None or self.sites is None:
            return
        sizes = self.sites.reindex(training).value_counts()
        if self.combat.reference is not None and sizes.get(self.combat.reference, 0) < MIN_SITE_ROW_COUNT:
            raise RadloomError(
                f"The reference site {self.combat.reference!r} has under {MIN_SITE_ROW_COUNT} training rows. "
                "Name a larger one."
            )
        if len(small := sizes.index[sizes < MIN_SITE_ROW_COUNT]):
            diagnostics.add_warning(
                f"ComBat needs {MIN_SITE_ROW_COUNT} training rows of a site, so {format_list(small)} count "
                "as unseen."
            )


def _check_sites(sites: pd.Series, patients: pd.Index, config: CovariateConfig) -> None:
    ids_without_site = patients.difference(sites.index)
    if len(ids_without_site) == len(patients) or (
        len(ids_without_site) and config.validation.method == "sites"
    ):
        raise RadloomError(
            f"{format_list(ids_without_site)} have no {sites.name!r}, "
            "so no site can be left out or set apart. Fill "
            "it in."
        )


def _match_reference_site(name: str, sites: pd.Series) -> str:
    spellings = {normalise_label(site): site for site in sites.unique()}
    if normalise_label(name) not in spellings:
        raise RadloomError(f"There is no site {name!r} to refer to. {suggest_name(name, spellings.values())}")
    return spellings[normalise_label(name)]


def _parse_times(cells: pd.Series, are_numbers: bool, path: Path) -> pd.Series:
    if are_numbers:
        return to_numbers(cells.astype(object).to_frame(), path)[0].iloc[:, 0]
    return pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)


def _read_dates(patient_table: PatientTable, column: str, patients: pd.Index) -> pd.Series:
    cells = normalise_levels(patient_table.table[column]).to_frame(column)
    texts = merge_patient_rows(cells, patient_table.path)[column].reindex(patients).fillna("")
    dates = _parse_times(
        texts, not to_numbers(texts.astype(object).to_frame(), patient_table.path)[1], patient_table.path
    )
    if len(invalid := texts[dates.isna()]):
        raise RadloomError(
            f"{patient_table.path}: {column!r} is no date for {format_list(invalid.index, 3)}: the first has "
            f"{invalid.iloc[0]!r}. Give every patient a date such as 2019-03-31, "
            "or a number such as the year."
        )
    return dates
