import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radloom import RadloomError, RadloomWarning
from radloom.io.tables import workbooks
from radloom.io.tables.files import find_column, read_frame, read_table, to_numbers, write_table

BASIC_CSV = "id,size,note\n007,1.5,a\n7,-2e3,b\n1E3,,c\nNA,0.25,d\n"


def write_content(directory, content, name="table.csv"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        BASIC_CSV,
        "\ufeff" + BASIC_CSV.replace("\n", "\r\n"),
        BASIC_CSV.replace("\n", "\r"),
        BASIC_CSV.replace(",", "\t"),
        BASIC_CSV.replace(",", ";").replace(".", ","),
        "sep=;\n" + BASIC_CSV.replace(",", ";"),
        "Our study,,\n,,\n" + BASIC_CSV,
        "Our study\n\n" + BASIC_CSV.replace("\n", "\n\n"),
        BASIC_CSV + "\nNOTES\nSizes are in mm.\n",
        BASIC_CSV + "Total,3,\nMean,1,\n",
        ",Details,\n" + BASIC_CSV,
        BASIC_CSV.replace(",", " , "),
        BASIC_CSV.replace("\n", ",,\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    table = read_table(write_content(tmp_path, content))
    assert list(table.columns) == ["id", "size", "note"]
    assert list(table["id"]) == ["007", "7", "1E3", "NA"]
    numbers, texts = to_numbers(table[["size", "note"]], "table.csv")
    np.testing.assert_array_equal(numbers["size"], [1.5, -2000, np.nan, 0.25])
    assert texts == {"note": list("abcd")}


def test_a_column_without_a_header_is_kept(tmp_path):
    assert list(read_table(write_content(tmp_path, ",label\nA,1\nB,0\n")).columns) == ["Unnamed: 0", "label"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("a,b,a\n1,2,3\n", "t.csv", "several columns named 'a'"),
        ("a,b,c\n1,2,3\n1,2\n4,5,6\n", "t.csv", "line 3: 2 cells"),
        ("a,b,c\n1,2,3\n1,2,5,3\n4,5,6\n", "t.csv", "line 3: 4 cells"),
        ("\n,,\n", "t.csv", "is empty"),
        (b"a,\x81\x8d\n", "t.csv", "CSV UTF-8"),
        ('a,b\n1,"x\n2,y\n', "t.csv", "line 2: a quote opens"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,z"\n', "t.csv", "line 2: a quote opens"),
        ("a,b\n".encode("utf-16-le"), "t.csv", "CSV UTF-8"),
        (gzip.compress(BASIC_CSV.encode())[:-9], "t.csv.gz", "not a whole gzip"),
        (b"PK", "t.xlsx", "damaged"),
        (b"PK", "t.ods", "Save it as .xlsx"),
    ],
)
def test_an_unreadable_table_is_rejected_with_its_cause(tmp_path, content, name, message):
    with pytest.raises(RadloomError, match=message) as error_info:
        read_table(write_content(tmp_path, content, name))
    assert name in str(error_info.value)


@pytest.mark.parametrize("cells", [["1,234", "12"], ["1,5", "2.5"], ["1.234,5", "2.5"], ["1,234.5", "0,5"]])
def test_an_ambiguous_comma_is_never_guessed(cells):
    with pytest.raises(RadloomError, match="decimal points"):
        to_numbers(read_frame(pd.DataFrame({"x": cells})), "t.csv")


@pytest.mark.parametrize(
    "cells",
    [
        ["1,234.5", "2,000", "-0.25"],
        ["1.234,5", "2.000", "(0,25)"],
        ["1\xa0234,5", "2 000", "0,25-"],
        ["1'234.5", "\uff12000", "\u22122.5e-1"],
        ["1234,5", "2000", "-2.5e-1"],
    ],
)
def test_unambiguous_numbers_are_read(cells):
    numbers, texts = to_numbers(read_frame(pd.DataFrame([cells], columns=list("abc"))), "t.csv")
    assert (numbers.to_numpy().tolist(), texts) == ([[1234.5, 2000, -0.25]], {})


def test_one_unambiguous_decimal_comma_resolves_the_other_columns():
    table = pd.DataFrame({"x": ["1,234"], "y": ["0,125"], "spacing": ["(1, 1, 3)"]})
    numbers, texts = to_numbers(read_frame(table), "t.csv")
    assert list(numbers.iloc[0, :2]) == [1.234, 0.125]
    assert texts == {"spacing": ["(1, 1, 3)"]}


def test_a_label_with_an_underscore_is_not_a_number():
    assert to_numbers(pd.DataFrame({"lesion": ["12_3"]}), "t.csv")[1] == {"lesion": ["12_3"]}


def test_columns_are_found_however_they_are_spelled():
    table = pd.DataFrame(columns=["Patient ID", "mask", "Mask"])
    assert find_column(table, "case", "patient_id") == "Patient ID"
    assert find_column(table, "Mask") == "Mask"
    assert find_column(table, "image") is None
    with pytest.raises(RadloomError, match="could each be"):
        find_column(table, "MASK")


@given(
    st.lists(st.tuples(st.text("=+-@'\",;\n1aé ", min_size=1).map(str.strip), st.floats()), min_size=1),
    st.sampled_from(["t.csv", "t.tsv", "t.csv.gz", "t.xlsx", "t.parquet"]),
)
def test_text_and_floats_survive_a_round_trip(tmp_path_factory, rows, name):
    path = tmp_path_factory.mktemp("table") / name
    table = pd.DataFrame(rows, columns=["=text", "value"]).assign(last="x")
    write_table(table, path)
    back = read_table(path)
    assert list(back["=text"]) == list(table["=text"])
    np.testing.assert_array_equal(to_numbers(back[["value"]], name)[0]["value"], table["value"])


def test_a_spreadsheet_is_given_no_formula(capsys):
    write_table(pd.DataFrame({"id": ["=1+1", "@A", "-5"], "x": [-1.5, np.nan, 2]}), None)
    assert capsys.readouterr().out == "id,x\n'=1+1,-1.5\n'@A,\n-5,2.0\n"


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel_cells_are_read_as_they_are_shown(tmp_path):
    path = write_workbook(
        tmp_path / "a.xlsx", data=[["Our study"], [], ["id", "size"], [7, 0.1], [8.0, "=1+1"], ["1E3", 2]]
    )
    book = openpyxl.load_workbook(path)
    book["data"]["A4"].number_format = "000"
    book["data"]["B5"] = None
    book.save(path)
    assert read_table(path).to_dict("list") == {"id": ["007", "8", "1E3"], "size": ["0.1", "", "2"]}


def test_what_we_write_stays_text_in_excel(tmp_path):
    write_table(pd.DataFrame({"id": ["007", "=1+1", "MARCH1"], "x": [1.5, np.nan, 2]}), tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [
        (id, "s") for id in ("007", "=1+1", "MARCH1")
    ]
    assert [cell.value for cell in sheet["B"][1:]] == [1.5, None, 2]


def test_sheets_are_joined_by_id_but_never_chosen_silently(tmp_path):
    first = [["id", "age"], ["a", 50], ["b", 60]]
    path = write_workbook(
        tmp_path / "a.xlsx", one=first, two=[["id", "dead"], ["c", 0], ["b", 1]], key=[["Read me"]]
    )
    with pytest.warns(RadloomWarning, match="but not 'key'"):
        assert read_table(path).to_numpy().tolist() == [["a", "50", ""], ["b", "60", "1"], ["c", "", "0"]]
    write_workbook(path, train=first, test=[["id", "age"], ["z", 70]])
    with pytest.raises(RadloomError, match=r"a\.xlsx#train"):
        read_table(path)
    assert read_table(f"{path}#test")["id"].tolist() == ["z"]


def test_a_hospitals_workbook_gives_the_published_outcomes(reference_data):
    table, expected = (
        read_table(reference_data / "sts" / name) for name in ("INFOclinical_STS.xlsx", "outcomes.csv")
    )
    assert table[["Patient ID", "Age", "LungMets"]].to_numpy().tolist() == (
        expected[["patient_id", "age", "lung_mets"]].to_numpy().tolist()
    )


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_table_past_the_limits_is_rejected(tmp_path, monkeypatch, name):
    write_table(pd.DataFrame(np.ones((5, 5)), columns=list("abcde")), tmp_path / name)
    monkeypatch.setattr(workbooks, "MAX_TABLE_CELLS", 20)
    with pytest.raises(RadloomError, match="over 20 cells"):
        read_table(tmp_path / name)
    if name != "t.csv":
        monkeypatch.setattr(workbooks, "MAX_TABLE_CELLS", 99)
        monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 50)
        with pytest.raises(RadloomError, match="unpacks to over 50"):
            read_table(tmp_path / name)
