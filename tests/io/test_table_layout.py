"""Encodings, headers, closing rows, and what Excel and Parquet store outside the cells."""

import gzip
import tracemalloc
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radloom import RadloomError
from radloom.io.tables import delimited
from radloom.io.tables.files import read_table, to_numbers

HEADER = "id,relapse,days,age\n"
BODY = "a,no,1273,66.9\nb,yes,367,47.8\nc,no,867,51.0\nd,yes,95,78.5\n"
ROWS = [line.split(",") for line in BODY.splitlines()]
FEATURES = "id,volume,mean\na,100,1.5\nb,200,2.5\nc,600,8.0\n"


def read_text(directory, text, **options):
    path = directory / "table.csv"
    path.write_text(text, encoding="utf-8")
    return read_table(path, **options)


def write_sheet(path, rows, merged_ranges=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged_ranges:
        book.active.merge_cells(cells)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    book.save(path)
    return path


def replace_in_archive(path, old, new):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


@settings(derandomize=True, max_examples=80)
@given(
    st.lists(
        st.sampled_from(["Zürich", "°C", "mm³", "µm", "É", "£", "ÄÖÜ", "<5%", "–", "≥5", "北京"]), min_size=2
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_is_intact_in_each_encoding(tmp_path_factory, words, encoding):
    words = [word.encode(encoding, "replace").decode(encoding) for word in words]
    path = tmp_path_factory.mktemp("encoding") / "table.csv"
    lines = [f"{words[0]};id", *(f"{word};p{index}" for index, word in enumerate(words[1:]))]
    path.write_bytes("\r\n".join(lines).encode(encoding))
    table = read_table(path)
    assert [table.columns[0], *table.iloc[:, 0]] == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_first_accent_may_come_late_in_a_large_file(tmp_path, encoding):
    path = tmp_path / "table.csv.gz"
    text = "id,site\n" + f"a,{'Bern' * 25_000}\n" * 110 + "b,Zürich\n"
    path.write_bytes(gzip.compress(text.encode(encoding), 1))
    assert read_table(path)["site"].iloc[-1] == "Zürich"


def test_the_size_limit_applies_to_the_decompressed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_TABLE_BYTES", 1000)
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(b"a,b\n" * 251))
    with pytest.raises(RadloomError, match="over 1,000 bytes"):
        read_table(path)


@pytest.mark.parametrize(
    "labels",
    [
        ("Subtotal,", "Subtotal,", "Total,"),
        (",A Total", ",B Total", ",Grand Total"),
        ("Zwischensumme A,", "Zwischensumme B,", "Summe,"),
        ("Total,A", "Total,B", "Total,"),
    ],
)
def test_subtotals_are_dropped(tmp_path, labels):
    first, second, total = labels
    text = (
        f"id,site,age,volume\na,A,61,1.5\nb,A,70,2.5\n{first},131,4\n"
        f"c,B,55,3.1\nd,B,48,\ne,B,50,0.7\n{second},153,3.8\n{total},284,7.8\n"
    )
    table = read_text(tmp_path, text)
    assert table["id"].tolist() == list("abcde")
    assert table["volume"].tolist() == ["1.5", "2.5", "3.1", "", "0.7"]


@pytest.mark.parametrize(
    "text",
    [
        "id,age,volume\na,61,1.5\nb,70,2.5\nSum,55,4\nc,48,0.7\n",
        "resection,id,age\nBiopsy,1,61\nSubtotal,2,70\nGross total,3,55\nSubtotal,4,48\n",
        "feature,a,b\nEnergy,900,800\nTotal energy,900,800\nMean,3,4\nRange,7,9\n",
        "name,0,1\npatient_id,Ann Lee,Bo Li\nmean,1.5,2\nvolume,3,4\nrange,5,6\n",
        "name,V1,V2\npatient_id,P01,P02\nmean,1.5,2\nvolume,3,4\nrange,5,6\n",
        "id,,sex,age\nP0,x,other,unknown\nP1,y,M,3\nP2,y,F,4\nP3,y,M,5\n",
        "id,,,image\nP1,a,b,c\nP2,d,e,f\nP3,g,h,i\nP4,j,k,l\n",
    ],
)
def test_cases_that_resemble_subtotals_or_headers_are_kept(tmp_path, text):
    assert read_text(tmp_path, text).to_numpy().tolist() == [
        line.split(",") for line in text.split("\n")[1:-1]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "#Identifier,Relapse,Days,Age\n#STRING,STRING,NUMBER,NUMBER\n#1,1,1,1\n" + HEADER + BODY,
        HEADER + "Patient ID,Relapsed,Time to relapse,Age at diagnosis\n" + BODY,
        HEADER + BODY + "Mean ± SD,,650 ± 520,61 ± 14\n",
    ],
)
def test_descriptions_and_summaries_are_skipped(tmp_path, text):
    table = read_text(tmp_path, text)
    assert table.columns.tolist() == HEADER.strip().split(",")
    assert table.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ",,days,years\n" + BODY,
        HEADER + ",,-,-\n" + BODY,
        HEADER + "Units,-,1,1\n" + BODY,
        HEADER + "unit,-,[d],(y)\n" + BODY,
        HEADER + "text,yes/no,days,years\n" + BODY,
        HEADER + ",any site,from the scan,at diagnosis\n" + BODY,
        "Patient,Outcome,,Clinical\n" + HEADER + BODY,
        "id,Outcome,,Clinical\n,relapse,days,age\n" + BODY,
        "Patient,Outcome,Outcome,Clinical\n" + HEADER + ",,days,years\n" + BODY,
        ",Outcome,Outcome,Clinical\n,relapse,days,age\nid,,,\n" + BODY,
        HEADER + BODY.replace("c,no", "\ufeff" + HEADER + "c,no"),
        "# Exported by a script\n" * 3 + HEADER + BODY + "# End\n",
        HEADER + BODY + "Days count from the scan\n",
        (HEADER + BODY).replace(",", "|"),
        HEADER + BODY + ",,,\n" * 500,
    ],
)
def test_headers_and_notes_give_the_clean_table(tmp_path, text):
    table = read_text(tmp_path, text)
    assert list(table.columns) == ["id", "relapse", "days", "age"]
    assert table.to_numpy().tolist() == ROWS


