"""The overwrite policy: a command replaces only a file that it wrote, and that is unchanged since."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from typing import Self

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError, format_list
from radloom.core.locks import acquire_lock
from radloom.io.atomic import check_writable, translate_write_errors
from radloom.io.output_manifest import (
    MANIFEST_NAME,
    ManifestEntry,
    compute_digest,
    read_manifest,
    write_manifest,
)

_LOCK_NAME = ".radloom-lock"
_STAGING_PREFIX = ".radloom-scratch-"
_INPUT = "is an input of this command"
_NOT_A_FILE = "is not a regular file"
_IN_A_FILE = "needs a directory where there is a file"
_PERMANENT_CONFLICTS = (_INPUT, _NOT_A_FILE, _IN_A_FILE)


@dataclass(frozen=True)
class Outputs:
    """The files that one command writes in one directory.

    Attributes
    ----------
    directory
        Holds the files and their manifest.
    names
        Paths relative to `directory`, in the order in which they appear. One that a run does not write is
        removed, since an earlier run's file would pass for this run's.
    origin
        The command, without spaces. A file of another origin is not replaced.
    inputs
        Files that the command reads. They are not replaced even with `overwrite`.
    overwrite
        Whether to replace files that Radloom did not write, or that were changed since.
    is_export
        Recognises further outputs, whose names are not known before the run. A conflict with one of them
        keeps the existing file with a warning, and does not cost the run its results.
    """

    directory: Path
    names: Sequence[str]
    origin: str
    inputs: Collection[Path | None] = ()
    overwrite: bool = False
    is_export: Callable[[str], bool] = lambda name: False

    @classmethod
    def from_paths(
        cls, paths: Sequence[Path], origin: str, inputs: Collection[Path | None] = (), overwrite: bool = False
    ) -> Self:
        """The checked outputs for `paths`, which are all in one directory."""
        outputs = cls(paths[0].parent, [path.name for path in paths], origin, inputs, overwrite)
        outputs.check()
        return outputs

    def check(self) -> None:
        """Raise `RadloomError` unless every output can be written. Call it before long work."""
        if self.directory.is_file():
            raise RadloomError(f"Cannot write in {self.directory}, which is a file. Choose a directory.")
        with translate_write_errors(self.directory):
            exports = filter(self.is_export, (entry.name for entry in read_manifest(self.directory)))
            names = [*self.names, *filter(self._is_input, exports)]
            conflicts = self._find_conflicts(names)
            if conflicts:
                # Another run may have been moving its files in.
                with acquire_lock(self.directory / _LOCK_NAME) if self._has_lock_file() else ExitStack():
                    self._raise_for_conflicts(self._find_conflicts(names))
        # Another user's manifest is replaced by a rename, which only a sticky directory forbids.
        is_sticky = self.directory.exists() and self.directory.stat().st_mode & stat.S_ISVTX
        check_writable(self.directory / (MANIFEST_NAME if is_sticky else _STAGING_PREFIX))
        for name in self.names:
            if (self.directory / name).exists():
                check_writable(self.directory / name)

    def can_write(self) -> bool:
        """Whether no existing file conflicts with `names`."""
        with translate_write_errors(self.directory):
            return not self._find_conflicts(self.names)

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """Yield an empty directory, all of whose files move into `directory` if the block succeeds."""
        self.check()
        with (
            translate_write_errors(self.directory),
            _create_staging_directory(self.directory) as staging_directory,
        ):
            try:
                yield staging_directory
            except RadloomError as error:
                error.args = (str(error).replace(f"{staging_directory.name}{os.sep}", ""),)
                raise
            skipped_names = self._commit(staging_directory)
        if skipped_names:
            emit_warning(
                "exports_not_written",
                f"{self.directory} has your own {format_list(skipped_names)}, so this run's were not "
                "written. Move yours and run again, or add --overwrite.",
            )

    def _commit(self, staging_directory: Path) -> list[str]:
        """Move the staged files in, and return the exports that were skipped."""
        staged_paths = (path for path in staging_directory.rglob("*") if path.is_file())
        staged = {path.relative_to(staging_directory).as_posix() for path in staged_paths} - {_LOCK_NAME}
        unlisted = staged.difference(self.names)
        staged_exports = set(filter(self.is_export, unlisted))
        names = [*sorted(unlisted - staged_exports), *self.names]
        digests = {name: compute_digest(staging_directory / name) for name in staged}
        with acquire_lock(self.directory / _LOCK_NAME):
            self._raise_for_conflicts(self._find_conflicts(names))
            old_entries = read_manifest(self.directory)
            old_exports = {entry.name for entry in old_entries if self.is_export(entry.name)}
            exports = (staged_exports | old_exports).difference(names)
            blocked = set(self._find_conflicts(staged_exports))
            # `overwrite` replaces an edited export, but does not delete one that has no successor.
            blocked |= self._find_conflicts(exports - staged_exports, ignore_overwrite=True).keys()
            replaced = [*sorted(exports - blocked), *names]
            moved = [name for name in replaced if name in digests]
            new_entries = {ManifestEntry(name, digests[name], self.origin) for name in moved}

            # While files move, both generations are listed, so a run that is killed here can be repeated.
            write_manifest(old_entries | new_entries, self.directory, staging_directory)
            # Old files go first, so that two runs never mix. The first new file replaces its own atomically.
            for name in reversed(replaced):
                if name not in moved[:1]:
                    (self.directory / name).unlink(missing_ok=True)
            for name in moved:
                (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).replace(self.directory / name)
            outdated_names = set(replaced)
            retained_entries = {entry for entry in old_entries if entry.name not in outdated_names}
            write_manifest(retained_entries | new_entries, self.directory, staging_directory)
        return sorted(staged_exports & blocked)

    def _find_conflicts(self, names: Collection[str], *, ignore_overwrite: bool = False) -> dict[str, str]:
        """Why each existing file among `names` must not be replaced."""
        existing_names = [name for name in names if (self.directory / name).exists()]
        entries: dict[str, list[ManifestEntry]] = {}
        for entry in read_manifest(self.directory) if existing_names else ():
            entries.setdefault(entry.name, []).append(entry)
        blocked_parents = {
            parent for parent in {Path(name).parent for name in names} if (self.directory / parent).is_file()
        }
        conflicts = {name: _IN_A_FILE for name in names if Path(name).parent in blocked_parents}
        for name in existing_names:
            path = self.directory / name
            with suppress(FileNotFoundError):  # Another run has just removed it.
                if self._is_input(name):
                    conflicts[name] = _INPUT
                elif not stat.S_ISREG(path.stat().st_mode):
                    conflicts[name] = _NOT_A_FILE
                elif (ignore_overwrite or not self.overwrite) and path.stat().st_size:
                    conflicts[name] = self._explain_conflict(path, entries.get(name, []))
        return {name: reason for name, reason in conflicts.items() if reason}

    def _explain_conflict(self, path: Path, entries: list[ManifestEntry]) -> str:
        """Why `path` is not this command's own unchanged output, or "" if it is."""
        if not entries:
            return "exists, and Radloom has no record of writing it"
        digest = compute_digest(path)
        origins = {entry.origin for entry in entries if entry.digest == digest}
        if not origins:
            return "was changed after Radloom wrote it"
        if origins.isdisjoint({self.origin, ""}):
            return "was written by another command, or from other images"
        return ""

    def _raise_for_conflicts(self, conflicts: dict[str, str]) -> None:
        if not conflicts:
            return
        name = min(conflicts, key=lambda name: conflicts[name] not in _PERMANENT_CONFLICTS)
        reason = conflicts[name]
        other_names = [other for other in conflicts if other != name]
        other_conflicts = f" Also in the way: {format_list(other_names)}." if other_names else ""
        remedy = "" if reason in _PERMANENT_CONFLICTS else ", or add --overwrite to replace it"
        raise RadloomError(
            f"{self.directory / name} {reason}.{other_conflicts} Choose another output path{remedy}."
        )

    def _has_lock_file(self) -> bool:
        return (self.directory / _LOCK_NAME).exists()

    def _is_input(self, name: str) -> bool:
        return _get_file_identity(self.directory / name) in self._input_identities

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        paths = [path for path in self.inputs if path]
        # `book.xlsx#Sheet` is a sheet of `book.xlsx`.
        paths += [path.parent / path.name.partition("#")[0] for path in paths if not path.exists()]
        return set(map(_get_file_identity, paths)) - {None}


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    """The same under every link and spelling of a path. None if there is no such file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


@contextmanager
def _create_staging_directory(directory: Path) -> Iterator[Path]:
    """A staging directory is locked while in use. An unlocked one is from a killed run, and is removed."""
    staging_directory = directory / f"{_STAGING_PREFIX}{token_hex(4)}"
    with ExitStack() as stack:
        with acquire_lock(directory / _LOCK_NAME):
            for other in directory.glob(f"{_STAGING_PREFIX}*"):
                with acquire_lock(other / _LOCK_NAME, timeout_seconds=0) as is_abandoned:
                    pass
                if is_abandoned:
                    shutil.rmtree(other, ignore_errors=True)
            staging_directory.mkdir()
            stack.callback(shutil.rmtree, staging_directory, ignore_errors=True)
            stack.enter_context(acquire_lock(staging_directory / _LOCK_NAME))
        yield staging_directory
