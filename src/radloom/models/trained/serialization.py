"""The model file: a zip archive of JSON and arrays, which runs no code when it is read."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Final, Literal, Self

import numpy as np
import pydantic

from radloom import __version__
from radloom.core.errors import RadloomError
from radloom.io.atomic import replace_atomically
from radloom.io.yaml_files import ConfigModel
from radloom.models.base import CLASSES, check_positions
from radloom.models.combat import ComBat
from radloom.models.search.fitting import FittedPipeline
from radloom.models.search.pipeline import KINDS, list_supported_steps
from radloom.models.trained.applicability import ApplicabilityDomain
from radloom.models.trained.card import ModelCard

FORMAT_VERSION: Final = 1
MAX_MODEL_BYTES = 256_000_000
MAX_CARD_BYTES = 16_000_000
MAX_ENTRIES = 4000
_MANIFEST_NAME = "model.json"
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    ArithmeticError,
    MemoryError,
    SyntaxError,
    TokenError,
)


class _SavedStep(ConfigModel):
    kind: str
    parameters: dict[str, int | float | None]


class _SavedMember(ConfigModel):
    steps: tuple[_SavedStep, ...] = pydantic.Field(min_length=2, max_length=8)
    balance: _SavedStep | None = None


class _Manifest(ConfigModel):
    format: Literal[1]
    radloom: str
    card: ModelCard
    members: tuple[_SavedMember, ...] = pydantic.Field(min_length=1, max_length=100)
    has_domain: bool = False


def write_model_file(
    path: Path,
    card: ModelCard,
    members: Sequence[FittedPipeline],
    combat: ComBat | None,
    domain: ApplicabilityDomain | None,
) -> None:
    """Write the parts of a model to `path`, atomically. Every step must be built in."""
    arrays: dict[str, np.ndarray] = {}
    saved_members = []
    for member_index, member in enumerate(members):
        steps = {str(step_index): step for step_index, step in enumerate(member.steps)}
        if member.balancer:
            steps["balance"] = member.balancer
        arrays[f"{member_index}/columns"] = member.columns.astype(np.int64)
        saved_steps = {}
        for step_key, (kind, estimator) in steps.items():
            arrays |= {
                f"{member_index}/{step_key}/{name}": array for name, array in estimator.get_state().items()
            }
            saved_steps[step_key] = _SavedStep(kind=kind, parameters=estimator.get_params())
        balance = saved_steps.pop("balance", None)
        saved_members.append(_SavedMember(balance=balance, steps=tuple(saved_steps.values())))
    for prefix, component in (("combat", combat), ("domain", domain)):
        if component:
            # ComBat's site names are text, and are stored in the card.
            arrays |= {
                f"{prefix}/{name}": array for name, array in component.get_state().items() if name != "sites"
            }
    manifest = _Manifest(
        format=FORMAT_VERSION,
        radloom=__version__,
        card=card,
        members=tuple(saved_members),
        has_domain=domain is not None,
    )
    entries = {_MANIFEST_NAME: manifest.model_dump_json(indent=1).encode()}
    entries |= {f"{name}.npy": _encode_array(array) for name, array in arrays.items()}
    if sum(map(len, entries.values())) > MAX_MODEL_BYTES or len(entries[_MANIFEST_NAME]) > MAX_CARD_BYTES:
        raise RadloomError(f"The model is over {MAX_MODEL_BYTES:,} bytes. Use fewer trees or features.")
    with replace_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, content in entries.items():
            # A bare ZipInfo has a fixed date, so equal models are equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


@contextmanager
def translate_read_errors(path: str | Path) -> Iterator[None]:
    """Turn the errors that an unreadable or corrupt model file causes into RadloomError."""
    try:
        yield
    except OSError as error:
        raise RadloomError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except RadloomError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise RadloomError(
            f"{path} is not a Radloom model, or is damaged ({error!s:.200}). "
            "Give the model.radloom of a result directory."
        ) from None


@dataclass(frozen=True)
class ModelArchive:
    """The untrusted contents of a model file. Use it inside `translate_read_errors`."""

    manifest: _Manifest
    entries: dict[str, bytes]

    @classmethod
    def read(cls, path: str | Path) -> Self:
        entries = _read_entries(Path(path))
        document = json.loads(entries[_MANIFEST_NAME])
        if document["format"] > FORMAT_VERSION:
            raise RadloomError(
                f"{path} has model format {document['format']}, and this Radloom reads up to "
                f"{FORMAT_VERSION}. Upgrade Radloom."
            )
        manifest = _Manifest.parse(document, f"{path} is not a Radloom model, or is damaged")
        if len(set(manifest.card.columns)) < len(manifest.card.columns):
            raise ValueError("a column is named twice")
        return cls(manifest, entries)

    @property
    def card(self) -> ModelCard:
        return self.manifest.card

    def restore_members(self) -> list[FittedPipeline]:
        return [self._restore_member(index) for index in range(len(self.manifest.members))]

    def restore_combat(self, feature_count: int) -> ComBat | None:
        if (inputs := self.card.combat) is None:
            return None
        combat = ComBat.from_state(
            self._decode_state("combat") | {"sites": np.array(inputs.sites, dtype=str)}
        )
        if combat.slopes.shape != (len(inputs.covariates), feature_count):
            raise ValueError("ComBat does not fit the inputs")
        return combat

    def restore_domain(self, feature_count: int) -> ApplicabilityDomain | None:
        if not self.manifest.has_domain:
            return None
        return ApplicabilityDomain.from_state(self._decode_state("domain"), feature_count)

    def _decode_state(self, prefix: str) -> dict[str, np.ndarray]:
        return {
            Path(name).stem: _decode_array(content)
            for name, content in self.entries.items()
            if name.startswith(f"{prefix}/")
        }

    def _restore_member(self, member_index: int) -> FittedPipeline:
        member = self.manifest.members[member_index]
        columns = _decode_array(self.entries[f"{member_index}/columns.npy"])
        if columns.ndim != 1 or columns.dtype != np.int64:
            raise ValueError("columns must be a list of positions")
        check_positions(columns, len(self.card.columns), "columns")
        outcome = self.card.outcome
        transformer_kinds = [
            kind
            for stage in ("normalise", "reduce", "select")
            for kind in list_supported_steps(stage, outcome)
        ]
        kinds_by_step = [
            ["fill"],
            *[transformer_kinds] * (len(member.steps) - 2),
            list_supported_steps("classify", outcome),
        ]
        steps = []
        probe = np.zeros((1, len(columns)))
        for step_index, step in enumerate(member.steps):
            input_count = probe.shape[1]
            estimator = self._restore_step(
                step, member_index, step_index, kinds_by_step[step_index], input_count
            )
            steps.append((step.kind, estimator))
            # A probe row reveals incompatible steps at load time, instead of at prediction.
            with np.errstate(all="ignore"):
                probe = estimator.apply_unchecked(probe)
            if probe.shape[1] > max(input_count, self.card.n_outputs):
                raise ValueError(f"step {step_index} makes more columns than it takes")
        if outcome in CLASSES and not ((probe >= 0) & (probe <= 1 + 1e-9)).all():
            raise ValueError("it does not give probabilities")
        if member.balance is None:
            return FittedPipeline(columns, tuple(steps))
        balancer_kinds = list_supported_steps("balance", outcome)
        balancer = self._restore_step(member.balance, member_index, "balance", balancer_kinds, len(columns))
        return FittedPipeline(columns, tuple(steps), (member.balance.kind, balancer))

    def _restore_step(
        self,
        step: _SavedStep,
        member_index: int,
        step_key: int | str,
        allowed_kinds: Collection[str],
        input_count: int,
    ) -> Any:
        if step.kind not in allowed_kinds:
            raise ValueError(f"step {step_key} cannot be {step.kind!r}")
        estimator_type = KINDS[step.kind]
        try:
            estimator = estimator_type(**estimator_type.validate_parameters(step.parameters))
        except RadloomError as error:
            raise ValueError(str(error)) from None
        state = {
            name: _decode_array(self.entries[f"{member_index}/{step_key}/{name}.npy"])
            for name in estimator_type.arrays
        }
        return estimator.restore_state(state, input_count, self.card.n_outputs)


def _read_entries(path: Path) -> dict[str, bytes]:
    too_large = RadloomError(f"{path} holds over {MAX_MODEL_BYTES:,} bytes. Is it the right file?")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise too_large
    with zipfile.ZipFile(path) as archive:
        infos = archive.infolist()
        if sum(entry.file_size for entry in infos) > MAX_MODEL_BYTES:
            raise too_large
        if len(infos) > MAX_ENTRIES or archive.getinfo(_MANIFEST_NAME).file_size > MAX_CARD_BYTES:
            raise ValueError(f"over {MAX_ENTRIES:,} entries, or a card of over {MAX_CARD_BYTES:,} bytes")
        entries = {}
        for entry in infos:
            # Only these methods stop inflating at the size that we ask for.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("unknown compression")
            with archive.open(entry) as file:
                entries[entry.filename] = file.read(entry.file_size)
        return entries


def _encode_array(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.array(array, order="C"), version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def _decode_array(content: bytes) -> np.ndarray:
    """Return a view of `content`, so that a forged header cannot cause an allocation."""
    buffer = io.BytesIO(content)
    np.lib.format.read_magic(buffer)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(buffer)
    if (
        is_fortran
        or dtype.kind not in "fi"
        or math.prod(shape) * dtype.itemsize != len(content) - buffer.tell()
    ):
        raise ValueError("an array is not the numbers that its header promises")
    return np.frombuffer(content, dtype, offset=buffer.tell()).reshape(shape)
