from pathlib import Path

import pandas as pd
import pytest

from radloom.io.problems import DiagnosticLog
from radloom.tabular.patient_table import PatientTable
from radloom.tabular.targets import TargetConfig, read_target


@pytest.mark.parametrize(
    ("positive", "negative"), [("1,0", "0,0"), ("1.00E+00", "0E+00"), ("\uff11", "\uff10")]
)
def test_one_and_zero_need_no_positive_however_a_spreadsheet_spells_them(positive, negative):
    patient_table = PatientTable(
        Path("outcomes.csv"), pd.DataFrame({"event": [negative, positive, negative]}), None
    )
    assert read_target(patient_table, TargetConfig(target="event"), DiagnosticLog()).values[
        "event"
    ].tolist() == [
        0,
        1,
        0,
    ]
