"""Testing features against genes or other variables."""

import json
from pathlib import Path
from typing import Any

from radloom.io.atomic import write_text
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import write_table
from radloom.report.pages.associations import render_associations
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, no_progress
from radloom.study.associations.inputs import AssociationConfig, read_association_data
from radloom.study.associations.runner import AssociationResult, run_associations
from radloom.study.results.directory import REPORT, plan_report_outputs
from radloom.tabular.variables import Source

_TABLES = ("associations", "features", "variables", "problems")
_FILES = (*(f"{name}.csv" for name in _TABLES), "summary.json", REPORT)


def associate(
    table: Source,
    other: Source | None = None,
    output: str | Path | None = None,
    *,
    covariate_table: Source | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> AssociationResult:
    """Test every feature against every gene or other variable, with multiple testing correction.

    Parameters
    ----------
    table
        A feature table, as a file or DataFrame.
    other
        The table of variables. By default, `table` holds them.
    output
        The output directory. None writes no files.
    covariate_table
        A third table, which holds covariates.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.
    **options
        The options of `radloom associate`, as in `covariates=["age"]`.

    Returns
    -------
    AssociationResult
        The effect sizes and adjusted p-values.
    """
    config = AssociationConfig.parse(options, "The options")
    diagnostic_log = DiagnosticLog()
    if output is not None:
        inputs = [
            Path(source) for source in (table, other, covariate_table) if isinstance(source, str | Path)
        ]
        outputs = plan_report_outputs(Path(output), _FILES, "associate", inputs, overwrite)
    data = read_association_data(table, other, covariate_table, config, diagnostic_log)
    result = run_associations(data, config, diagnostic_log, RunContext.from_keywords(jobs, progress))
    if output is not None:
        with outputs.stage() as staging_directory:
            for name in _TABLES:
                write_table(getattr(result, name), staging_directory / f"{name}.csv")
            write_text(
                staging_directory / "summary.json",
                json.dumps(result.summary, indent=2, allow_nan=False) + "\n",
            )
            render_associations(result).write(staging_directory / REPORT)
    return result
