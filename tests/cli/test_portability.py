"""What differs between systems, as far as one system can show it."""

import io
import os
import subprocess
import sys

import pandas as pd
import pytest
from scans import build_ramp
from synthetic_tables import make_synthetic_table

import radloom
from radloom.batch.visits import to_safe_file_name

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
WINDOWS_PIPE = {"PYTHONIOENCODING": "cp1252"}


def run_command(directory, *arguments, **environment):
    """A file that our code opens as text without naming its encoding is an error."""
    strict = "import warnings; warnings.filterwarnings('error', '', EncodingWarning, 'radloom')"
    program = [sys.executable, "-X", "warn_default_encoding", "-c", f"{strict}; import radloom.__main__"]
    done = subprocess.run(
        [*program, *arguments], cwd=directory, env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode()


def write_cohort(directory, scans):
    rows = ["patient_id,image,mask"]
    for patient, (stem, suffix) in scans.items():
        for volume, kind in zip(build_ramp(), ("image", "mask"), strict=True):
            radloom.write_image(volume, directory / f"{stem} {kind}{suffix}")
        rows.append(f"{patient},{stem} image{suffix},{stem} mask{suffix}".replace("/", "\\"))
    (directory / "cohort.csv").write_text("\r\n".join(rows), encoding="utf-8", newline="")
    (directory / "s.yaml").write_text("families: [stat]  # Größe", encoding="utf-8")


def parse_means(printed):
    return pd.read_csv(io.StringIO(printed), index_col=0)["stat_mean"].to_dict()


def test_workers_read_paths_with_spaces_other_scripts_and_backslashes(tmp_path):
    directory = tmp_path / "Мои данные [1]"
    scans = {"患者": ("患者 1/é", ".nii.gz"), "Ελένη": ("β/β", ".nrrd"), "c": ("مريض/a", ".mha")}
    write_cohort(directory, scans)
    printed = run_command(
        directory,
        "extract",
        "cohort.csv",
        "--settings",
        "s.yaml",
        "--jobs",
        "2",
        RADLOOM_CACHE=str(directory / "кэш"),
        **WINDOWS_PIPE,
    )
    assert parse_means(printed) == dict.fromkeys(scans, 388.5)


def test_a_study_and_its_predictions_keep_their_text_in_an_ascii_locale(tmp_path):
    table = make_synthetic_table().rename(columns={"outcome": "再発"})
    table["patient_id"] = "患者" + table["patient_id"]
    table.to_csv(tmp_path / "table.csv", index=False)
    study = "data: table.csv\ntarget: 再発\ngrid: {keep: 1, classify: lda}\nvalidation: {repeats: 1}"
    (tmp_path / "study.yaml").write_text(study, encoding="utf-8")
    assert "再発" in run_command(tmp_path, "run", "study.yaml", "-o", "my results", "--jobs", "1", **ASCII)
    for name in ("report.html", "study.yaml"):
        assert "再発" in (tmp_path / "my results" / name).read_text(encoding="utf-8")
    printed = run_command(tmp_path, "predict", "my results/model.radloom", "table.csv", **ASCII)
    assert list(pd.read_csv(io.StringIO(printed))["patient_id"]) == list(table["patient_id"])


@pytest.mark.parametrize(
    ("text", "name"),
    [("CON", "CON_"), ("com1", "com1_"), ("CON1", "CON1"), ('a:b?"c". ', "a_b_c_"), ("患者", "患者")],
)
def test_a_patients_folder_has_a_name_that_windows_takes(text, name):
    assert to_safe_file_name(text) == name


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems have no such names")
def test_a_name_that_is_not_utf8_does_not_abort_itk(tmp_path):
    radloom.write_image(build_ramp()[0], tmp_path / "scan.nrrd")
    odd = (tmp_path / "scan.nrrd").rename(tmp_path / "scan\udce9.nrrd")
    with pytest.raises(radloom.RadloomError, match="not UTF-8"):
        radloom.read_image(odd)
    with pytest.raises(radloom.RadloomError, match="not UTF-8"):
        radloom.write_image(build_ramp()[0], odd)
