import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dicoms import build_square, save_contours, save_series
from scipy import stats
from synthetic_tables import (
    FEATURES,
    QUICK,
    make_synthetic_outcome,
    make_synthetic_table,
    run_quick_study,
    save_table,
)

import radloom
from radloom.datasets.texture_cohort import write_synthetic_cohort
from radloom.extraction.settings import Settings
from radloom.models.search.pipeline import EVERY_STAGE
from radloom.report.checklists.rules import Status
from radloom.report.methods.text import load_data_rows
from radloom.report.pages.reporting_section import build_reporting_section
from radloom.report.rendering import render_template
from radloom.study.config import Study

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
SMALL = {"families": ["stat", "cm"], "features": ["morph_volume"]}


def run(directory, **keys):
    document = {"data": "cohort.csv", "outcomes": "outcomes.csv", "target": "outcome"} | QUICK | keys
    jobs = document.pop("jobs")
    return radloom.run(Study.resolve(document, directory, "The study"), jobs=jobs)


def get_statuses(reporting, name):
    return dict(reporting.checklists[name].table[["item", "status"]].to_numpy())


def render_methods(result):
    """The methods, after checking that each reference is cited, and in order."""
    reporting = build_reporting_section(result)
    render_template("reporting.html.jinja", reporting=reporting)
    text = reporting.methods.markdown
    cited = [*map(int, dict.fromkeys(re.findall(r"\[(\d+)\]", text)))]
    assert cited == list(range(1, len(reporting.methods.references) + 1))
    assert not re.search(r"\0|\bNone\b|\bnan\b|[{}]", text)
    for checklist in reporting.checklists.values():
        assert not checklist.table["evidence"].str.contains("[{}]").any()
    return text


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scans")
    write_synthetic_cohort(directory, 20)
    cohort = pd.read_csv(directory / "cohort.csv")
    save_table(pd.concat([cohort, cohort.assign(modality="MR")]), directory / "two.csv")
    save_table(cohort[["patient_id"]].assign(outcome=np.arange(20) % 2), directory / "outcomes.csv")
    return directory


@pytest.fixture(scope="module")
def from_scans(scans):
    return run(scans, settings={"CT": SMALL})


def test_each_exclusion_has_one_reason_and_the_counts_add_up(tmp_path):
    table = make_synthetic_table()
    outcomes = table[["patient_id", "outcome"]].astype(object).drop(index=[0, 1])
    outcomes.loc[[2, 3, 4], "outcome"] = ""
    table.loc[[4, 5], FEATURES] = np.nan
    result = run_quick_study(
        tmp_path, table.drop(columns="outcome", index=6), outcomes, validation={"test_share": 0.3}
    )
    assert result.facts.exclusions.groupby("reason")["patient_id"].agg(list).to_dict() == {
        "No row of features": ["P06"],
        "Not in the outcome sheet": ["P00", "P01"],
        "Outcome unknown": ["P02", "P03", "P04"],
        "No feature has a value": ["P05"],
    }
    counts = result.facts.flow.groupby("stage")["n_patients"].sum()
    assert (counts["listed"], counts["excluded"], counts["analysed"]) == (40, 7, 33)
    assert counts["test"] == len(result.predictions) == 33 - counts["training"]
    assert "Of 40 patients, 7 were excluded" in render_methods(result)


def test_characteristics_count_patients_and_show_no_column_unasked(tmp_path):
    table = make_synthetic_table().assign(age=np.arange(40) + 30.0, sex=["F", "F", "M", "M", "M"] * 8)
    table = table.assign(surname=["Curie", "Meitner"] * 20)
    table.loc[0, "age"] = np.nan
    result = run_quick_study(tmp_path, pd.concat([table, table[:10]]), features=["CT__*"])
    characteristics = result.facts.characteristics.set_index(["variable", "level"])
    assert set(characteristics.index.get_level_values(0)) == {"age", "sex", "CT__morph_volume"}
    assert list(characteristics.loc[("sex", "F")][1:4]) == ["16 (40%)", "8 (40%)", "8 (40%)"]
    age = characteristics.loc[("age", "")]
    assert (age["n_missing"], age["All (n = 40)"]) == (1, "50 (40.5 to 59.5)")
    assert age["p"] == pytest.approx(stats.mannwhitneyu(table["age"][2::2], table["age"][1::2]).pvalue)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous", "survival"])
