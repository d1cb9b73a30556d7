"""Tissue models, thresholds and habitats as plain data, and their file, which runs no code when read."""

import json
from pathlib import Path
from typing import Annotated

import pydantic

from radloom.core.errors import RadloomError, format_list
from radloom.io.atomic import write_text
from radloom.tissue.base import Labeller
from radloom.tissue.habitats import Habitats
from radloom.tissue.model import TissueModel
from radloom.tissue.thresholds import ThresholdTree

MAX_FILE_BYTES = 256_000_000
AnyLabeller = Annotated[TissueModel | ThresholdTree | Habitats, pydantic.Field(discriminator="kind")]
"""The type of a field that holds any of them."""
_KINDS: dict[str, type[Labeller]] = {
    "classifier": TissueModel,
    "thresholds": ThresholdTree,
    "habitats": Habitats,
}


def parse_labeller(document: object, source: object) -> Labeller:
    """The inverse of `Labeller.to_document`. `source` names the data in messages."""
    if not isinstance(document, dict) or str(document.get("kind")) not in _KINDS:
        raise RadloomError(f"{source} is no tissue model: its `kind` must be one of {format_list(_KINDS)}.")
    if isinstance(version := document.get("format"), int) and version > 1:
        raise RadloomError(f"{source} has format {version}, and this Radloom reads 1. Upgrade Radloom.")
    return _KINDS[document["kind"]].parse(document, source)


def save_labeller(labeller: Labeller, path: str | Path) -> None:
    write_text(Path(path), labeller.model_dump_json() + "\n")


def load_tissue_model(path: str | Path) -> Labeller:
    """Read a tissue model. The file is fully validated, since its source may be untrusted.

    Parameters
    ----------
    path : str or Path
        A `tissue-model.json`.

    Returns
    -------
    Labeller
        The voxel classifier, threshold tree or habitats that the file stores.
    """
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise RadloomError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Is it the right file?")
        content = Path(path).read_bytes()
    except OSError as error:
        raise RadloomError(f"Cannot read {path}: {error.strerror}. Give a tissue-model.json.") from None
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        raise RadloomError(f"{path} is no tissue model, or is damaged. Give a tissue-model.json.") from None
    return parse_labeller(document, path)
