"""Quality control of a cohort or a study before it is run."""

import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from radloom.core.errors import RadloomError
from radloom.extraction.presets import SettingsSource
from radloom.io.atomic import write_text
from radloom.io.outputs import Outputs
from radloom.runtime.events import Progress, no_progress
from radloom.study import preflight
from radloom.study.config import Study
from radloom.study.preflight import Checked


def check(
    source: str | os.PathLike[str] | pd.DataFrame | Study,
    settings: SettingsSource | Mapping[str, SettingsSource] | None = None,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Checked:
    """Inspect every case of a cohort and, given a study, its outcomes too.

    Parameters
    ----------
    source
        A cohort file or DataFrame, or a study or its file.
    settings
        Extraction settings, for all channels or by channel.
    output
        The HTML contact sheet, which shows each mask on its image. None writes no file.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    Checked
        The errors, warnings and notes as `problems`, and the `cases`, most suspect first.
    """
    if output is None:
        return preflight.check(source, settings, jobs=jobs, progress=progress)
    from radloom.report.pages.contact_sheet import render_contact_sheet

    output = Path(output)
    if output.suffix.lower() not in (".html", ".htm"):
        raise RadloomError(f"The contact sheet is a web page. End the name {output} with .html.")
    outputs = Outputs.from_paths([output], "check", overwrite=overwrite)
    result = preflight.check(source, settings, jobs=jobs, progress=progress)
    with outputs.stage() as staging_directory:
        write_text(staging_directory / output.name, render_contact_sheet(result))
    return result
