"""The files of a result directory, and writing a study's."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from radloom.batch.provenance import RECORD_SUFFIX, ExtractionRecord, format_record
from radloom.core.errors import RadloomError
from radloom.io.atomic import write_text
from radloom.io.outputs import Outputs
from radloom.io.tables.files import write_table
from radloom.io.yaml_files import to_yaml
from radloom.study.runner import StudyResult

REPORT = "report.html"
METHODS = "methods.md"
MODEL = "model.radloom"
CHECKPOINTS = ".checkpoints"
_TABLES = (
    "features",
    "columns",
    "leaderboard",
    "feature_sets",
    "comparisons",
    "selection",
    "predictions",
    "problems",
    "univariate",
    "by_site",
    "stability",
)
_RECORD = f"features.csv{RECORD_SUFFIX}"
RESULT_FILES = ("study.yaml", MODEL, _RECORD, *(f"{name}.csv" for name in _TABLES), "summary.json", REPORT)
"""The last two appear last, so a directory that has one of them has the rest of its results."""


def get_export_directories(page: str) -> tuple[str, str]:
    """Where the figures and the tables of a page go, beside it."""
    prefix = "" if page == REPORT else f"{Path(page).stem}-"
    return f"{prefix}figures", f"{prefix}tables"


def is_page_export(page: str, name: str) -> bool:
    """Whether the file `name` goes with `page`: a figure, a table or the methods text."""
    return Path(name).parent.as_posix() in get_export_directories(page) or (name, page) == (METHODS, REPORT)


def plan_report_outputs(
    directory: Path, names: Sequence[str], origin: str, inputs: Collection[Path | None], overwrite: bool
) -> Outputs:
    """The checked outputs for `names`, of which the last is a report, and for its figures and tables."""
    outputs = Outputs(directory, names, origin, inputs, overwrite, partial(is_page_export, names[-1]))
    outputs.check()
    return outputs


def plan_evaluation_outputs(report: Path, inputs: Collection[Path | None], overwrite: bool) -> Outputs:
    """The checked outputs of an external validation: its JSON summary, then `report`."""
    names = [report.with_suffix(".json").name, report.name]
    if report.suffix.lower() not in (".html", ".htm") or set(names) & set(RESULT_FILES):
        raise RadloomError(f"The report cannot be {report}. Name it such as evaluation.html.")
    return plan_report_outputs(report.parent, names, "evaluate", inputs, overwrite)


def write_results(result: StudyResult, write_report: Callable[[Path], None], outputs: Outputs) -> None:
    output_directory = outputs.directory
    extraction_record = ExtractionRecord(
        settings=result.model.card.settings, protocol=result.model.card.protocol
    )
    with outputs.stage() as staging_directory:
        for name in _TABLES:
            if (table := getattr(result, name)) is not None:
                write_table(table, staging_directory / f"{name}.csv")
        write_text(staging_directory / "study.yaml", to_yaml(result.study.to_document(output_directory)))
        write_text(
            staging_directory / "summary.json", json.dumps(result.summary, indent=2, allow_nan=False) + "\n"
        )
        write_report(staging_directory / REPORT)
        if extraction_record.settings:
            write_text(staging_directory / _RECORD, format_record(result.features, extraction_record))
        if result.model.can_save:
            result.model.save(staging_directory / MODEL)
    with suppress(OSError):
        for path in (output_directory / CHECKPOINTS).glob("*.npz"):
            path.unlink()
        (output_directory / CHECKPOINTS).rmdir()
