import numpy as np
import pandas as pd
import pytest

from radloom import RadloomError, RadloomWarning
from radloom.services.associations import associate


@pytest.fixture
def tables():
    """Synthetic: `PET__stat_max` follows the gene ID1, and `PET__stat_min` and MYC both follow the site."""
    rng, ids = np.random.default_rng(0), pd.Index([f"{n:03}" for n in range(60)], name="patient_id")
    features = pd.DataFrame(
        rng.normal(size=(60, 3)), ids, ["PET__stat_max", "PET__stat_min", "PET__stat_var"]
    )
    genes = pd.DataFrame(rng.normal(size=(60, 4)) * [1, 1, 0.1, 3], ids, ["ID1", "MYC", "QUIET", "<b>$x^$"])
    features["site"] = np.repeat(["north", "south"], 30)
    features["PET__stat_max"] += 2 * genes["ID1"]
    for table, name in ((features, "PET__stat_min"), (genes, "MYC")):
        table[name] += 3 * (features["site"] == "south")
    return features, genes.assign(RARE=1.0 * (np.arange(60) % 15 == 0), LONE=1.0 * (np.arange(60) == 0))


def get_significant_variables(result):
    return set(result.associations.query("q_bh < 0.001")["variable"])


def test_genes_as_rows_or_columns_give_one_result(command, tables, tmp_path):
    features, genes = tables
    features.to_csv(tmp_path / "features.csv")
    genes[::-1].rename_axis("patient").to_csv(tmp_path / "columns.tsv", sep="\t")
    genes.T.rename_axis("ID").to_csv(tmp_path / "rows.tsv", sep="\t")
    for name in ("columns", "rows"):
        done = command(
            "associate", tmp_path / "features.csv", tmp_path / f"{name}.tsv", "-o", tmp_path / name
        )
        assert done.status == 0
        assert "of 15 pairs are associated" in done.out
    assert len({(tmp_path / name / "associations.csv").read_text() for name in ("columns", "rows")}) == 1
    page = (tmp_path / "rows" / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 2
    assert "&lt;b&gt;$x^$" in page
    assert "<b>$" not in page
    assert str(tmp_path) not in page

    before = (tmp_path / "features.csv").read_text()
    assert command("associate", tmp_path / "features.csv", tmp_path / "rows.tsv", "-o", tmp_path).status == 2
    assert (tmp_path / "features.csv").read_text() == before


def test_gene_rows_are_named_by_their_column_of_text(tables):
    features, genes = tables
    rows = genes.T.reset_index(drop=True).assign(entrez=range(1, 7), symbol=["ID1", "X", "X", "", "R", "L"])
    with pytest.warns(RadloomWarning):
        result = associate(features, rows)
    assert set(result.associations["variable"]) == {"ID1", "X", "X (2)", "row 4", "R"}
    with pytest.warns(RadloomWarning), pytest.raises(RadloomError, match="spell them the same"):
        associate(features, rows.rename(columns=lambda name: f"0{name}"))


def test_repeated_rows_add_no_significance(tables):
    features, genes = tables
    with pytest.warns(RadloomWarning, match="counts once"):
        repeated = associate(pd.concat([features] * 3), pd.concat([genes, genes[:20]]))
    pd.testing.assert_frame_equal(repeated.associations, associate(features, genes).associations)


def test_rows_that_disagree_on_a_class_leave_it_unknown(tables):
    features, genes = tables
    with pytest.warns(RadloomWarning) as caught:
        result = associate(features, pd.concat([genes, genes[1:2].assign(RARE=1.0)]))
    assert "disagree on 'RARE'" in str(caught[-1].message)
    assert result.associations.groupby("variable")["n"].max()[["RARE", "MYC"]].tolist() == [59, 60]


def test_a_covariate_removes_only_what_it_explains(tables):
    features, genes = tables
    assert get_significant_variables(associate(features, genes)) == {"ID1", "MYC"}
    assert get_significant_variables(associate(features, genes, covariates=["site"])) == {"ID1"}
    third = associate(
        features.drop(columns="site"), genes, covariate_table=features[["site"]], covariates=["site"]
    )
    assert get_significant_variables(third) == {"ID1"}


def test_one_table_may_hold_both_sides(tables):
    best = associate(tables[0], variables=["site"]).associations.iloc[0]
    assert best[["feature", "test", "higher_in"]].tolist() == ["PET__stat_min", "Mann–Whitney", "south"]


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({}, set()),
        ({"min_prevalence": 0.1}, {"RARE"}),
        ({"min_variance": 0.1}, {"QUIET"}),
        ({"most_variable": 2}, {"QUIET", "ID1"}),
    ],
)
def test_filters(tables, options, left_out):
    variables = associate(*tables, **options).variables
    assert set(variables.query("not tested")["variable"]) == left_out | {"patient_id", "LONE"}


def test_mistakes_are_named(tables):
    features, genes = tables
    for other, options, message in (
        (genes.rename(index="P{}".format), {}, "'P000'"),
        (genes, {"covariates": ["sites"]}, "no column 'sites'"),
        (genes, {"id": "who"}, "no column 'who'"),
        (genes, {"correction": "westfall-young", "permutations": 5}, "cannot reach"),
        (genes[["LONE"]], {}, "low prevalence"),
        (genes.T.reset_index(drop=True), {}, "names the rows"),
        (None, {}, "second table"),
    ):
        with pytest.raises(RadloomError, match=message):
            associate(features, other, **options)
