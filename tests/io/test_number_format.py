"""A table has one number format, and a column one unit."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radloom import RadloomError
from radloom.io.tables.files import read_frame, read_table, to_numbers


def read_text(directory, text):
    path = directory / "table.csv"
    path.write_text(text, encoding="utf-8")
    return read_table(path)


def convert_column(table, name):
    numbers, texts = to_numbers(table[[name]], "table.csv")
    assert not texts
    return numbers[name].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id;days;age\na;1.273;66,9\nb;867;47\n", [1273, 867]),
        ("id;days;age\na;1.273;66,9\nb;2.000;47\n", [1273, 2000]),
        ("id\tdays\tage\na\t-1.273\t66,9\nb\t867\t47\n", [-1273, 867]),
        ('id,days,age\na,1.273,"66,9"\nb,867,47\n', [1273, 867]),
        ("id;days;volume\na;1.273;1.200.000\nb;867;47\n", [1273, 867]),
        ("id;days;ki67\na;1.273 days;12,5 %\nb;867 days;4 %\n", [1273, 867]),
        ("id;days;age\na;1,273;66,9\nb;867;47\n", [1.273, 867]),
        ('id,days,age\na,"1,273",66.9\nb,867,47\n', [1273, 867]),
        ("id;days;age\na;1.273;66.9\nb;867;47\n", [1.273, 867]),
        ("id,days,age\na,1.273,66\nb,2.125,47\n", [1.273, 2.125]),
        ('id,days,age,sites\na,1.273,66.9,"1,2"\nb,2.125,47,3\n', [1.273, 2.125]),
        ("id;days;age;note\na;1.273;66.9;1,2\nb;2;47;seen\nc;3;50;lost\n", [1.273, 2, 3]),
        ("id;days;age\na;1.273;66,9\nb;0.5;47\n", [1.273, 0.5]),
    ],
)
def test_other_columns_decide_an_ambiguous_column(tmp_path, text, expected):
    assert convert_column(read_text(tmp_path, text), "days") == expected


@pytest.mark.parametrize(
    "text",
    [
        "id;days;age\na;1.273;66\nb;2.125;47\n",
        "id,days,age\na,1.273,66\nb,867,47\n",
        "id\tdays\tage\na\t1.273\t66\nb\t867\t47\n",
        "id;days;age;weight\na;1.273;66,9;70.5\nb;867;47;80\n",
        'id,days,sites\na,1.273,"1,2"\nb,2.125,3\n',
        'id,days,age\na,"1,273",66\nb,867,47\n',
        "id;days;age;weight\na;1,273;66,9;70.5\nb;867;47;80\n",
    ],
)
def test_an_undecided_column_is_rejected(tmp_path, text):
    with pytest.raises(RadloomError, match=r"'days' has '1[.,]273'.*decimals or thousands.*Save the table"):
        convert_column(read_text(tmp_path, text), "days")


def test_ids_and_unambiguous_cells_keep_their_text(tmp_path):
    table = read_text(tmp_path, "Patient ID;age;date;roi\n1.001;66,9;01.02.2019;1,2\n2.001;47;1.2.2020;3\n")
    assert table.to_numpy().tolist() == [
        ["1.001", "66,9", "01.02.2019", "1,2"],
        ["2.001", "47", "1.2.2020", "3"],
    ]


@settings(derandomize=True, max_examples=60)
@given(
    st.lists(st.tuples(st.integers(-(10**7), 10**7), st.integers(-(10**8), 10**8)), min_size=1, max_size=6),
    st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'"), (",", ""), (".", "")]),
    st.sampled_from(";\t"),
)
def test_every_locale_gives_the_written_values(tmp_path_factory, rows, marks, delimiter):
    translation = str.maketrans({".": marks[0], ",": marks[1]})
    lines = [["id", "count", "size", "age"]]
    for index, (count, size) in enumerate(rows):
        cells = [f"{count:,}", f"{size / 1000:,.3f}", "66.9"]
        lines.append([f"p{index}", *(cell.translate(translation) for cell in cells)])
    table = read_text(tmp_path_factory.mktemp("locale"), "\n".join(map(delimiter.join, lines)))
    assert convert_column(table, "count") == [count for count, _ in rows]
    assert convert_column(table, "size") == [size / 1000 for _, size in rows]


def test_numbers_stored_in_binary_have_no_format(tmp_path):
    columns = {"id": ["a", "b"], "size": [1.273, 867], "days": ["1.273", "867"], "age": ["66,9", 47.5]}
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    for table in (read_table(tmp_path / "table.xlsx"), read_frame(pd.DataFrame(columns))):
        numbers, _ = to_numbers(table.drop(columns="id"), "table")
        assert numbers.to_dict("list") == {"size": [1.273, 867], "days": [1273, 867], "age": [66.9, 47.5]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10%", "2.5 %", "", "0"], [10, 2.5, np.nan, 0]),
        (["10%", "15"], [10, 15]),
        (["12 mm", "7mm", "n/a"], [12, 7, np.nan]),
        (["065Y", "1 year", "70 yrs"], [65, 1, 70]),
        (["4,5 ng/mL", "12 ng/ml"], [4.5, 12]),
        (["24.1 kg/m²", "-30 kg/m2"], [24.1, -30]),
        (["-40HU", "35 HU"], [-40, 35]),
    ],
)
def test_a_shared_unit_is_dropped(cells, expected):
    np.testing.assert_array_equal(convert_column(pd.DataFrame({"x": cells}), "x"), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12 mm", "1.5 cm"], ["12 mm", "1.5 cm"]),
        (["14", "20", "3 weeks"], ["3 weeks"]),
        (["10%", "0.15"], ["10%"]),
        (["2D", "3D"], ["2D", "3D"]),
        (["1.5T", "3T"], ["1.5T", "3T"]),
        (["4L", "10L"], ["4L", "10L"]),
        (["<5%", "10-20%"], ["<5%", "10-20%"]),
    ],
)
def test_mixed_units_and_codes_stay_text(cells, expected):
    assert to_numbers(pd.DataFrame({"x": cells}), "table.csv")[1] == {"x": expected}
