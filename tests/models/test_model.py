import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import radloom
from radloom.models.search.pipeline import STAGES
from radloom.models.trained import serialization
from radloom.study.config import read_study

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.fixture(scope="module")
def table():
    return pd.read_csv(FORMAT_1 / "synthetic_features.csv")


@pytest.mark.parametrize(
    ("model", "expected"), [("model.radloom", "scores.csv"), ("every_step.radloom", "every_step_scores.csv")]
)
def test_a_format_1_model_predicts_what_it_always_did(model, expected):
    with pytest.warns(radloom.RadloomWarning, match="missing values of 'P04'"):
        scores = radloom.predict(FORMAT_1 / model, FORMAT_1 / "synthetic_features.csv")
    pd.testing.assert_frame_equal(scores, pd.read_csv(FORMAT_1 / expected), rtol=1e-12, check_dtype=False)


def test_the_format_1_models_hold_every_step_that_suits_classes():
    members = [member for path in FORMAT_1.glob("*.radloom") for member in radloom.load_model(path).members]
    held = {step[0] for member in members for step in (*member.steps, member.balancer) if step}
    assert held >= {kind for kinds in STAGES.values() for kind in kinds}


def test_a_format_1_study_may_name_every_step():
    assert read_study(FORMAT_1 / "every_step.yaml").grid.size == 37


def test_a_study_of_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "study.yaml").write_text("format: 2\nnew_key: 1\n")
    with pytest.raises(radloom.RadloomError, match="Upgrade Radloom"):
        read_study(tmp_path / "study.yaml")


def test_a_format_1_study_gives_the_model_that_it_always_did(table):
    model = radloom.run(FORMAT_1 / "study.yaml", jobs=1).model
    np.testing.assert_allclose(model.score(table), pd.read_csv(FORMAT_1 / "scores.csv")["score"], atol=1e-3)


def test_the_documented_formula_gives_the_score(table):
    arrays = np.load(FORMAT_1 / "model.radloom")
    card = json.loads(arrays["model.json"])["card"]
    values = table[card["columns"]].to_numpy()[:, arrays["0/columns"]]
    values = np.where(np.isfinite(values), values, arrays["0/0/median_"])
    values = (values - arrays["0/1/centre_"]) * arrays["0/1/factor_"]
    values = values[:, np.sort(arrays["0/2/ranking_"])][:, np.sort(arrays["0/3/ranking_"])]
    raw = expit(values @ arrays["0/4/coef_"][0] + arrays["0/4/intercept_"][0])
    log_odds = np.log((raw + 0.005) / (1.005 - raw))
    expected = expit(card["decision"]["slope"] * log_odds + card["decision"]["intercept"])
    np.testing.assert_allclose(radloom.load_model(FORMAT_1 / "model.radloom").score(table), expected)


@pytest.mark.parametrize(("stage", "kind"), [(stage, kind) for stage in STAGES for kind in STAGES[stage]])
def test_every_step_predicts_the_same_after_loading(stage, kind, table, tmp_path):
    options = {
        "grid": {"keep": [3], stage: kind},
        "validation": {"method": "bbc", "draws": 10, "inner_folds": 2},
    }
    model = radloom.model(FORMAT_1 / "synthetic_features.csv", "outcome", jobs=1, **options).model
    model.save(tmp_path / "saved.radloom")
    loaded = radloom.load_model(tmp_path / "saved.radloom")
    assert np.ptp(model.score(table)) > 0
    np.testing.assert_allclose(loaded.score(table[loaded.features[::-1]]), model.score(table), rtol=1e-12)


