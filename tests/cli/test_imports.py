"""A library that a command does not need costs every process up to a second."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "unneeded"),
    [
        ("radloom.cli", {"numpy"}),
        ("radloom.services.scanning", {"numba", "sklearn"}),
        ("radloom.batch.case_task", {"pandas", "sklearn", "scipy.stats"}),
        ("radloom.batch.runner, radloom.batch.provenance", {"sklearn", "scipy.stats", "matplotlib"}),
    ],
)
def test_help_and_extraction_load_only_what_they_use(modules, unneeded):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not unneeded & set(loaded)
