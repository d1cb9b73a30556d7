"""Discovering a cohort in a directory of scans."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from radloom.cohort.discovery import scanner
from radloom.io.outputs import Outputs
from radloom.io.tables.files import write_table
from radloom.runtime.events import Progress, no_progress


@dataclass(frozen=True, eq=False)
class ScanResult(scanner.ScannedCohort):
    """`left_out_path` is the file that lists the exclusions, if one was written."""

    left_out_path: Path | None = None

    @property
    def exclusions(self) -> pd.DataFrame:
        """`left_out`, with the scans that lack a mask last, since that is the least urgent cause."""
        return self.left_out.sort_values(
            "cause", key=lambda causes: causes.str.startswith("No mask"), kind="stable"
        )


def scan(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    roi: str | Sequence[str] = (),
    aligned: bool = False,
    fill_gaps: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> ScanResult:
    """Find the scans and masks in a directory from their headers, and write a cohort file.

    Parameters
    ----------
    folder
        A DICOM export, or a tree of NIfTI files.
    output
        The cohort file. Its paths are relative to it, or without it to the working directory. The
        exclusions go beside it, to NAME.left_out.csv.
    roi
        Patterns of the regions to keep, such as "GTV*", or labels, such as "1+4".
    aligned
        Apply a mask to the scans in its frame of reference that have none.
    fill_gaps
        Interpolate missing DICOM slices.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    ScanResult
        The cohort as `table`, and each excluded scan, mask or file with its cause as `left_out`.
    """
    outputs = None
    if output is not None:
        exclusions_path = Path(output).parent / f"{Path(output).name.partition('.')[0]}.left_out.csv"
        outputs = Outputs.from_paths([exclusions_path], "scan", overwrite=overwrite)
    cohort = scanner.scan(
        folder,
        output,
        roi=roi,
        aligned=aligned,
        fill_gaps=fill_gaps,
        overwrite=overwrite,
        jobs=jobs,
        progress=progress,
    )
    result = ScanResult(cohort.table, cohort.left_out)
    if outputs is None:
        return result
    # Staging no file removes the exclusions of an earlier run.
    with outputs.stage() as staging_directory:
        if len(result.left_out):
            write_table(result.exclusions, staging_directory / exclusions_path.name)
            result = replace(result, left_out_path=exclusions_path)
    return result
