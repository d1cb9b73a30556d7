import numpy as np
import pytest
from synthetic_tables import FEATURES, make_synthetic_table, run_quick_study

from radloom import RadloomError, RadloomWarning

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")


def get_used_columns(result):
    return set(result.model.card.columns)


@pytest.fixture
def table():
    random = np.random.default_rng(1)
    return make_synthetic_table().assign(
        age=random.integers(30, 80, 40),
        os_days=random.integers(10, 900, 40),
        MRN=random.integers(10**6, 10**7, 40),
        line=random.permutation(40) + 1,
        sex=random.choice(["F", "M"], 40),
        diagnostics_Mask_VoxelNum=random.integers(99, 999, 40),
    )


@pytest.mark.parametrize(
    "names",
    [
        FEATURES,
        ["original_glcm_Id", "wavelet-LLH_firstorder_10Percentile", "original_shape_MeshVolume", "T2_gldm_X"],
    ],
)
def test_only_known_names_count_where_there_are_some(tmp_path, table, names):
    result = run_quick_study(tmp_path, table.rename(columns=dict(zip(FEATURES, names, strict=True))))
    assert get_used_columns(result) == set(names)
    assert result.summary["baseline"]["column"] == names[2]
    assert len(result.columns) == table.shape[1]


def test_otherwise_numbers_count_but_not_ids_diagnostics_or_follow_up(tmp_path, table):
    names = ["a", "b", "GLCM_ID", "d"]
    with pytest.warns(RadloomWarning, match="known feature naming"):
        result = run_quick_study(tmp_path, table.rename(columns=dict(zip(FEATURES, names, strict=True))))
    assert get_used_columns(result) == {*names, "age"}
    assert result.left_out["an id or a row number"] == ["MRN", "line"]
    assert result.summary["baseline"] is None


def test_patterns_adjust_the_choice_but_not_the_baseline(tmp_path, table):
    result = run_quick_study(tmp_path, table, features=["*stat_*", "age"], ignore="*_max")
    assert get_used_columns(result) == {"CT__stat_mean", "age"}
    assert result.summary["baseline"]["column"] == "CT__morph_volume"
    assert get_used_columns(run_quick_study(tmp_path, table, features="*")) == {*FEATURES, "age"}


def test_a_misspelt_pattern_is_refused(tmp_path, table):
    with pytest.raises(RadloomError, match="Did you mean 'os_days'"):
        run_quick_study(tmp_path, table, ignore=["os_day"])


def test_the_outcome_sheet_gives_only_what_is_named(tmp_path, table):
    features, outcomes = table[["patient_id", *FEATURES]], table.drop(columns=FEATURES)
    assert get_used_columns(run_quick_study(tmp_path, features, outcomes, features="*")) == set(FEATURES)
    assert get_used_columns(run_quick_study(tmp_path, features, outcomes, clinical=["age"])) == {
        *FEATURES,
        "age",
    }
    (coded,) = get_used_columns(run_quick_study(tmp_path, features, outcomes, clinical=["sex"])) - set(
        FEATURES
    )
    assert coded == f"sex={table['sex'].max()}"
    with pytest.raises(RadloomError, match="cannot be clinical"):
        run_quick_study(tmp_path, features, outcomes, clinical=["outcome"])


@pytest.mark.parametrize(
    "copy",
    [
        lambda y: 1 - y,
        lambda y: y.where(y.index != 3, 0),
        lambda y: y.where(y.index > 15),
        lambda y: 10.0 + y.index + 40 * y,
    ],
)
def test_a_copy_of_the_target_stops_the_run_unless_trusted(tmp_path, table, copy):
    table["marker"] = copy(table["outcome"])
    with pytest.raises(RadloomError, match="copied by 'marker'"):
        run_quick_study(tmp_path, table, features="*")
    assert "marker" in get_used_columns(run_quick_study(tmp_path, table, features="*", trust=["marker"]))


def test_awkward_columns_are_handled_and_listed(tmp_path):
    table = make_synthetic_table().assign(CT__stat_min=0.1, CT__stat_var=np.nan, CT__stat_skew="high")
    table["CT__stat_max"] = ["inf", "", "#DIV/0!", "<0.1", *table["CT__stat_max"][4:]]
    with pytest.warns(RadloomWarning, match="'<0.1' was read as a missing value"):
        notes = run_quick_study(tmp_path, table).columns.set_index("column")["note"]
    assert notes["CT__stat_max"].startswith("4 missing")
    assert notes["CT__stat_min"].startswith("constant")
    assert list(notes[["CT__stat_var", "CT__stat_skew"]]) == ["empty", "text"]
