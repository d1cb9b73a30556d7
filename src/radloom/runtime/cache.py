"""A disk cache of results, keyed by the content of their inputs. Entries are checksummed JSON."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from radloom.core.environment import get_versions
from radloom.core.errors import RadloomError
from radloom.io.atomic import replace_atomically


def compute_cache_key(description: object, files: Iterable[Path] = ()) -> str:
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashlib.sha256(json.dumps([get_versions(), description, digests]).encode()).hexdigest()


def read_cache(directory: Path, key: str) -> Any:
    """What was stored under `key`, or `None` if nothing was, or if it is damaged."""
    try:
        return json.loads(zlib.decompress((directory / key[:2] / key).read_bytes()))
    except OSError, ValueError, zlib.error:
        return None


def write_cache(directory: Path, key: str, value: object) -> None:
    """Store `value` under `key`. A write failure is ignored, since it must not end the run."""
    with (
        suppress(RadloomError),
        replace_atomically(directory / key[:2] / key, durable=False) as temporary_path,
    ):
        temporary_path.write_bytes(zlib.compress(json.dumps(value).encode(), 1))
