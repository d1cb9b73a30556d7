"""The versions of this installation, and its cache directory."""

import hashlib
import os
from functools import cache
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from radloom import __version__

_LIBRARIES = (
    *("numpy", "scipy", "numba", "pandas", "scikit-learn", "pywavelets"),
    *("nibabel", "simpleitk", "pydicom", "imagecodecs"),
)
_PRESENTATION_PACKAGES = ("cli", "report", "server")
"""These affect no computed value, so a change to them does not invalidate the cache."""


def get_cache_directory() -> Path:
    return Path(os.environ.get("RADLOOM_CACHE") or user_cache_path("radloom")).absolute()


@cache
def get_versions() -> dict[str, str]:
    """The versions of Radloom and of the libraries that affect values. A change invalidates the cache."""
    package = Path(__file__).parents[1]
    sources = sorted(path for path in package.rglob("*.*") if path.suffix in (".py", ".csv", ".txt"))
    sources = [path for path in sources if path.relative_to(package).parts[0] not in _PRESENTATION_PACKAGES]
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return {"radloom": f"{__version__} (code {code[:16]})"} | {name: version(name) for name in _LIBRARIES}
