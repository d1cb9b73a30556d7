"""The option `--overwrite`."""

from typing import Annotated

import typer

Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace files that were edited, or that this command did not write."),
]
