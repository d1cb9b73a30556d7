"""Building the `Model` of a study, with everything needed to score a new patient."""

from dataclasses import replace
from typing import Any

import pandas as pd

from radloom.models.evaluation.analysis import Analysis
from radloom.models.trained.applicability import ApplicabilityDomain
from radloom.models.trained.model import ComBatInputs, Model, ModelCard
from radloom.study.config import Study
from radloom.study.dataset import Dataset, StudyInputs
from radloom.tabular.patient_table import PatientTable


def build_model(
    study: Study,
    inputs: StudyInputs,
    dataset: Dataset,
    analysis: Analysis,
    table: pd.DataFrame,
    summary: dict[str, Any],
) -> Model:
    """`table` has the rows that were analysed, with ComBat's site and covariates."""
    rows = analysis.validation.rows
    patient_covariates = inputs.patient_covariates
    training_ids = analysis.ids[rows]
    moments = None
    if inputs.target.kind == "continuous":
        values = analysis.outcome.y[rows]
        moments = (float(values.mean()), float(values.std()))
    card = ModelCard(
        outcome=inputs.target.kind,
        target=study.target,
        time=study.time,
        horizon=study.horizon,
        positive=inputs.target.positive,
        negatives=inputs.target.negatives,
        outcome_moments=moments,
        by_patient=analysis.outcome.by_patient,
        columns=tuple(analysis.columns),
        decision=analysis.validation.choice.decision,
        id_column=inputs.data.id_column if isinstance(inputs.data, PatientTable) else None,
        clinical=inputs.clinical,
        categories={
            name: levels
            for encoding in (*patient_covariates.encoded, inputs.encoded)
            for name, levels in encoding.get_levels(training_ids).items()
        },
        summary=summary,
        **dict(dataset.extraction_record),
    )
    model = Model(card, analysis.validation.final)
    table = table.iloc[analysis.order]
    adjuster = analysis.adjuster
    combat = adjuster.fit_combat(table[analysis.columns].to_numpy(dtype=float), rows)
    if combat and model.measured and patient_covariates.sites is not None:
        combat_inputs = ComBatInputs(
            site=str(patient_covariates.sites.name),
            sites=tuple(combat.sites.tolist()),
            covariates=tuple(patient_covariates.covariates.columns),
        )
        column_indices = adjuster.columns[adjuster.measured].get_indexer(pd.Index(model.measured))
        model = Model(
            card.model_copy(update={"combat": combat_inputs}),
            model.members,
            combat.select_columns(column_indices),
        )
    table = table.iloc[rows]
    return replace(
        model,
        domain=ApplicabilityDomain.from_training(
            model.inputs(table), training_ids, model.fingerprints(table)
        ),
    )
