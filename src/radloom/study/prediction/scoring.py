"""Scoring new patients with a saved model, from a feature table or from their scans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.batch.protocol import ExtractionProtocol
from radloom.batch.provenance import ExtractionRecord, check_same_settings
from radloom.cohort.manifest import is_cohort, read_cohort
from radloom.core.errors import RadloomError, format_list
from radloom.features.naming import is_feature_name
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import find_column, read_table, to_numbers
from radloom.models.trained.model import Model
from radloom.runtime.context import RunContext
from radloom.study.dataset import require_some_case
from radloom.study.prediction.input_checks import (
    check_category_coding,
    check_empty_inputs,
    check_training_range,
)
from radloom.study.prediction.new_values import check_new_values
from radloom.tabular.column_selection import warn_of_unparsed_cells
from radloom.tabular.covariates import find_column_in_tables, get_patient_sites, read_sites
from radloom.tabular.encoding import make_indicator, match_levels, read_numbers
from radloom.tabular.layouts import to_wide_layout
from radloom.tabular.patient_table import PatientTable, index_by_patient, merge_patient_rows

_MAX_MISSING_FRACTION = 0.5
_EXTRA_FEATURE_COUNT = 32


@dataclass(frozen=True)
class PredictionResult:
    scores: pd.DataFrame
    """`patient_id`, `score`, `n_missing` (the number of imputed inputs), and what the outcome adds."""
    problems: pd.DataFrame
    ids: pd.Index
    """The patient id of each input row. The fields below are by input row too."""
    features: pd.DataFrame | None
    """A sample wide enough to find duplicate rows, which one or two inputs are not. None without outcomes."""
    raw: np.ndarray
    has_score: np.ndarray
    outside: np.ndarray | None
    trained_on: np.ndarray | None
    """None if the model cannot tell, or no outcomes were given."""


class PredictionInput:
    """The files of new patients, read and checked against a model. No scan is opened before `score`."""

    def __init__(
        self,
        model: Model,
        path: Path,
        *,
        id_column: str | None = None,
        clinical: Path | None = None,
        outcomes: Path | None = None,
        site: str | None = None,
        tables: Mapping[Path, pd.DataFrame] | None = None,
        allow_outside: bool = False,
        trust: Sequence[str] = (),
        context: RunContext,
    ) -> None:
        """A data frame in `tables` replaces the file at its path.

        `allow_outside` scores data that lie outside the training range, or lack most inputs. `trust` names
        columns, such as a lesion's `site`, in which one patient's rows may differ.
        """
        self.model = model
        self.path = path
        self.diagnostics = DiagnosticLog()
        self._context = context
        self.site = site or (model.card.combat.site if model.card.combat else None)
        if site and not (outcomes or model.card.combat):
            raise RadloomError(
                "This model has no ComBat, so --site is of use only with --outcomes. Remove it."
            )
        self._allow_outside = allow_outside
        tables = tables or {}
        table = tables[path] if path in tables else read_table(path, float_columns=model.measured)
        table = to_wide_layout(table, path, id_column)

        def open_table(other_path: Path) -> PatientTable:
            if other_path.resolve() == path.resolve():
                return primary_table
            cells = tables[other_path] if other_path in tables else read_table(other_path, joined_to=table)
            id_name = (id_column and find_column(cells, id_column)) or _find_training_id_column(cells, model)
            return index_by_patient(cells, other_path, id_name, trust=trust)

        self.features: PatientTable | None = None
        if is_cohort(table):
            primary_table = index_by_patient(table, path, None, trust=trust)
        else:
            is_single_file = all(
                other_path.resolve() == path.resolve() for other_path in (clinical, outcomes) if other_path
            )
            primary_table = self.features = index_by_patient(
                table,
                path,
                id_column or _find_training_id_column(table, model),
                may_number=is_single_file,
                trust=trust,
            )
        self.patients = primary_table.table.index if self.features else primary_table.table.index.unique()
        self.outcomes = open_table(outcomes) if outcomes else None
        self.patient_tables = [
            candidate
            for candidate in (open_table(clinical) if clinical else None, primary_table, self.outcomes)
            if candidate
        ]
        self._has_unseen_level = np.zeros(len(self.patients), bool)
        self._variables = self._read_variables()
        if not allow_outside:
            check_new_values(model, self.patient_tables, self.patients)

    def _align_to_patients(self, patient_table: PatientTable, values: pd.Series) -> pd.Series:
        if patient_table is self.features:
            return values
        return merge_patient_rows(values.to_frame(), patient_table.path).iloc[:, 0].reindex(self.patients)

    def _read_variables(self) -> dict[str, np.ndarray]:
        card = self.model.card
        variables = dict[str, np.ndarray]()

        def has_column(name: str) -> bool:
            return any(find_column(patient_table.table, name) for patient_table in self.patient_tables)

        # The feature table of a result directory has its categories encoded already.
        sources = {name: card.get_variable(name) for name in self.model.variables}
        sources = {
            name: source if has_column(source) or not has_column(name) else name
            for name, source in sources.items()
        }
        needed = list(dict.fromkeys(sources.values()))
        if card.combat:
            needed.append(self.site or "")
        if missing_names := [name for name in needed if not has_column(name)]:
            raise RadloomError(
                f"The model also needs {format_list(missing_names)}. "
                "Give a sheet of them with --clinical-table."
            )
        for source in dict.fromkeys(sources.values()):
            patient_table, column = find_column_in_tables(self.patient_tables, source, "a clinical variable")
            if source not in card.categories:
                numbers = pd.Series(
                    read_numbers(patient_table, column), patient_table.table.index, name=column
                )
                variables[source] = self._align_to_patients(patient_table, numbers).to_numpy(dtype=float)
                continue
            levels = self._read_levels(patient_table, column, card.categories[source])
            for name in (name for name in sources if sources[name] == source):
                variables[name] = make_indicator(levels, name.removeprefix(f"{source}="))
        if card.combat and self.site:
            variables[card.combat.site] = get_patient_sites(
                read_sites(self.patient_tables, self.site, card.combat.sites), self.patients
            )
        return variables

    def _read_levels(
        self, patient_table: PatientTable, column: str, training_levels: Sequence[str]
    ) -> pd.Series:
        levels = self._align_to_patients(
            patient_table, match_levels(patient_table.table[column], training_levels).rename(column)
        )
        if not self._allow_outside:
            check_category_coding(levels, training_levels, patient_table.path)
        if (unseen := (levels.notna() & ~levels.isin(training_levels)).to_numpy()).any():
            self._has_unseen_level |= unseen
            self.diagnostics.add_warning(
                f"No training patient had {format_list(levels[unseen].unique())} for {column!r}, only "
                f"{format_list(training_levels)}. It counts as missing, and the patient as outside.",
                patients=self.patients[unseen].unique(),
            )
        return levels.mask(unseen)

    def score(self, horizons: Sequence[float] = ()) -> PredictionResult:
        model = self.model
        diagnostics = self.diagnostics
        names = self.model.measured
        if horizons:  # Reject an invalid horizon before the extraction.
            model.columns(np.zeros(1), horizons)
        extraction_record = ExtractionRecord(settings=model.card.settings, protocol=model.card.protocol)
        has_same_settings = True
        if self.features:
            table = self.features.table
            values = _read_features(table, names, self.path, diagnostics)
            has_same_settings = check_same_settings(
                extraction_record, names, self.path, self.features.table, diagnostics
            )
        else:
            table = _extract_model_features(
                model, extraction_record, self.path, diagnostics, self._context
            ).reindex(self.patients)
            values = table[names]
        features = None
        if self.outcomes:
            extra_names = [name for name in table.columns.difference(names) if is_feature_name(name)]
            sample = table[extra_names[:: len(extra_names) // _EXTRA_FEATURE_COUNT + 1]]
            features = pd.concat(
                [values, to_numbers(sample, self.path)[0] if self.features else sample], axis=1
            )
        values = pd.concat([values, pd.DataFrame(self._variables, values.index)], axis=1)

        missing = ~np.isfinite(values[model.features])
        # The score of a row that lacks most features would be nearly that of the median training patient.
        missing_fractions = missing[names or model.features].mean(axis=1).to_numpy()
        has_score = (
            missing_fractions < 1 if self._allow_outside else missing_fractions <= _MAX_MISSING_FRACTION
        )
        if not self._allow_outside:
            check_empty_inputs(missing, self.path)
            check_training_range(model, values, self.path, include_measured=not has_same_settings)
        flags: dict[str, np.ndarray] = {}
        outside = trained_on = None
        if model.domain:
            chunks = [model.domain.flag_outside(model.inputs(chunk)) for chunk in model.split_rows(values)]
            counts, is_out_of_range = map(np.concatenate, zip(*chunks, strict=True))
            outside = is_out_of_range | self._has_unseen_level
            flags |= {"outside": outside, "n_outside": counts}
            if self.outcomes and len(model.domain.prints):
                trained_on = np.isin(model.fingerprints(values), model.domain.prints)
        if model.combat and model.card.combat:
            flags["unseen_site"] = ~model.combat.has_sites(values[model.card.combat.site])
        raw = model.raw_score(values)
        scores = _build_score_table(
            model,
            values.index,
            raw,
            has_score,
            {"n_missing": missing.sum(axis=1).to_numpy()} | flags,
            horizons,
        )
        _warn_of_unreliable_scores(scores, values.index[~has_score & (missing_fractions < 1)], diagnostics)
        return PredictionResult(
            scores, diagnostics.problems, values.index, features, raw, has_score, outside, trained_on
        )


def _find_training_id_column(table: pd.DataFrame, model: Model) -> str | None:
    """The id column that the model was trained with, if this table has one of that name."""
    name = model.card.id_column
    return find_column(table, name) if name and not name.startswith("Unnamed: ") else None


def _read_features(
    table: pd.DataFrame, names: list[str], path: Path, diagnostics: DiagnosticLog
) -> pd.DataFrame:
    if missing_names := [name for name in names if name not in table.columns]:
        raise RadloomError(
            f"{path} lacks {len(missing_names)} of the model's {len(names)} features: "
            f"{format_list(missing_names)}. "
            "Give a table made in the same way as the one that the model was trained on."
        )
    numbers, texts = to_numbers(table[names], path)
    # In training, such a column would have been left out as text.
    if unread := [name for name, words in texts.items() if len(words) > max(numbers[name].count(), 1)]:
        raise RadloomError(
            f"{path} has mostly text, such as {texts[unread[0]][0]!r}, in {format_list(unread, 3)}, which "
            "the model needs as numbers. Give plain numbers, with no unit or bracket."
        )
    warn_of_unparsed_cells(texts, diagnostics)
    return numbers


def _extract_model_features(
    model: Model,
    extraction_record: ExtractionRecord,
    path: Path,
    diagnostics: DiagnosticLog,
    context: RunContext,
) -> pd.DataFrame:
    """Extract the channels that the model reads, with the settings that it was trained on."""
    from radloom.batch.channel_loader import list_required_channels
    from radloom.batch.runner import run_extraction

    if not extraction_record.settings:
        raise RadloomError(
            f"{path} lists scans, but this model was made from a feature table with no record of its "
            "settings, and cannot know how to "
            "measure them. Give a feature table made in the same way."
        )
    cohort = read_cohort(path)
    names = model.measured
    settings, protocol = extraction_record.get_required_settings(names, "The model")
    full_protocol = ExtractionProtocol.parse(extraction_record.protocol, "The model's protocol")
    cohort = cohort.with_model_prefixes(
        full_protocol.get_column_parts_by_channel(model.card.columns)
    ).with_masks_shared(full_protocol.mask_sharing_channels)
    if not (required_channels := list_required_channels(protocol.named_channels, settings, protocol)):
        return pd.DataFrame(index=list(cohort.patients))
    if missing_names := [
        name for name in required_channels if name not in (*cohort.channels, *protocol.maps)
    ]:
        raise RadloomError(
            f"The model needs {format_list(missing_names)}, but {path} has {format_list(cohort.channels)}. "
            "Add those scans, under the same channel names."
        )
    settings = {channel: settings[channel] for channel in required_channels}
    protocol = protocol.model_copy(
        update={
            key: {name: step for name, step in getattr(protocol, key).items() if name in required_channels}
            for key in ("maps", "registration")
        }
    )
    extracted = run_extraction(cohort.select_channels(required_channels), settings, protocol, context)
    require_some_case(extracted, cohort)
    diagnostics.add_problems(extracted.problems)
    table = extracted.table.set_index("patient_id").reindex(list(cohort.patients))
    if missing_names := [name for name in names if name not in table.columns]:
        raise RadloomError(
            f"The scans of {path} do not give {format_list(missing_names)}. List the time points, "
            "lesions and "
            "regions that the model's cohort had, under the same names."
        )
    return table


def _build_score_table(
    model: Model,
    ids: pd.Index,
    raw: np.ndarray,
    has_score: np.ndarray,
    counts: dict[str, np.ndarray],
    horizons: Sequence[float],
) -> pd.DataFrame:
    by_row = pd.DataFrame(raw.reshape(len(raw), -1), copy=True)
    by_row[~has_score] = np.nan
    cases = ids.to_numpy() if model.card.by_patient else np.arange(len(ids))
    pooled = by_row.groupby(cases, sort=False).mean().to_numpy()
    unscored = np.isnan(pooled).any(axis=1)
    max_counts = pd.DataFrame(counts).astype(int).groupby(cases, sort=False).max().reset_index(drop=True)
    outputs = {
        name: pd.Series(column, dtype="Int64" if column.dtype == bool else None).mask(unscored)
        for name, column in model.columns(np.nan_to_num(pooled).reshape(-1, *raw.shape[1:]), horizons).items()
    }
    leading_columns = {
        "patient_id": list(ids.unique() if model.card.by_patient else ids),
        "score": outputs["score"],
    }
    flags = max_counts.drop(columns="n_missing").astype("Int64").mask(pd.Series(unscored), axis=0)
    return pd.DataFrame(leading_columns | {"n_missing": max_counts["n_missing"]} | outputs | dict(flags))


def _warn_of_unreliable_scores(
    scores: pd.DataFrame, incomplete_ids: pd.Index, diagnostics: DiagnosticLog
) -> None:
    """`incomplete_ids` are those of the rows that have some features, but too few for a score."""
    unscored = scores["score"].isna()
    for patient in scores["patient_id"][unscored]:
        message = "Has none of the model's features, and so no score."
        if patient in incomplete_ids:
            message = "Lacks most of the model's features, and so has no score. --allow-outside imputes them."
        diagnostics.rows.append((patient, "", "failed", message))
    templates = {
        "n_missing": "Training medians were imputed for missing values of {}",
        "outside": "The model was not trained on patients like {}, so their scores are unreliable",
        "unseen_site": "ComBat never saw the site of {}, whose own effect stays in their features",
    }
    for column, template in templates.items():
        if column in scores and len(
            patients := scores["patient_id"][~unscored & (scores[column] > 0)].unique()
        ):
            diagnostics.add_warning(f"{template.format(format_list(patients))}: see {column}.")
