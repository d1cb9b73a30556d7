"""The output manifest: which files in a directory Radloom wrote, by which command, and with what content."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from radloom.io.atomic import replace_atomically

MANIFEST_NAME = ".radloom-files"


class ManifestEntry(NamedTuple):
    """One line, `DIGEST:ORIGIN NAME`. The result directories of release 0.1.0 have no `:ORIGIN`."""

    name: str
    digest: str
    origin: str


def make_origin(command: str, *sources: Path | str | None) -> str:
    """Identify a command and its input images or regions, by a hash, since a path may name a patient."""
    parts = [
        os.fsencode(source.resolve() if isinstance(source, Path) else source or "") for source in sources
    ]
    return f"{command}-{hashlib.sha256(b'\0'.join(parts)).hexdigest()[:16]}"


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(directory: Path) -> set[ManifestEntry]:
    path = directory / MANIFEST_NAME
    if not path.is_file():
        return set()
    entries = set()
    for line in path.read_text(encoding="utf-8", errors="surrogateescape").split("\n"):
        key, _, name = line.partition(" ")
        digest, _, origin = key.partition(":")
        # A manifest may come from anyone, and must not lead to a file outside its directory.
        if name and not Path(name).is_absolute() and ".." not in Path(name).parts:
            entries.add(ManifestEntry(name, digest, origin))
    return entries


def write_manifest(entries: Iterable[ManifestEntry], directory: Path, staging_directory: Path) -> None:
    """Write through `staging_directory`, so that a kill leaves no temporary file in `directory`."""
    lines = (f"{entry.digest}:{entry.origin} {entry.name}\n" for entry in sorted(entries))
    with replace_atomically(staging_directory / MANIFEST_NAME) as temporary_path:
        temporary_path.write_text("".join(lines), encoding="utf-8", errors="surrogateescape", newline="")
    (staging_directory / MANIFEST_NAME).replace(directory / MANIFEST_NAME)
