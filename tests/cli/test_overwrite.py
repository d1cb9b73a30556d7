"""One overwrite policy for every command, and a full disk under every kind of output."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from synthetic_tables import QUICK, make_synthetic_table, save_table

import radloom
from radloom.datasets.texture_cohort import write_synthetic_cohort
from radloom.io.output_manifest import read_manifest
from radloom.io.outputs import Outputs

IMAGE = "{inputs}/scans/SYN_001_image.nii.gz"
MASK = "{inputs}/scans/SYN_001_mask.nii.gz"
QUICK_MODEL = "--target outcome --grid {inputs}/grid.yaml --validation holdout --jobs 1"
# Each command with the files that it writes in the working directory.
COMMANDS = {
    "features": ("features -o out.csv", ["out.csv"]),
    "schema": ("schema grid -o out.json", ["out.json"]),
    "init": ("init basic {inputs}/table.csv --target outcome", ["study.yaml"]),
    "scan": ("scan {inputs}/scans -o out.csv --jobs 1", ["out.csv"]),
    "check": ("check {inputs}/cohort.csv --jobs 1", ["cohort.check.html"]),
    "extract": (f"extract {IMAGE} {MASK} -o out.csv", ["out.csv", "out.csv.settings.yaml"]),
    "extract_cohort": ("extract {inputs}/cohort.csv -o out.parquet --jobs 1", ["out.parquet"]),
    "prepare": (f"prepare {IMAGE} {MASK} -o .", ["prepared_image.nii.gz"]),
    "map": (f"map {IMAGE} {MASK} -o . --feature stat_mean", ["stat_mean.nii.gz"]),
    "fuse": (f"fuse {IMAGE} {IMAGE} {MASK} -o out.nrrd", ["out.nrrd"]),
    "segment": (f"segment {IMAGE} --seed 27,27,27 --diameter 28 -o out.nii.gz", ["out.nii.gz", "out.png"]),
    "predict": ("predict {inputs}/model.radloom {inputs}/table.csv -o out.csv", ["out.csv"]),
    "model": ("model {inputs}/table.csv -o . " + QUICK_MODEL, ["predictions.csv"]),
    "associate": ("associate {inputs}/table.csv -o . --variables outcome --jobs 1", ["associations.csv"]),
    "pyradiomics": (
        f"pyradiomics {IMAGE} {MASK} -f csv -o out.csv -od . -j 1",
        ["out.csv", "features_1.csv"],
    ),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_synthetic_cohort(directory, n_patients=2)
    table = save_table(make_synthetic_table(), directory / "table.csv")
    (directory / "grid.yaml").write_text("{keep: [2], classify: logistic}")
    radloom.model(table, "outcome", **QUICK).model.save(directory / "model.radloom")
    return directory


@pytest.fixture
def run(command, inputs, tmp_path, monkeypatch):
    """Run a command line in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda line: command(*(word.format(inputs=inputs) for word in line.split()))


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(("line", "names"), COMMANDS.values(), ids=COMMANDS)
def test_a_command_replaces_only_its_own_unchanged_files(line, names, run, tmp_path):
    (tmp_path / names[0]).write_text("patient_id,score,CT__stat_mean\nP1,1,2\n")
    before = read_files(tmp_path)
    refused = run(line)
    assert (refused.status, read_files(tmp_path)) == (2, before)
    assert f"{names[0]} exists, and Radloom has no record of writing it" in refused.err
    assert "--overwrite" in refused.err

    assert run(f"{line} --overwrite").status == 0
    assert (tmp_path / names[0]).read_bytes() != before[tmp_path / names[0]]
    assert run(line).status == 0

    with (tmp_path / names[-1]).open("ab") as file:
        file.write(b"\n")
    before = read_files(tmp_path)
    refused = run(line)
    assert (refused.status, read_files(tmp_path)) == (2, before)
    assert f"{names[-1]} was changed after Radloom wrote it" in refused.err


def test_a_sheet_that_the_user_added_is_kept(run):
    line = f"extract {IMAGE} {MASK} -o out.xlsx"
    assert run(line).status == 0
    book = openpyxl.load_workbook("out.xlsx")
    book.create_sheet("notes")
    book.save("out.xlsx")
    assert run(line).status == 2
    assert "notes" in openpyxl.load_workbook("out.xlsx").sheetnames


@pytest.mark.parametrize("name", ["prepare", "map", "fuse", "segment"])
def test_another_patients_images_are_kept(name, run, tmp_path):
    line, _ = COMMANDS[name]
    assert run(line).status == 0
    before = read_files(tmp_path)
    refused = run(line.replace("SYN_001", "SYN_002"))
    assert (refused.status, read_files(tmp_path)) == (2, before)
    assert "from other images" in refused.err


