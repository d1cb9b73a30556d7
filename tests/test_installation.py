"""Faults of installation."""

import json
import os
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import radloom

MEASURE = """
import json, numpy, radloom
values = numpy.array([[[1, 2, 4]]], dtype=float)
image = radloom.Image.from_array(values, spacing=(1, 1, 1), axes="zyx")
mask = radloom.Mask(values > 0, image.grid)
settings = {"families": [], "features": ["stat_var", "cm_contrast"], "discretise": {"width": 1}}
print(json.dumps(dict(radloom.extract(image, mask, settings))))
"""


def test_nothing_in_the_package_is_built_against_one_numpy():
    files = Path(radloom.__file__).parent.rglob("*")
    assert not [path for path in files if path.name.endswith((*EXTENSION_SUFFIXES, ".c", ".cpp", ".pyx"))]


def test_a_first_run_with_no_compiler_gives_the_values_worked_by_hand(tmp_path):
    environment = {
        "PATH": str(tmp_path),
        "CC": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "RADLOOM_CACHE": str(tmp_path),
    }
    process = subprocess.run(
        [sys.executable, "-c", MEASURE], env=os.environ | environment, capture_output=True, check=True
    )
    values = json.loads(process.stdout)
    assert values["stat_var"] == pytest.approx(14 / 9, rel=1e-12)
    assert values["cm_contrast_3D_comb"] == pytest.approx((1 + 4) / 2, rel=1e-12)
    assert any(tmp_path.rglob("*.nbi"))
