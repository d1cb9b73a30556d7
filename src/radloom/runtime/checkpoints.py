"""Storing the arrays of finished tasks, so that an interrupted search resumes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from radloom.core.environment import get_versions
from radloom.core.errors import RadloomError
from radloom.io.atomic import replace_atomically
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.mapping import map_required_items


def compute_checkpoint_key(*parts: object) -> str:
    """Hash `parts` with the version of the code that computes from them."""
    digest = hashlib.sha256(repr(get_versions()).encode())
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        digest.update(b"|")
    return digest.hexdigest()[:32]


def map_with_checkpoints[Item](
    function: Callable[[Item], np.ndarray],
    items: Sequence[Item],
    keys: Sequence[str],
    context: RunContext,
    stage: Stage | None = None,
) -> Iterator[tuple[int, np.ndarray]]:
    """As `map_required_items`, but store each array under its key, and reuse those that are stored."""
    directory = context.checkpoint_directory
    paths = [directory / f"{key}.npz" for key in keys] if directory else []
    pending_indices = []
    for index in range(len(items)):
        if paths and (array := _read_checkpoint(paths[index])) is not None:
            yield index, array
        else:
            pending_indices.append(index)
    done = len(items) - len(pending_indices)
    if done:
        context.send_message(f"Resuming: {done:,} of {len(items):,} tasks were already done.")
    pending_items = [items[index] for index in pending_indices]
    for pending_index, array in map_required_items(function, pending_items, context, stage, done=done):
        index = pending_indices[pending_index]
        if paths:
            # A checkpoint that cannot be written must not cost the run.
            with suppress(RadloomError), replace_atomically(paths[index], durable=False) as temporary_path:
                np.savez(temporary_path, array)
        yield index, array


def _read_checkpoint(path: Path) -> np.ndarray | None:
    # The archive's checksum shows damage. After any error, the task is computed again.
    with suppress(Exception), np.load(path, allow_pickle=False) as archive:
        return archive["arr_0"]
    return None
