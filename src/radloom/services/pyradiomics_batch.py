"""The batch extraction of PyRadiomics' command."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from radloom.core.diagnostics import Diagnostic, emit_diagnostic
from radloom.core.errors import RadloomError
from radloom.io.atomic import translate_write_errors
from radloom.io.images.files import is_image_file
from radloom.io.outputs import Outputs
from radloom.pyradiomics import batch
from radloom.pyradiomics.featureextractor import RadiomicsFeatureExtractor
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, no_progress

type CaseLogger = Callable[[Literal["ERROR", "WARNING", "INFO"], int, str], None]
"""Receives a level, the case's number from 1, and a message."""


@dataclass(frozen=True)
class PyRadiomicsResult:
    """`rows` has each case's input columns and, unless it failed, its features."""

    rows: list[dict[str, Any]]
    failure_count: int


def _emit_case_diagnostic(level: str, number: int, message: str) -> None:
    if level != "INFO":
        severity: Literal["error", "warning"] = "error" if level == "ERROR" else "warning"
        emit_diagnostic(Diagnostic(severity, "pyradiomics_case", f"case {number}: {message}"))


def extract_pyradiomics(
    source: str | Path,
    mask: str | Path | None = None,
    output: str | Path | None = None,
    *,
    parameters: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    voxel_based: bool = False,
    output_directory: str | Path | None = None,
    output_format: Literal["csv", "json", "txt"] = "txt",
    path_format: Literal["absolute", "relative", "basename"] = "absolute",
    unix_paths: bool = False,
    skip_nans: bool = False,
    validate: bool = False,
    log: CaseLogger = _emit_case_diagnostic,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> PyRadiomicsResult:
    """Extract features as PyRadiomics' command does, from one case or a batch file.

    Parameters
    ----------
    source
        An image, or a table with the columns Image, Mask and optionally Label.
    mask
        The mask, if `source` is an image.
    output
        A file to which the rows are appended.
    parameters
        A PyRadiomics parameter file.
    overrides
        PyRadiomics settings that replace those of `parameters`.
    voxel_based
        Compute feature maps.
    output_directory
        The directory for the maps, or for each case's row.
    output_format
        The format of `output`.
    path_format
        How the rows give the paths of images and masks.
    unix_paths
        Give paths with forward slashes.
    skip_nans
        Omit undefined values.
    validate
        Only check the parameters, and that the files exist.
    log
        Called with a level, a case's number and a message. By default, problems raise warnings.
    overwrite
        Start `output` anew, and replace files that were edited.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    PyRadiomicsResult
        A row for each case, and the number of cases that failed.
    """
    if output_format not in ("csv", "json", "txt"):
        raise RadloomError(f"`output_format` is {output_format!r}. Choose from 'csv', 'json' and 'txt'.")
    if path_format not in ("absolute", "relative", "basename"):
        raise RadloomError(
            f"`path_format` is {path_format!r}. Choose from 'absolute', 'relative' and 'basename'."
        )
    source = Path(source)
    mask = Path(mask) if mask else None
    parameters = Path(parameters) if parameters else None
    directory = Path(output_directory) if output_directory else None
    extractor = RadiomicsFeatureExtractor(parameters, **(overrides or {}))
    rows = _read_cases(source, mask)
    outputs = (
        batch.plan_result_output(Path(output), [source, mask, parameters], overwrite) if output else None
    )
    failure_count = 0
    if validate:
        for number, row in enumerate(rows, 1):
            messages = batch.find_missing_files(row)
            failure_count += bool(messages)
            for message in messages:
                log("ERROR", number, message)
        return PyRadiomicsResult(rows, failure_count)

    staging: AbstractContextManager[Path] = nullcontext(Path())
    if voxel_based or directory:
        staging = batch.plan_case_outputs(directory or Path(), voxel_based, [source, mask], overwrite).stage()
    with staging as staging_directory:
        runner = batch.Batch(extractor, voxel_based, directory, staging_directory)
        for index, result in runner.run(rows, RunContext.from_keywords(jobs, progress)):
            rows[index] = batch.drop_nans(result.row) if skip_nans else result.row
            failure_count += result.failed
            for message in result.messages:
                log("ERROR" if result.failed else "WARNING", index + 1, message)
            if not result.failed:
                log("INFO", index + 1, "done.")
    base_directory = Path() if mask else source.parent
    rows = [
        row
        | {
            name: _format_path(row[name], path_format, base_directory, unix_paths)
            for name in batch.PATH_COLUMNS
        }
        for row in rows
    ]
    if outputs:
        batch.append_results(rows, output_format, outputs)
    return PyRadiomicsResult(rows, failure_count)


def check_log_file(path: Path, inputs: list[Path | None]) -> None:
    """Raise `RadloomError` if `path` is an input or not writable. Any other file is appended to."""
    Outputs.from_paths([path], "log", inputs, overwrite=True)


def append_log_line(path: Path, line: str) -> None:
    with translate_write_errors(path), path.open("a", encoding="utf-8") as log:
        print(line, file=log)


def _read_cases(source: Path, mask: Path | None) -> list[dict[str, Any]]:
    if mask is not None:
        return [{"Image": str(source), "Mask": str(mask)}]
    if is_image_file(source):
        raise RadloomError(f"{source} is an image, so its mask must follow.")
    return batch.read_batch(source)


def _format_path(path: str, path_format: str, base_directory: Path, unix_paths: bool) -> str:
    if not path:
        return path
    formatted = Path(path).absolute()
    if path_format == "relative":
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            formatted = Path(os.path.relpath(path, base_directory))
    elif path_format == "basename":
        formatted = Path(Path(path).name)
    return formatted.as_posix() if unix_paths else str(formatted)
