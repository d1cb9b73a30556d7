"""How much memory is free, and how much a task took."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_PROCESS_DIRECTORY = Path("/proc/self")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_free_memory() -> int:
    """The available bytes, within the limit of any container or batch job."""
    return min([psutil.virtual_memory().available, *_iter_cgroup_free_bytes()])


def _iter_cgroup_free_bytes() -> Iterator[int]:
    """Yield the free bytes of each enclosing cgroup (v1 or v2). The page cache is reclaimable, so is free."""
    files_by_controller = {
        "": ("memory.max", "anon"),
        "memory": ("memory.limit_in_bytes", "total_rss"),
    }
    with suppress(OSError):
        for line in os.fsdecode((_PROCESS_DIRECTORY / "cgroup").read_bytes()).splitlines():
            _, controller, group_path = line.split(":", 2)
            group = Path(group_path.lstrip("/"))
            for level in (group, *group.parents) if controller in files_by_controller else ():
                directory = _CGROUP_ROOT / controller / level
                limit_file, usage_counter = files_by_controller[controller]
                with suppress(OSError, ValueError):  # A group without a limit says "max".
                    limit = int((directory / limit_file).read_bytes())
                    yield limit - _read_counter(directory / "memory.stat", usage_counter)


def reset_peak_memory() -> None:
    with suppress(OSError):
        (_PROCESS_DIRECTORY / "clear_refs").write_bytes(b"5")


def get_peak_memory() -> int:
    """The peak resident bytes of this process: on Linux, since `reset_peak_memory`."""
    with suppress(OSError, ValueError):
        return 1024 * _read_counter(_PROCESS_DIRECTORY / "status", "VmHWM:")
    memory_info = psutil.Process().memory_info()
    return getattr(memory_info, "peak_wset", memory_info.rss)


def _read_counter(path: Path, name: str) -> int:
    if match := re.search(rf"^{name}\s+(\d+)", os.fsdecode(path.read_bytes()), re.MULTILINE):
        return int(match[1])
    raise ValueError(f"{path} has no {name}")
