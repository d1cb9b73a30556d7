import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from synthetic_tables import FEATURES, make_synthetic_table, run_quick_study

from radloom import RadloomError, RadloomWarning
from radloom.report.document import Report
from radloom.report.figures.calibration import plot_confusion_matrix
from radloom.report.pages.study import render_report
from radloom.report.tables.selection import build_correlation_table
from radloom.report.tables.table import Cell, Row, Table
from radloom.study.results.directory import plan_report_outputs


def test_every_figure_and_table_of_the_page_is_a_file(tmp_path):
    result = run_quick_study(tmp_path, make_synthetic_table(), output=(output_directory := tmp_path / "out"))
    page, svg_paths = (
        (output_directory / "report.html").read_text(encoding="utf-8"),
        list(output_directory.glob("figures/*.svg")),
    )
    assert len(svg_paths) == page.count("<svg") > 5
    for path in svg_paths:
        assert path.read_text(encoding="utf-8") in page
        inches = float(ElementTree.parse(path).getroot().get("width").removesuffix("pt")) / 72
        with Image.open(path.with_suffix(".png")) as image:
            assert (image.width / inches, *image.info["dpi"]) == pytest.approx([300] * 3, abs=0.5)
    table_names = {
        *re.findall(r'<table[^>]* data-name="(\w+)"', page),
        "performance",
        "patient_flow",
        "checklist_clear",
    }
    assert table_names <= {path.stem for path in output_directory.glob("tables/*.csv")}
    assert "cross-validation" in (output_directory / "methods.md").read_text(encoding="utf-8")
    metrics, expected = pd.read_csv(output_directory / "tables/metrics.csv"), result.summary["metrics"]
    assert metrics["AUC"][0] == round(expected["auc"], 2)
    assert (
        set(pd.read_csv(output_directory / "tables/formula.csv")["feature"])
        == set(result.model.features)
        < set(FEATURES)
    )
    counts = result.analysis.performance.confusion
    assert counts.sum(axis=1).tolist() == [20, 20]
    assert np.diag(counts) / 20 == pytest.approx([expected["specificity"], expected["sensitivity"]])


def test_a_table_is_exported_as_plain_text():
    rows = [
        Row([Cell("<b>", detail="more"), Cell("−0.5")], graphic=1),
        Row([Cell("–"), Cell("−0.5", tag="b", interval="−0.7 to 0.1")]),
    ]
    frame = Table("example", [Cell("A & B"), Cell("C")], rows).to_frame()
    assert frame.to_dict("list") == {"A & B": ["<b>; more", ""], "C": ["-0.5", "−0.5 (−0.7 to 0.1)"]}


def test_a_missing_correlation_count_is_exported_as_an_empty_cell():
    counts = pd.DataFrame({"CT": [None, 3], "MR": [3, None]}, index=["CT", "MR"], dtype="Int64")
    table = build_correlation_table(counts)
    assert table.name == "correlation_between_features"
    assert table.to_frame().to_csv(index=False).splitlines() == [
        "Feature set,With CT,With MR",
        "CT,,3",
        "MR,3,",
    ]


def test_failures_and_notes_are_exported_as_one_table(tmp_path):
    problems = pd.DataFrame(
        {"patient_id": ["P1", "P2"], "channel": "CT", "severity": ["failed", "note"], "cause": ["<a>", "b"]}
    )
    report = render_report(replace(run_quick_study(tmp_path, make_synthetic_table()), problems=problems))
    assert report.data["problems"].to_numpy().tolist() == [["P1", "CT", "<a>"], ["P2", "CT", "b"]]
    assert "<a>" not in report.html


@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_a_figure():
    names = ["$x^$ <b>", "腫瘍 ורם\x01"]
    figure = plot_confusion_matrix(np.eye(2), names)
    assert {"$x^$ <b>", "腫瘍 ורם "} <= set(ElementTree.fromstring(figure.svg).itertext())
    assert Image.open(io.BytesIO(figure.to_png())).format == "PNG"


def write_report(directory, *tables, page="report.html"):
    with plan_report_outputs(directory, [page], "test", (), False).stage() as staging_directory:
        Report("", data=dict.fromkeys(tables, pd.DataFrame({"x": [1]}))).write(staging_directory / page)
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.glob("*/*")}


def test_stale_exports_are_removed_and_user_files_are_kept(tmp_path):
    write_report(tmp_path, "stale", "edited", "edited_stale")
    write_report(tmp_path, "other", page="external.html")
    user_files = {f"tables/{name}.csv": "mine" for name in ("edited", "edited_stale", "taken", "unrelated")}
    for name, text in user_files.items():
        (tmp_path / name).write_text(text)
    with pytest.warns(RadloomWarning, match=r"'tables/edited\.csv' and 'tables/taken\.csv'"):
        contents = write_report(tmp_path, "edited", "taken", "new")
    assert contents == user_files | dict.fromkeys(["tables/new.csv", "external-tables/other.csv"], "x\n1\n")


def test_a_file_named_like_the_export_directory_is_kept(tmp_path):
    (tmp_path / "tables").write_text("mine")
    with pytest.warns(RadloomWarning):
        write_report(tmp_path, "new")
    assert (tmp_path / "tables").read_text() == "mine"
    assert (tmp_path / "report.html").exists()


def test_an_exported_table_that_is_the_input_is_kept(tmp_path):
    write_report(tmp_path, "volumes")
    with pytest.raises(RadloomError, match=r"tables/volumes\.csv"):
        plan_report_outputs(tmp_path, ["report.html"], "test", [tmp_path / "tables/volumes.csv"], True)
