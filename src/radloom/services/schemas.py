"""JSON Schemas of the YAML files that users write."""

import json
from pathlib import Path
from typing import Literal

from radloom.core.errors import RadloomError
from radloom.io.atomic import write_text
from radloom.io.outputs import Outputs
from radloom.study.json_schema import build_json_schema


def export_schema(
    kind: Literal["study", "settings", "grid"], output: str | Path | None = None, *, overwrite: bool = False
) -> str:
    """Export the JSON Schema with which an editor completes and validates a YAML file.

    Parameters
    ----------
    kind
        The kind of YAML file.
    output
        The file to write. None writes no file.
    overwrite
        Replace files that were edited, or that this call did not write.

    Returns
    -------
    str
        The schema, as JSON.
    """
    if kind not in ("study", "settings", "grid"):
        raise RadloomError(f"`kind` is {kind!r}. Choose from 'study', 'settings' and 'grid'.")
    text = json.dumps(build_json_schema(kind), indent=2) + "\n"
    if output is not None:
        path = Path(output)
        with Outputs.from_paths([path], "schema", overwrite=overwrite).stage() as staging_directory:
            write_text(staging_directory / path.name, text)
    return text