def test_repeated_names_get_their_group(tmp_path):
    table = read_text(tmp_path, "id,CT,,PET,\n,mean,volume,mean,peak\na,1,2,3,4\nb,5,6,7,8\n")
    assert list(table.columns) == ["id", "CT_mean", "volume", "PET_mean", "peak"]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "z,no,unknown,<40\n" + BODY,
        HEADER + "z,,,\n" + BODY,
        "id,relapse,days,\nz,no,lost,moved away\na,no,5,\nb,yes,7,\n",
        ",label\na,yes\nb,no\nc,yes\n",
        ",p1,p2,p3\nsex,M,F,F\nage,50,60,70\nTP53,0,1,0\n",
        "type,name,p1,p2\ndiagnostics,version,v3,v3\noriginal,a,1.5,2\noriginal,b,3,4\n",
    ],
)
def test_a_first_row_with_text_is_data(tmp_path, text):
    assert read_text(tmp_path, text).to_numpy().tolist() == [row.split(",") for row in text.splitlines()[1:]]


@pytest.mark.parametrize(
    "footer",
    [
        "Sum,900,12\n",
        "Total (n=3),900,12.0\n",
        "Mean,300,4\nSD,264.6,3.5\nMax,600,8\n",
        "\nMedian,200,2.5\n\nMeasured on CT.\n",
        "Total,5000,70\n",
        "Mean,310.5,\n",
        "Total,900\n",
        "Summe,900,12\n",
        ",900,12\n",
    ],
)
def test_a_row_of_totals_is_dropped(tmp_path, footer):
    assert read_text(tmp_path, FEATURES + footer)["id"].tolist() == list("abc")


@pytest.mark.parametrize("label", ["Sum", "Mean", "Total", "Max", "SD"])
def test_a_last_patient_named_like_a_total_is_kept(tmp_path, label):
    features = read_text(tmp_path, f"{FEATURES}{label},150,3.1\n")
    assert features["id"].tolist() == [*"abc", label]
    table = read_text(tmp_path, f"{HEADER}{BODY}{label},yes,400,60\nTotal,,3002,304.2\n")
    assert table["id"].tolist() == [*"abcd", label]


@pytest.mark.parametrize(
    "text",
    [
        ",id,a,b,c,d\n,1,1,1,1,5\n,2,1,0,1,6\n,3,0,1,1,7\n,4,1,1,1,\n,5,0,0,0,8\n",
        "id,smoker,age\n0,y,50\n1,n,60\n2,y,70\n3,n,3\n",
        "id,nerve,age,size\n1,ulnar,50,3\n2,radial,60,4\n3,ulnar,70,5\n4,median,60,\n",
        "feature,p1,p2\nentropy,1.5,2.5\nsphericity,0.5,0.7\nskew,0.1,0.2\nMean,410.5,395.2\n",
    ],
)
def test_closing_rows_that_resemble_totals_are_kept(tmp_path, text):
    assert len(read_text(tmp_path, text)) == text.count("\n") - 1