@pytest.mark.parametrize("method", ["nested", "bbc", "632+", "holdout", "sites"])
def test_the_text_names_its_own_validation_and_no_other(tmp_path, kind, method):
    table, random = make_synthetic_table(72), np.random.default_rng(1)
    if kind != "binary":
        table = table.assign(**make_synthetic_outcome(kind, table[FEATURES[1]].to_numpy(), random))
    result = run_quick_study(
        tmp_path,
        table.assign(centre=np.repeat(["A", "B", "C"], 24)),
        time="days" if kind == "survival" else None,
        site="centre" if method == "sites" else None,
        grid={"keep": [1, 2]},
        validation=QUICK["validation"] | {"method": method, "draws": 10, "permutations": 0},
    )
    text, metrics = render_methods(result), get_statuses(build_reporting_section(result), "metrics")
    signs = {
        "nested": "Varma",
        "bbc": "Tsamardinos",
        "632+": "Efron",
        "holdout": "on a hold-out test set of",
        "sites": "leave-one-site-out cross-validation over the 3",
    }
    assert [name for name, sign in signs.items() if sign in text] == [method]
    assert ("Harrell FE" in text) == (kind == "survival")
    assert ("DeLong ER" in text) == ((kind, method) == ("binary", "holdout"))
    assert ("variance doubled" in text) == (method != "holdout")
    assert (metrics["26"] == Status.SHOWN) == (method in ("nested", "holdout"))
    assert metrics["27"] == (Status.OPEN if method == "sites" else Status.NOT_MET)


def test_the_text_follows_the_settings(scans, from_scans):
    settings = SMALL | {
        "resample": {"spacing": 2.5, "interpolation": "cubic"},
        "discretise": {"width": 20},
        "resegment": {"range": [-200, None]},
        "filters": [{"kind": "log", "sigma": 3}],
    }
    changed = run(
        scans,
        settings={"CT": settings},
        robustness={"perturb": {"count": 2, "noise": 0}, "min_icc": 0.3},
        grid={
            "balance": "smote",
            "keep": [1, 2],
            "classify": {"kind": "forest", "trees": 7},
            "choose": "one_se",
        },
        seed=5,
    )
    before, after = render_methods(from_scans), render_methods(changed)
    for phrase in (
        *(
            "2.5 × 2.5 × 2.5 mm by cubic spline",
            "bin size of 20, starting from −200",
            "below −200",
            "sigma = 3",
        ),
        *("Whybra", "2 perturbed copies", "ICC(1,1)", "at least 0.3", "Chawla", "Breiman", "trees = 7"),
        *("one standard error", "seed 5"),
    ):
        assert phrase in after and phrase not in before, phrase
    assert "without resampling" in before and "fixed bin number of 32" in before
    assert "added noise" not in after
    assert [
        get_statuses(build_reporting_section(result), "metrics")["14"] for result in (from_scans, changed)
    ] == [
        Status.NOT_MET,
        Status.SHOWN,
    ]


def test_the_text_follows_the_protocol_and_leaves_out_an_unused_channel(scans):
    keys = {"data": "two.csv", "settings": {"CT": SMALL, "MR": SMALL | {"normalise": {"clip": 3}}}}
    both = run(scans, **keys, fuse={"channels": ["CT", "MR"], "weights": 0.25}, regions=["whole", {"rim": 4}])
    for phrase in ("For MR, intensities were z-score normalised", "weighted 0.25", "rim within 4 mm"):
        assert phrase in render_methods(both)
    assert get_statuses(build_reporting_section(both), "metrics")["23"] == Status.NOT_MET
    single = run(scans, **keys, features=["CT__*"])
    assert "MR" not in render_methods(single)
    assert get_statuses(build_reporting_section(single), "metrics")["23"] == Status.SHOWN


def test_combat_and_clinical_variables_and_users_text(tmp_path):
    site = "<b>*centre*</b>"
    table = make_synthetic_table().assign(**{site: np.repeat(["A", "B"], 20)}, age=np.arange(40) % 7)
    result = run_quick_study(tmp_path, table, site=site, combat={"reference": "B"}, clinical=["age"])
    text, reporting = render_methods(result), build_reporting_section(result)
    for phrase in (
        "Johnson WE",
        "to the reference batch B",
        "Clinical variables (age)",
        r"\<b>\*centre\*\</b>",
    ):
        assert phrase in text
    assert "<b>*" not in render_template("reporting.html.jinja", reporting=reporting)
    evidence = reporting.checklists["metrics"].table.set_index("item")["evidence"]
    assert evidence["4"] == f"The column {site} has 2 levels among the test patients."
    # A column of sites and a clinical model do not prove several institutions, or clinical practice.
    assert {get_statuses(reporting, "metrics")[item] for item in ("4", "19", "24")} == {Status.OPEN}


