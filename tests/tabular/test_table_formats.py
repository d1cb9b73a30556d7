"""An outcome sheet gives the same study however it was saved."""

import numpy as np
import pandas as pd
import pytest

from radloom.io.problems import DiagnosticLog
from radloom.study.config import Study
from radloom.study.dataset import load_inputs

PATIENT_IDS = [*(f"P{index}" for index in range(39)), "Sum"]
DAYS = [100 + 61 * index for index in range(40)]
KI67 = [(index * 7 % 40 + 5) / 2 for index in range(40)]


def read_outcome_values(directory, content, **options):
    features = pd.DataFrame({"patient_id": PATIENT_IDS, "CT__stat_mean": np.sin(np.arange(40))})
    features.to_csv(directory / "features.csv", index=False)
    (directory / "outcomes.csv").write_bytes(content)
    study = Study(data=directory / "features.csv", outcomes=directory / "outcomes.csv", **options)
    return load_inputs(study, DiagnosticLog()).outcome_values


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_german_sheet_gives_the_written_values(tmp_path, encoding):
    lines = ["patient_id;relapse;days;ki67;hospital", ";;Tage;%;"]
    for index, patient_id in enumerate(PATIENT_IDS):
        days = f"{DAYS[index]:,}".replace(",", ".")
        ki67 = f"{KI67[index]}%".replace(".", ",")
        lines.append(f"{patient_id};{index % 2};{days};{ki67};{'Zürich' if index < 10 else 'Bern'}")
    lines.append(f"Summe;20;{sum(DAYS)};;")
    content = "\r\n".join(lines).encode(encoding)
    outcome_values = read_outcome_values(
        tmp_path, content, target="relapse", time="days", clinical=("ki67", "hospital")
    )
    assert outcome_values.index.tolist() == PATIENT_IDS
    assert outcome_values.to_dict("list") == {
        "relapse": [0, 1] * 20,
        "days": DAYS,
        "ki67": KI67,
        "hospital=Zürich": [1] * 10 + [0] * 30,
    }


def test_the_feature_table_keeps_a_doubtful_last_patient(tmp_path):
    rows = [f"{patient_id},{index % 2},seen" for index, patient_id in enumerate(PATIENT_IDS[:-1])]
    content = "\n".join(["patient_id,relapse,note", *rows, "Sum,1,"]).encode()
    assert read_outcome_values(tmp_path, content, target="relapse").index.tolist() == PATIENT_IDS