def test_the_other_table_decides_an_ambiguous_last_row(tmp_path):
    outcomes = "id,label\na,1\nb,0\nc,0\nSum,1\n"
    without_patient = read_text(tmp_path, FEATURES + "Sum,900,12\n")
    with_patient = read_text(tmp_path, FEATURES + "Sum,150,3.1\n")
    assert read_text(tmp_path, outcomes, joined_to=without_patient)["id"].tolist() == list("abc")
    assert read_text(tmp_path, outcomes, joined_to=with_patient)["id"].tolist() == [*"abc", "Sum"]


def test_a_merged_cell_gives_its_value_to_all_its_rows(tmp_path):
    rows = [
        ["Our study"],
        ["id", "Outcome", None, "site"],
        [None, "relapse", "days"],
        ["a", "no", 10, "North"],
        [None, None, 20],
        ["b", "yes", 30],
    ]
    merged_ranges = ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A5", "B4:B5", "D4:D6"]
    assert read_table(write_sheet(tmp_path / "a.xlsx", rows, merged_ranges)).to_dict("list") == {
        "id": ["a", "a", "b"],
        "relapse": ["no", "no", "yes"],
        "days": ["10", "20", "30"],
        "site": ["North"] * 3,
    }


def test_a_formula_needs_a_stored_result(tmp_path):
    path = write_sheet(tmp_path / "a.xlsx", [["id", "days", "months"], ["a", 60, "=B2/30"], ["b", 90, 3]])
    with pytest.raises(RadloomError, match=r"a\.xlsx: the formula in cell C2 .* recalculate and save"):
        read_table(path)
    replace_in_archive(path, b"</f><v />", b"</f><v>0</v>")
    with pytest.raises(RadloomError, match="cell C2"):
        read_table(path)
    replace_in_archive(path, b' fullCalcOnLoad="1"', b"")
    assert read_table(path)["months"].tolist() == ["0", "3"]
    replace_in_archive(path, b'"C2"><f>B2/30</f><v>0</v>', b'"C2" t="str"><f>""</f><v></v>')
    assert read_table(path)["months"].tolist() == ["", "3"]


def test_excel_percentages_equal_those_of_its_csv_export(tmp_path):
    rows = [["id", "ki67"], ["a", 0.07], ["b", 1], ["c", 0.01125], ["d", 35]]
    formats = {"B2": "0%", "B3": "0.0%", "B4": "0%", "B5": '0"%"'}
    table = read_table(write_sheet(tmp_path / "a.xlsx", rows, formats=formats))
    assert to_numbers(table[["ki67"]], "a.xlsx")[0]["ki67"].tolist() == [7, 100, 1.125, 35]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(101, 104, name="patient_id"), {"patient_id": ["101", "102", "103"]}),
        (pd.RangeIndex(3, name="patient_id"), {"patient_id": ["0", "1", "2"]}),
        (pd.RangeIndex(30, 0, -10), {"Unnamed: 0": ["30", "20", "10"]}),
        (pd.RangeIndex(3), {}),
        (pd.Index(["007", "7", "b"], name="patient_id"), {"patient_id": ["007", "7", "b"]}),
        (pd.Index(list("abc")), {"Unnamed: 0": list("abc")}),
    ],
)
def test_a_parquet_index_is_a_column(tmp_path, index, expected):
    pd.DataFrame({"size": [1.273, 867, np.nan]}, index).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").to_dict("list") == expected | {"size": ["1.273", "867", ""]}


def test_parquet_names_with_points_are_separate_columns(tmp_path):
    columns = {"os.time": ["5"], "os": ["1"], "os.time.unit": ["d"]}
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").to_dict("list") == columns


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("as_floats", [False, True])
def test_a_long_table_holds_no_python_object_for_each_number(tmp_path, name, as_floats):
    expected = pd.DataFrame(np.random.default_rng(0).normal(size=(2100, 20))).add_prefix("f")
    expected.iloc[5, 3] = np.nan
    frame = expected.assign(id=[f"{index:05}" for index in range(len(expected))])
    (frame.to_csv if name == "a.csv" else frame.to_parquet)(tmp_path / name, index=False)
    read_table(tmp_path / name)  # Imports would count too.
    tracemalloc.start()
    table = read_table(tmp_path / name, float_columns=expected.columns if as_floats else ())
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # Python strings take 9 times the bytes of the values, and packed text 3.5 times.
    assert retained_bytes < (2 if as_floats else 5) * expected.to_numpy().nbytes
    assert table["id"].tolist() == frame["id"].tolist()
    pd.testing.assert_frame_equal(to_numbers(table[expected.columns], name)[0], expected, check_exact=True)


def test_a_float_column_with_text_stays_text(tmp_path):
    table = read_text(tmp_path, "id;x;y\na;<1;1.273\nb;2,5;867\nc;3;NA\n", float_columns=["x", "y"])
    assert table["x"].tolist() == ["<1", "2,5", "3"]
    np.testing.assert_array_equal(table["y"], [1273, 867, np.nan])
