"""METRICS, CLEAR, TRIPOD+AI and the IBSI's items, answered from a study's result where possible."""

from dataclasses import dataclass

import pandas as pd

from radloom.report.checklists.rules import Evidence, Status
from radloom.report.methods.modelling import build_stage_topics
from radloom.report.methods.text import format_count, join_sentences, join_words, load_data_rows
from radloom.study.runner import StudyResult

_CHECKLIST_SOURCES = {
    "metrics": (
        "METRICS",
        "Kocak B et al., Insights Imaging 2024;15:8, doi:10.1186/s13244-023-01572-w. The numbering was "
        "checked against the METRICS-E3 guide. The weights are the official calculator’s.",
    ),
    "clear": (
        "CLEAR",
        "Kocak B et al., Insights Imaging 2023;14:75, doi:10.1186/s13244-023-01415-8. The numbering was "
        "checked against the official form, version 1.0.",
    ),
    "tripod_ai": (
        "TRIPOD+AI",
        "Collins GS et al., BMJ 2024;385:e078378, doi:10.1136/bmj-2023-078378. The numbering was checked "
        "against a third party’s copy, not the official form: compare the two before you submit.",
    ),
    "ibsi": (
        "IBSI",
        "The reporting guidelines of the IBSI’s reference manual. The numbering was checked against its "
        "source.",
    ),
}
_BANDS = ("very low", "low", "moderate", "good", "excellent")
_NOTES = {
    "no_network": "Radloom trains no deep network on images.",
    "no_updating": "No existing model was updated.",
    "no_smoothing": "No low-pass filter was applied before resampling.",
    "grid_size": "The number of voxels was rounded up.",
    "grid_edge": "Values beyond the image boundary were extrapolated from the nearest voxel.",
    "contours": "For an RTSTRUCT, a voxel belongs to the mask if its centre is inside the contour.",
    "internal": "This is internal validation.",
    "defaults": "The methods text gives the settings, and features.csv.settings.yaml has all, defaults "
    "included.",
    "feature_file": "features.csv is ready to share.",
    "study_file": "study.yaml reproduces the analysis.",
    "characteristics": "The table of patient characteristics covers the variables supplied to the study.",
    "explanation": "The report lists the selected features, their selection frequencies, and their "
    "correlations with the outcome.",
}


@dataclass(frozen=True)
class Checklist:
    title: str
    source: str
    table: pd.DataFrame
    """One row per item: `item`, `section`, `asks`, any `weight`, `status` and `evidence`."""

    @property
    def counts(self) -> dict[str, int]:
        return {str(status): int((self.table["status"] == status).sum()) for status in Status}

    def compute_score(self, *statuses: str) -> float:
        """Return the weight of the items with `statuses`, as a fraction of the applicable weight."""
        weights = self.table["weight"]
        item_statuses = self.table["status"]
        return float(
            weights[item_statuses.isin(statuses)].sum()
            / weights[item_statuses != Status.NOT_APPLICABLE].sum()
        )

    @property
    def proven(self) -> float:
        return self.compute_score(Status.SHOWN)

    @property
    def possible(self) -> float:
        return self.compute_score(Status.SHOWN, Status.OPEN)

    @property
    def band(self) -> str:
        return _BANDS[min(int(self.proven * len(_BANDS)), len(_BANDS) - 1)]


def build_checklists(result: StudyResult, topics: dict[str, str]) -> dict[str, Checklist]:
    evidence = Evidence(result, topics | build_stage_topics(result) | _build_note_topics(result, topics))
    checklists = {}
    for name, (title, source) in _CHECKLIST_SOURCES.items():
        rows = load_data_rows(name)
        answers = [evidence.apply_rule(row["rule"], row.get("modality", "")) for row in rows]
        table = pd.DataFrame(rows).drop(columns=["rule", "modality"], errors="ignore")
        if "weight" in table:
            table["weight"] = table["weight"].astype(float)
        table["status"] = [str(answer.status) for answer in answers]
        table["evidence"] = [answer.evidence for answer in answers]
        checklists[name] = Checklist(title, source, table)
    return checklists


def _build_note_topics(result: StudyResult, topics: dict[str, str]) -> dict[str, str]:
    """Return the evidence topics that are not part of the methods text."""
    summary = result.summary
    metadata = result.facts
    notes = _NOTES | {
        "answer": result.sentence,
        "images": topics["filters"] or "No filter was used.",
        "counts": _describe_counts(metadata.flow),
        "acquisition": "",
        "site_count": "",
        "confounders": "Lesion volume was evaluated as a baseline model." if summary["baseline"] else "",
        "conformance": f"Radloom {summary['radloom']} meets the IBSI’s reference values, as its manual’s "
        "page on IBSI conformance shows. That covers only the features and filters that have such values.",
        "record": "The feature table does not record its extraction software.",
        "model_file": _describe_model_file(result),
    }
    if len(acquisition := metadata.acquisition):
        complete_count = int((acquisition["n_known"] == acquisition["n_scans"]).sum())
        notes["acquisition"] = (
            f"Of {len(acquisition)} acquisition parameters, {complete_count} are known for every scan."
        )
    if summary["sites"]:
        levels = format_count(len(summary["sites"]["by_site"]), "level")
        notes["site_count"] = f"The column {summary['site']} has {levels} among the test patients."
    if metadata.settings:
        channels = join_words(metadata.settings) or "its channel"
        notes["record"] = f"The table’s settings file names Radloom and its version, for {channels}."
    return notes


def _describe_counts(flow: pd.DataFrame) -> str:
    sentences = []
    for row in flow[~flow["stage"].isin(["listed", "excluded"])].itertuples():
        outcomes = f", {row.outcomes}" if row.outcomes else ""
        sentences.append(f"{row.description}: {format_count(row.n_patients, 'patient')}{outcomes}.")
    return " ".join(sentences)


def _describe_model_file(result: StudyResult) -> str:
    if not result.model.can_save:
        return "The model has a step from outside Radloom, and was not saved."
    return join_sentences(
        "model.radloom holds the whole model, and radloom predict applies it.",
        result.model.holds_training_rows and "It holds training patients’ feature values and outcomes.",
    )
