import pytest
from synthetic_tables import make_synthetic_table, save_table

import radloom
from radloom import RadloomError
from radloom.study.config import Study, read_study


def test_the_recipe_holds_the_defaults_and_survives_odd_names(tmp_path):
    target = "no: #1, {{ x }}"
    table = make_synthetic_table().assign(**{target: ["Yes", "No"] * 20})
    data = save_table(table, tmp_path / "my table, #2.csv")
    study = read_study(radloom.init("basic", data, target, tmp_path / "studies" / "study.yaml"))
    expected = Study(data=tmp_path / "studies" / ".." / data.name, target=target, positive="yes")
    assert study == expected.model_copy(
        update={"validation": expected.validation.with_defaults(expected.grid.size)}
    )


def test_init_keeps_an_edited_study(tmp_path):
    data, path = save_table(make_synthetic_table(), tmp_path / "table.csv"), tmp_path / "study.yaml"
    path.write_text("mine")
    with pytest.raises(RadloomError, match="add --overwrite"):
        radloom.init("basic", data, "outcome", path)
    assert path.read_text() == "mine"


def test_a_grid_file_is_found_beside_the_study(tmp_path):
    (tmp_path / "grid.yaml").write_text("keep: [3]")
    (tmp_path / "study.yaml").write_text("{data: t.csv, target: y, grid: grid.yaml}")
    assert read_study(tmp_path / "study.yaml").grid.keep == (3,)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("positive: yes", "quotes"),
        ("ignroe: [x]", "Did you mean 'ignore'"),
        ("validation: {folds: 1}", r"validation\.folds"),
        ("grid: huge", "no grid called 'huge'"),
        ("format: 2", "format"),
    ],
)
def test_a_mistake_in_a_study_is_named(tmp_path, line, message):
    (tmp_path / "study.yaml").write_text(f"data: t.csv\ntarget: y\n{line}")
    with pytest.raises(RadloomError, match=message):
        read_study(tmp_path / "study.yaml")
