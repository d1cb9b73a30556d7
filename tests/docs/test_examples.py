"""Runs the manual's examples from the Markdown itself.

A block with a title is a file to save or to patch. A `text` block is printed by the example before it.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dicoms import build_square, save_contours, save_series
from pages import read_blocks
from pydicom.uid import generate_uid

import radloom


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def run_examples(page, command, capsys):
    stdout = ""
    namespace = {}
    for language, file, text in read_blocks(page):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "sh":
            for program, *arguments in map(shlex.split, text.splitlines()):
                result = command(*arguments)
                assert (program, result.status) == ("radloom", 0), result.err
                stdout = result.out
        elif language == "python":
            exec(text, namespace)
            stdout = capsys.readouterr().out
        elif language == "text":
            assert " ".join(text.split()) in " ".join(stdout.split())


def test_the_tutorial(command, capsys):
    run_examples("tutorial.md", command, capsys)
    assert len(pd.read_csv("scores.csv")["score"].dropna()) == 60
    assert all(map(os.path.isfile, ["masks.html", "demo/results/report.html", "groups/report.html"]))


def write_dicom_export(directory, patients):
    """Write a CT and an RTSTRUCT for each patient. Intensities are higher in patients who relapse."""
    for patient, relapse in patients.items():
        random = np.random.default_rng(int(patient[1:]))
        scan = random.normal(40 + 60 * (relapse == "yes"), 30, (6, 14, 14))
        series = generate_uid()
        frame = generate_uid()
        width = random.integers(8, 12)
        attributes = {"PatientID": patient, "StudyInstanceUID": generate_uid()}
        save_series(
            directory / patient, scan, SeriesInstanceUID=series, FrameOfReferenceUID=frame, **attributes
        )
        structures = {
            "GTV-1": [build_square(2.5, width + 0.5, z) for z in range(1, 5)],
            "BODY": [build_square(0.5, 12.5, z) for z in range(6)],
        }
        save_contours(directory / patient / "rs.dcm", structures, frame, series, **attributes)


def test_your_own_data(command, capsys):
    patients = {f"P{number:02}": "yes" if number % 2 else "no" for number in range(1, 17)}
    write_dicom_export(Path("export"), patients)
    write_dicom_export(Path("new_export"), {"P31": "yes", "P32": "no"})
    documented_rows = next(block.text for block in read_blocks("own-data.md") if block.language == "csv")
    remaining_rows = "".join(f"{patient},{relapse}\n" for patient, relapse in list(patients.items())[2:])
    Path("outcomes.csv").write_text(documented_rows + remaining_rows, encoding="utf-8")

    run_examples("own-data.md", command, capsys)
    assert set(pd.read_csv("cohort.csv")["roi"]) == {"GTV-1"}
    assert pd.read_csv("scores.csv", index_col=0)["predicted"].to_dict() == {"P31": 1, "P32": 0}


def apply_patch(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    source = path.read_text(encoding="utf-8")
    assert source.count(old) == 1, f"{path} no longer has:\n{old}"
    path.write_text(source.replace(old, new), encoding="utf-8")


def test_the_architecture_page_extends_a_copy_of_the_source():
    shutil.copytree(Path(radloom.__file__).parent, "src/radloom")
    script = ""
    expected = ""
    for language, file, text in read_blocks("architecture.md"):
        if language == "diff":
            apply_patch(Path(file), text)
        elif file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            script += text
        elif language == "text":
            expected += text
    environment = os.environ | {"PYTHONPATH": str(Path("src").absolute())}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, expected), result.stderr