def test_another_commands_output_is_kept(run, tmp_path):
    assert run(COMMANDS["extract"][0]).status == 0
    before = read_files(tmp_path)
    assert (run(COMMANDS["features"][0]).status, read_files(tmp_path)) == (2, before)


def test_an_input_is_kept_even_with_overwrite_and_under_another_name(run, inputs, tmp_path):
    make_synthetic_table().to_excel("book.xlsx", sheet_name="Patients", index=False)
    os.link("book.xlsx", "linked.xlsx")
    (tmp_path / "study.yaml").write_text("{data: book.xlsx, target: outcome}")
    before = read_files(tmp_path)
    for line in (
        "predict {inputs}/model.radloom book.xlsx#Patients -o book.xlsx",
        "predict {inputs}/model.radloom book.xlsx -o linked.xlsx",
        "run study.yaml -o .",
    ):
        refused = run(f"{line} --overwrite")
        assert (refused.status, read_files(tmp_path)) == (2, before)
        assert "is an input" in refused.err


def test_a_users_problems_file_is_kept_even_with_overwrite(run, inputs, tmp_path):
    cohort = (inputs / "cohort.csv").read_text().replace("scans/", f"{inputs}/scans/")
    (tmp_path / "cohort.csv").write_text(cohort.replace("SYN_002_mask", "missing"))
    (tmp_path / "problems.csv").write_text("patient_id,channel,severity,cause\nP1,CT,note,mine\n")
    assert run("extract cohort.csv -o out.csv --jobs 1 --overwrite").status == 1
    assert "mine" in (tmp_path / "problems.csv").read_text()
    assert "SYN_002" in (tmp_path / "out.csv.problems.csv").read_text()
    (tmp_path / "cohort.csv").write_text(cohort)
    assert run("extract cohort.csv -o out.csv --jobs 1").status == 0
    assert not (tmp_path / "out.csv.problems.csv").exists()


def test_another_tables_problems_are_kept(run, inputs, tmp_path):
    cohort = (inputs / "cohort.csv").read_text().replace("scans/", f"{inputs}/scans/")
    for name in ("SYN_001", "SYN_002"):
        (tmp_path / "cohort.csv").write_text(cohort.replace(f"{name}_mask", "missing"))
        assert run(f"extract cohort.csv -o {name}.csv --jobs 1").status == 1
    assert "SYN_001" in (tmp_path / "problems.csv").read_text()
    assert "SYN_002" in (tmp_path / "SYN_002.csv.problems.csv").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX permissions")
def test_a_second_user_can_write_in_a_shared_directory(run, tmp_path):
    assert run("features -o first.csv").status == 0
    tmp_path.chmod(0o777)
    for path in tmp_path.iterdir():
        path.chmod(0o444)
    user_id = os.geteuid()
    os.seteuid(user_id or 65534)  # Permissions do not bind root.
    try:
        with Outputs.from_paths([Path("second.csv")], "features").stage() as staging_directory:
            (staging_directory / "second.csv").write_text("a")
    finally:
        os.seteuid(user_id)
    assert {entry.name for entry in read_manifest(tmp_path)} == {"first.csv", "second.csv"}


def test_a_moved_result_directory_with_a_format_1_manifest_is_replaced(run, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/report.html").write_bytes(b"old")
    (tmp_path / "old/.radloom-files").write_text(f"{hashlib.sha256(b'old').hexdigest()} report.html")
    shutil.copytree("old", "moved")
    assert run("model {inputs}/table.csv -o moved " + QUICK_MODEL).status == 0
    assert "<html" in (tmp_path / "moved/report.html").read_text()


def test_an_error_names_the_output_and_not_its_staging_directory(run):
    refused = run(f"fuse {IMAGE} {IMAGE} {MASK} -o out.txt")
    assert refused.err.startswith("Error: Cannot write out.txt: end its name")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a limit on file sizes")
@pytest.mark.parametrize(
    "line",
    [
        "features",
        "features stat_mean",
        f"extract {IMAGE} {MASK}",
        f"extract {IMAGE} {MASK} -o out.xlsx",
        "features -o out.xlsx",
        f"prepare {IMAGE} {MASK} -o .",
    ],
)
def test_a_full_disk_gives_one_message_and_status_2(line, inputs, tmp_path):
    import resource

    with open("/dev/full", "w") as full_device:  # noqa: PTH123
        done = subprocess.run(
            [sys.executable, "-B", "-m", "radloom", *line.format(inputs=inputs).split()],
            cwd=tmp_path,
            stdout=full_device,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        )
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert done.stderr.endswith("Make room, or choose another disk, and run again.\n")
    assert not read_files(tmp_path)
