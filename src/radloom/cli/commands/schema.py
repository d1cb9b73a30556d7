"""The command that gives editors a JSON Schema."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from radloom.cli.console import print_message
from radloom.cli.options import Overwrite

app = typer.Typer()


class FileKind(StrEnum):
    STUDY = "study"
    SETTINGS = "settings"
    GRID = "grid"


@app.command()
def schema(
    kind: Annotated[FileKind, typer.Argument(help="The kind of YAML file to describe.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The schema. [default: print it]")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a JSON Schema, with which an editor completes and checks your YAML."""
    from radloom.services.schemas import export_schema

    text = export_schema(kind.value, output, overwrite=overwrite)
    if output is None:
        print(text, end="")
        return
    print_message(
        f"Wrote {output}. Start a {kind} file beside it with: # yaml-language-server: $schema={output.name}"
    )