def encode_array(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", lambda old: old.replace(b'"format": 1', b'"format": 2'), "Upgrade Radloom"),
        ("model.json", lambda old: old.replace(b'"anova"', b'"other"'), "cannot be 'other'"),
        ("model.json", lambda old: old.replace(b'"keep"', b'"other"'), "damaged"),
        ("model.json", lambda old: b"[" * 100_000, "damaged"),
        ("model.json", lambda old: b"[]", "damaged"),
        (
            "0/4/coef_.npy",
            lambda old: encode_array(np.array([{}], dtype=object)),
            "not the numbers that its header",
        ),
        ("0/4/coef_.npy", lambda old: encode_array(np.ones(99)), "must be float64 of shape"),
        ("0/4/coef_.npy", lambda old: old[:-3], "damaged"),
        ("0/4/intercept_.npy", lambda old: encode_array([np.nan]), "must be finite"),
        ("0/columns.npy", lambda old: encode_array([0, 1, 2, 3, 99]), "positions among"),
        ("0/3/ranking_.npy", lambda old: encode_array([0, 1, -1]), "positions among"),
        ("0/4/intercept_.npy", lambda old: bytes(200_000), "holds over 150,000 bytes"),
    ],
)
def test_a_damaged_model_is_refused(member, change, message, tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_MODEL_BYTES", 150_000)
    with pytest.raises(radloom.RadloomError, match=message):
        radloom.load_model(write_altered_model(FORMAT_1 / "model.radloom", member, change, tmp_path))


def write_altered_model(source, ending, change, directory):
    with zipfile.ZipFile(source) as good, zipfile.ZipFile(directory / "bad.radloom", "w") as bad:
        for name in good.namelist():
            content = change(good.read(name)) if name.endswith(ending) else good.read(name)
            bad.writestr(name, content, zipfile.ZIP_DEFLATED)
    return directory / "bad.radloom"


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        *[("roots_", -1, value) for value in (-1, 2**31 - 1)],
        *[("left_", -1, value) for value in (-1, 1, 2**31 - 1)],
        *[("split_", -1, value) for value in (-1, 3, 2**31 - 1)],
        *[("shares_", -1, value) for value in (-1, 2)],
        ("votes_", -1, -1),
        ("gamma_", (), -1),
        ("priors_", 0, 0),
    ],
)
def test_out_of_range_arrays_are_rejected(name, index, value, tmp_path):
    def change(old):
        array = np.load(io.BytesIO(old))
        array[index] = value
        return encode_array(array)

    with pytest.raises(radloom.RadloomError, match=f"{name} must"):
        radloom.load_model(
            write_altered_model(FORMAT_1 / "every_step.radloom", f"/{name}.npy", change, tmp_path)
        )


def test_any_changed_byte_is_refused_or_harmless(table, tmp_path):
    good = (FORMAT_1 / "model.radloom").read_bytes()
    path = tmp_path / "bad.radloom"
    expected = radloom.load_model(FORMAT_1 / "model.radloom").score(table)
    for index in range(0, len(good), 7):
        path.write_bytes(good[:index] + bytes([good[index] ^ 0xFF]) + good[index + 1 :])
        with suppress(radloom.RadloomError):
            np.testing.assert_array_equal(radloom.load_model(path).score(table), expected)


def test_another_kind_of_file_is_refused():
    with pytest.raises(radloom.RadloomError, match=r"scores\.csv is not a Radloom model"):
        radloom.load_model(FORMAT_1 / "scores.csv")


def test_a_sparse_model_lists_only_the_features_with_a_weight(tmp_path):
    values = np.random.default_rng(0).normal(size=(60, 40))
    table = pd.DataFrame(values).add_prefix("f").assign(id=range(60), label=(values[:, 3] > 0).astype(int))
    grid = {"select": "none", "classify": {"kind": "l1_logistic", "C": 0.1}}
    table.to_csv(path := tmp_path / "table.csv", index=False)
    model = radloom.model(path, "label", features=["f*"], trust=["f3"], grid=grid, jobs=1).model
    assert "f3" in model.features
    assert len(model.features) == np.count_nonzero(model.members[0].steps[-1][1].coef_) < 10
