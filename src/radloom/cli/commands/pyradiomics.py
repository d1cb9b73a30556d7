"""`radloom pyradiomics`. It parses with argparse, as PyRadiomics does, so that the same lines work."""

import argparse
from pathlib import Path
from typing import Any

import typer

from radloom.cli.console import (
    activate_run_context,
    get_exit_status,
    print_message,
)
from radloom.core.errors import RadloomError
from radloom.runtime.tasks import cluster

PASS_THROUGH: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "add_help_option": False,
}
_LEVELS = ("CRITICAL", "ERROR", "WARNING", "INFO", "DEBUG", "NOTSET")
_WARNING = 3
_INFO = 4


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("radloom pyradiomics", description=pyradiomics.__doc__)
    add = parser.add_argument
    add("input", type=Path, help="an image, or a table with the columns Image, Mask and perhaps Label")
    add("mask", type=Path, nargs="?", help="the image's mask")
    add("--param", "-p", type=Path, metavar="FILE", help="a PyRadiomics parameter file")
    add("--setting", "-s", action="append", default=[], metavar="NAME:VALUE", help="overrides; may repeat")
    add("--label", "-l", type=int, metavar="N", help="the mask's label")
    add("--jobs", "-j", type=int, metavar="N", help="worker processes (default: all cores)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--validate", action="store_true", help="only check the parameters, and that the files exist")
    add("--mode", "-m", choices=["segment", "voxel"], default="segment", help="values or maps")
    add("--out", "-o", type=Path, metavar="FILE", help="append to this file (default: standard output)")
    add("--out-dir", "-od", type=Path, metavar="DIR", help="a directory for the maps, or for each case's row")
    add(
        "--overwrite",
        action="store_true",
        help="replace --out, and files that were edited or are not Radloom's",
    )
    add("--format", "-f", choices=["csv", "json", "txt"], default="txt")
    add("--skip-nans", action="store_true", help="leave out undefined values")
    add("--format-path", choices=["absolute", "relative", "basename"], default="absolute")
    add("--unix-path", "-up", action="store_true", help="write paths with forward slashes")
    add("--verbosity", "-v", type=int, nargs="?", default=_WARNING, const=_INFO, choices=range(1, 6))
    add("--log-file", type=Path, metavar="FILE", help="append the messages to this file")
    add("--logging-level", choices=_LEVELS, default="WARNING", help="how much the log file gets")
    return parser


def pyradiomics(context: typer.Context) -> None:
    """Extract features as PyRadiomics does, with its command's flags, batch files, names and values."""
    options = _build_parser().parse_intermixed_args(context.args)

    from radloom.pyradiomics.batch import append_results
    from radloom.services.pyradiomics_batch import append_log_line, check_log_file, extract_pyradiomics

    def log_case(level: str, number: int, message: str) -> None:
        line = f"{level.capitalize()}: case {number}: {message}"
        if _LEVELS.index(level) < options.verbosity:
            print_message(line)
        if options.log_file and _LEVELS.index(level) <= _LEVELS.index(options.logging_level):
            append_log_line(options.log_file, line)

    overrides = dict(map(_parse_setting, options.setting))
    if options.label is not None:
        overrides["label"] = options.label
    if options.log_file:
        check_log_file(options.log_file, [options.input, options.mask, options.param])
    with cluster(None if options.validate else options.scheduler), activate_run_context(options.jobs):
        result = extract_pyradiomics(
            options.input,
            options.mask,
            options.out,
            parameters=options.param,
            overrides=overrides,
            voxel_based=options.mode == "voxel",
            output_directory=options.out_dir,
            output_format=options.format,
            path_format=options.format_path,
            unix_paths=options.unix_path,
            skip_nans=options.skip_nans,
            validate=options.validate,
            log=log_case,
            overwrite=options.overwrite,
        )
    case_count = len(result.rows)
    if options.validate:
        complete_count = case_count - result.failure_count
        print_message(f"The parameters are valid. {complete_count} of {case_count} cases have their files.")
    elif options.out is None:
        append_results(result.rows, options.format, None)
    raise typer.Exit(get_exit_status(result.failure_count, case_count))


def _parse_setting(text: str) -> tuple[str, Any]:
    """The extractor turns the words into the types that they stand for."""
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not colon:
        raise RadloomError(f"--setting takes NAME:VALUE, as in binWidth:10, not {text!r}.")
    is_list = name in ("resampledPixelSpacing", "resegmentRange", "distances", "sigma")
    return name, [word.strip() for word in value.strip("[]").split(",")] if is_list else value
