"""The `radloom` command. Commands import the library inside their bodies, to keep `--help` quick."""

import gc
import sys

import typer

from radloom import __version__
from radloom.cli.commands import (
    associate,
    cohort,
    demo,
    extract,
    images,
    pyradiomics,
    register,
    schema,
    segment,
    study,
    tissue,
)
from radloom.cli.console import (
    INTERRUPTED,
    NOTHING_DONE,
    configure_encodings,
    guard_standard_output,
    print_message,
)
from radloom.core.diagnostics import Diagnostic, redirect_diagnostics
from radloom.core.errors import RadloomError
from radloom.core.interrupts import is_wrapped_interrupt, redeliver_interrupts
from radloom.io.atomic import DiskFullError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(cohort.scan)
app.command()(cohort.check)
app.command()(extract.extract)
app.command()(study.model)
app.command()(study.init)
app.command()(study.run)
app.command()(study.predict)
app.command("map")(images.map_features)
app.command()(images.prepare)
app.command()(images.fuse)
app.command()(segment.segment)
app.add_typer(register.app)
app.add_typer(tissue.app, name="tissue")
app.add_typer(associate.app)
app.command()(images.features)
app.add_typer(schema.app)
app.command(**pyradiomics.PASS_THROUGH)(pyradiomics.pyradiomics)


def _show_version(requested: bool) -> None:
    if requested:
        print(f"radloom {__version__}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """From scans to IBSI-standard features, a validated model and a report."""


def _print_diagnostic(diagnostic: Diagnostic) -> None:
    print_message(f"{diagnostic.severity.capitalize()}: {diagnostic.message}")


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and show a user's mistake as a message, not a traceback."""
    configure_encodings()
    with redirect_diagnostics(_print_diagnostic), redeliver_interrupts():
        try:
            with guard_standard_output():
                # On Windows, a pattern such as GTV* would otherwise be replaced by the files that it fits.
                app(arguments, prog_name="radloom", windows_expand_args=False)
            return
        except RadloomError as error:
            print_message(f"Error: {error}")
            if isinstance(error, DiskFullError):
                # Files that a library left open fail again when they are finalised.
                sys.unraisablehook = lambda _: None
        except MemoryError:
            print_message("Error: Memory ran out. Free some, or use a smaller input, and run again.")
        except SystemError as error:
            if not is_wrapped_interrupt(error):
                raise
            sys.exit(INTERRUPTED)
        gc.collect()
    sys.exit(NOTHING_DONE)