def test_dicom_headers_are_summarised_without_anyones_identity(tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(14):
        save_series(
            tmp_path / f"{number}",
            random.integers(0, 99, (4, 8, 8)),
            [0, 2, 4, 6],
            PatientName="Meitner^Lise",
            PatientBirthDate="19381107",
            InstitutionName="Dahlem",
            SeriesDescription="private words",
            Manufacturer="Acme",
            ManufacturerModelName="One" if number < 9 else "Two",
            ContrastBolusAgent="for Meitner 19381107",
            KVP=120 if number else 80,
            **({"ConvolutionKernel": "B30"} if number < 5 else {}),
        )
        save_contours(tmp_path / f"{number}.dcm", {"GTV": [build_square(1, 6, z) for z in (0, 2, 4)]})
        rows.append((f"P{number}", "CT", f"{number}", f"{number}.dcm" if number < 13 else "absent.dcm", 1.2))
    cohort = pd.DataFrame(rows, columns=["patient_id", "modality", "image", "mask", "pitch"])
    save_table(cohort, tmp_path / "cohort.csv")
    save_table(cohort[["patient_id"]].assign(outcome=np.arange(14) % 2), tmp_path / "outcomes.csv")
    result = run(tmp_path, settings={"CT": SMALL})
    assert result.facts.exclusions.to_numpy().tolist() == [["P13", "No scan could be measured"]]
    acquisition = result.facts.acquisition.set_index("key")
    assert list(
        acquisition["value"][["scanner", "kvp", "slice_spacing_mm", "kernel", "pitch", "exposure_mas"]]
    ) == [*("One (9), Two (4)", "120 (80 to 120)", "2", "B30 (5)", "1.2", "unknown")]
    reporting = build_reporting_section(result)
    ibsi = get_statuses(reporting, "ibsi")
    assert [ibsi[item] for item in ("14", "30", "31a", "19")] == [
        Status.SHOWN,
        Status.SHOWN,
        Status.OPEN,
        Status.NOT_APPLICABLE,
    ]
    written = render_template("reporting.html.jinja", reporting=reporting) + reporting.methods.markdown
    written += "".join(table.to_csv() for table in reporting.tables.values())
    assert not re.search(f"Meitner|Lise|19381107|Dahlem|private|{tmp_path.name}", written)


def test_nifti_records_only_its_grid(from_scans):
    scans = from_scans.facts.acquisition
    assert set(scans["key"][scans["n_known"] > 0]) == {"format", "modality", "pixel_mm", "slice_spacing_mm"}
    assert {
        get_statuses(build_reporting_section(from_scans), "ibsi")[item] for item in ("7", "14", "28")
    } == {Status.OPEN}


def test_the_checklists_are_complete():
    for name, count in {"metrics": 30, "clear": 58, "tripod_ai": 27, "ibsi": 76}.items():
        items = [row["item"] for row in load_data_rows(name)]
        assert len(set(items)) == len(items)
        assert list(dict.fromkeys(int(item.rstrip("abcdefg")) for item in items)) == [*range(1, count + 1)]
    totals = (
        pd.DataFrame(load_data_rows("metrics"))
        .astype({"weight": float})
        .groupby("section", sort=False)["weight"]
        .sum()
    )
    assert list(totals) == pytest.approx(
        [0.2022, 0.146, 0.0674, 0.1348, 0.09, 0.0899, 0.1348, 0.1124, 0.0225]
    )
    assert {row["kind"] for row in load_data_rows("steps")} == {
        kind for stage in EVERY_STAGE.values() for kind in stage
    }
    assert {row["reference"] for row in load_data_rows("steps")} <= {
        "",
        *(row["key"] for row in load_data_rows("references")),
    }


def test_what_only_an_author_knows_stays_open_and_the_score_is_of_the_rest(from_scans):
    reporting = build_reporting_section(from_scans)
    authors = {
        "metrics": "1 2 3 5 7 8 9 10 11 28 29 30",
        "clear": "1 2 3 4 5 6 7 8 10 11 13 14 18 19 20 49 50 51 52 53 54 55 56 57 58",
        "tripod_ai": "1 2 3a 4 5a 6b 8a 8b 8c 14 17 18a 18d 19 25 26",
        "ibsi": "1 2a 5 10 37 42 48a 48b 75 76",
    }
    for name, items in authors.items():
        assert {get_statuses(reporting, name)[item] for item in items.split()} == {Status.OPEN}
    metrics = reporting.checklists["metrics"]
    shown = metrics.table[metrics.table["status"] == Status.SHOWN]
    assert set(shown["item"]) - {"22"} == {"12", "13", "18", "20", "21", "23", "25", "26"}
    assert metrics.proven == pytest.approx(shown["weight"].sum() / 0.98)
    assert shown["evidence"].all()


def test_a_table_proves_nothing_about_extraction(tmp_path):
    reporting = build_reporting_section(run_quick_study(tmp_path, make_synthetic_table()))
    assert Status.SHOWN not in get_statuses(reporting, "ibsi").values()
    assert {get_statuses(reporting, "metrics")[item] for item in ("12", "13", "18", "23")} == {Status.OPEN}
    assert "Zwanenburg" not in reporting.methods.markdown


def test_pyradiomics_conventions_claim_no_conformance(from_scans):
    facts = replace(from_scans.facts, settings={"CT": Settings(pyradiomics={}, aggregations=["3D_avg"])})
    result = replace(from_scans, facts=facts)
    assert "van Griethuysen" in render_methods(result) and "Zwanenburg" not in render_methods(result)
    assert get_statuses(build_reporting_section(result), "metrics")["12"] == Status.OPEN
