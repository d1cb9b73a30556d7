"""Studies whose image steps read other channels, or learn from the cohort."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from scans import build_image_and_mask
from scipy.ndimage import gaussian_filter

import radloom
from radloom import RadloomError
from radloom.batch import fitted_preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
MEANS = {"families": [], "features": ["stat_mean", "stat_var"]}
NYUL = MEANS | {"normalise": {"method": "nyul", "over": "image"}}
HABITATS = {"habitats": {"channels": ["A"], "count": 2}}
QUICK_STUDY = {
    "grid": {"keep": 1},
    "validation": {"method": "nested", "folds": 3, "repeats": 1, "inner_folds": 3},
}
INSIDE = np.pad(np.ones((4, 4, 10), bool), 2)
IDS = [f"P{number:02}" for number in range(24)]


def write_cohort(directory, scans):
    """`scans` maps (patient, channel) to an image and its mask, which may be None."""
    rows = []
    for (patient, channel), volumes in scans.items():
        names = [volume and f"{patient}-{channel}-{part}.nii.gz" for part, volume in enumerate(volumes)]
        for volume, name in zip(volumes, names, strict=True):
            if volume:
                radloom.write_image(volume, directory / name)
        rows.append((patient, channel, *names))
    pd.DataFrame(rows, columns=["patient_id", "modality", "image", "mask"]).to_csv(
        directory / "cohort.csv", index=False
    )
    return directory / "cohort.csv"


def count_bright_columns(number):
    return 2 + number % 3 + 4 * (number % 2)


@pytest.fixture
def run(tmp_path):
    """Runs a study on lesions whose bright fraction determines the outcome."""
    random = np.random.default_rng(0)
    x = np.indices(INSIDE.shape)[2]
    scans = {
        (patient, "A"): build_image_and_mask(
            100 + 50 * (x < 2 + count_bright_columns(n)) + random.normal(size=x.shape), INSIDE
        )
        for n, patient in enumerate(IDS)
    }
    write_cohort(tmp_path, scans)
    pd.DataFrame({"patient_id": IDS, "y": np.arange(24) % 2}).to_csv(tmp_path / "outcomes.csv", index=False)

    def run_study(**keys):
        study = {"data": "cohort.csv", "outcomes": "outcomes.csv", "target": "y"} | QUICK_STUDY | keys
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
        assert not radloom.check(tmp_path / "study.yaml", jobs=1).problems.query("severity == 'error'").size
        return radloom.run(tmp_path / "study.yaml", tmp_path / "out", jobs=1)

    return run_study


@pytest.mark.parametrize(
    ("keys", "step"),
    [
        ({"settings": {"A": NYUL}}, "fit_landmarks"),
        ({"settings": {"A": MEANS}, "tissue": HABITATS}, "fit_habitats"),
    ],
)
def test_a_step_is_refitted_on_each_training_fold(run, monkeypatch, keys, step):
    sizes = []
    fit = getattr(fitted_preprocessing, step)

    def record_and_fit(*arguments):
        sizes.append(len(arguments[-1]))
        return fit(*arguments)

    monkeypatch.setattr(fitted_preprocessing, step, record_and_fit)
    run(**keys)
    assert sorted(sizes)[:4] == [16, 16, 16, 24]


@pytest.mark.parametrize(
    "keys",
    [
        {"settings": {"A": NYUL}},
        {"settings": {"A": MEANS | {"intensity_unit": "as_stored"}}, "tissue": HABITATS},
    ],
)
def test_held_out_patients_do_not_affect_the_model(run, tmp_path, keys):
    keys |= {"validation": {"method": "holdout", "test_ids": IDS[:8], "inner_folds": 3, "folds": 3}}
    before = run(**keys)
    for patient in IDS[:8]:
        image = radloom.read_image(path := tmp_path / f"{patient}-A-0.nii.gz")
        radloom.write_image(replace(image, array=np.exp(image.array / 9)), path)
    after = run(**keys)
    assert (after.model.card.settings, after.model.card.protocol) == (
        before.model.card.settings,
        before.model.card.protocol,
    )
    pd.testing.assert_frame_equal(after.features[8:], before.features[8:])
    assert not after.features[:8].equals(before.features[:8])


def test_habitats_give_fractions_and_regions_and_apply_to_new_scans(run, tmp_path):
    result = run(settings={"A": MEANS}, tissue=HABITATS, regions=["tissue"])
    assert list(result.features["tissue__share_habitat_2"]) == pytest.approx(
        [count_bright_columns(n) / 10 for n in range(24)]
    )
    assert list(result.features["A__tissue-habitat_2__stat_mean"]) == pytest.approx([150] * 24, abs=0.6)
    model = tmp_path / "out/model.radloom"
    from_scans = radloom.predict(model, tmp_path / "cohort.csv", jobs=1)
    pd.testing.assert_frame_equal(from_scans, radloom.predict(model, tmp_path / "out/features.csv"))
    assert from_scans["predicted"].tolist() == [0, 1] * 12


def test_extraction_outside_a_study_rejects_fitted_steps(run, tmp_path):
    with pytest.raises(RadloomError, match="Run a study"):
        radloom.extract_cohort(tmp_path / "cohort.csv", NYUL)


def test_reference_images_are_relative_to_the_study_file(run):
    result = run(
        settings={"A": MEANS | {"normalise": NYUL["normalise"] | {"references": ["P00-A-0.nii.gz"]}}}
    )
    assert len(result.study.settings["A"]["normalise"]["landmarks"]) == 11


def test_maps_are_channels_and_the_threshold_tree_gives_regions(tmp_path):
    fatty = np.indices(INSIDE.shape)[2] < 5
    values = {
        "FAT": 10 + 80 * fatty,
        "WATER": 90 - 80 * fatty,
        "PRE": 100 + 0 * fatty,
        "POST": 300 + 0 * fatty,
    }
    scans = {
        ("P", name): build_image_and_mask(array * 1.0, INSIDE)
        for name, array in (values | {"ADC": 1000 + 0 * fatty}).items()
    }
    scans["P", "WATER"] = scans["P", "WATER"][0], None
    protocol = {"tissue": {"model": "thresholds"}, "regions": ["whole", "tissue"]}
    result = radloom.extract_cohort(write_cohort(tmp_path, scans), MEANS, protocol, jobs=1)
    row = result.table.iloc[0]
    assert {name.split("__")[0] for name in row.index[1:]} == {"ADC", "EF", "FF", "tissue"}
    assert (row["tissue__share_fat"], row["tissue__share_enhancing"]) == pytest.approx((0.3, 0.7))
    assert (row["FF__tissue-fat__stat_mean"], row["FF__whole__stat_mean"]) == pytest.approx((90, 34))
    assert row["EF__tissue-enhancing__stat_mean"] == pytest.approx(50)
    assert np.isnan(row["EF__tissue-high_adc__stat_mean"])


def test_a_channel_is_registered_with_its_mask_before_it_is_fused(tmp_path):
    values = gaussian_filter(np.random.default_rng(0).normal(size=(40, 40, 40)), 2.5)
    inside = np.pad(np.ones((8, 8, 8), bool), 16)
    geometry = {"spacing": (1, 1, 1), "axes": "zyx", "origin": (6, -3, 2)}
    scans = {
        ("P", "A"): build_image_and_mask(values, inside),
        ("P", "B"): (
            radloom.Image.from_array(5 - 3 * values, **geometry),
            radloom.Mask.from_array(inside, **geometry),
        ),
    }
    protocol = {"fuse": {"channels": ["A", "B"], "weights": [0, 1], "invert": True}}
    cohort = write_cohort(tmp_path, scans)
    assert (
        "overlap by only" in radloom.extract_cohort(cohort, MEANS, protocol, jobs=1).problems["cause"].item()
    )
    row = radloom.extract_cohort(
        cohort, MEANS, protocol | {"registration": {"B": {"to": "A"}}}, jobs=1
    ).table.iloc[0]
    assert row["A+B__sum-inverted-1__stat_mean"] == pytest.approx(
        row["A+B__sum-inverted-0__stat_mean"], rel=0.03
    )


def test_normalising_over_another_region_of_the_mask_file(tmp_path):
    x = np.indices(INSIDE.shape)[2] * 1.0
    image = build_image_and_mask(x, INSIDE)[0]
    cohort = write_cohort(
        tmp_path, {("P", "A"): (image, replace(image, array=(1 * INSIDE + 2 * (x < 2)).astype(np.uint8)))}
    )
    pd.read_csv(cohort).assign(roi=1).to_csv(cohort, index=False)
    table = radloom.extract_cohort(cohort, MEANS | {"normalise": {"tissue": 2}}, jobs=1).table
    assert table["A__stat_mean"].item() == pytest.approx((6.5 - 0.5) / x[x < 2].std(ddof=1))


@pytest.mark.parametrize("keys", [{"settings": {"A": NYUL}}, {"settings": {"A": MEANS}, "tissue": HABITATS}])
def test_the_study_file_of_a_result_holds_nothing_learned_from_all_patients(run, tmp_path, keys):
    first = run(**keys)
    text = (tmp_path / "out/study.yaml").read_text()
    assert "centres" not in text
    assert "landmarks: [" not in text
    pd.testing.assert_frame_equal(
        radloom.run(tmp_path / "out/study.yaml", jobs=1).predictions, first.predictions
    )


def test_habitats_do_not_follow_the_gain_of_a_scanner(run, tmp_path):
    before = run(settings={"A": MEANS}, tissue=HABITATS).features["tissue__share_habitat_1"]
    for patient in IDS[::3]:
        image = radloom.read_image(path := tmp_path / f"{patient}-A-0.nii.gz")
        radloom.write_image(replace(image, array=8 * image.array), path)
    assert run(settings={"A": MEANS}, tissue=HABITATS).features["tissue__share_habitat_1"].equals(before)


def test_a_single_patient_with_only_the_required_scan_is_scored(run, tmp_path):
    rows = pd.read_csv(tmp_path / "cohort.csv")
    pd.concat([rows.assign(timepoint=timepoint) for timepoint in ("pre", "post")]).to_csv(
        tmp_path / "cohort.csv", index=False
    )
    run(settings={"A": MEANS}, change={"before": "pre", "after": "post"}, features="A__pre__*")
    rows[:1].assign(timepoint="pre").to_csv(tmp_path / "new.csv", index=False)
    single_patient, whole_cohort = (
        radloom.predict(tmp_path / "out/model.radloom", tmp_path / name, jobs=1)
        for name in ("new.csv", "cohort.csv")
    )
    assert single_patient["score"].item() == whole_cohort["score"][0]


def test_a_map_uses_the_mask_of_its_visit_and_check_inspects_its_sources(run, tmp_path):
    rows = pd.read_csv(tmp_path / "cohort.csv")
    cohort = pd.concat(
        [
            rows.assign(modality="PRE", mask=None),
            rows.assign(modality="POST", image=rows["image"][::-1].to_numpy()),
        ]
    )
    cohort.to_csv(tmp_path / "cohort.csv", index=False)
    assert run(measure="EF", settings={"EF": MEANS}).features["EF__stat_mean"].notna().all()
    (tmp_path / "P00-A-0.nii.gz").unlink()
    errors = radloom.check(tmp_path / "study.yaml", jobs=1).problems.query("severity == 'error'")
    assert set(errors["patient_id"]) == {"P00", "P23"}


def test_init_converts_ready_maps_to_a_common_unit(run, tmp_path):
    scans = {
        (patient, "ADC"): build_image_and_mask(
            (1 + np.indices(INSIDE.shape)[2] / 13) * 1000 ** (n % 2), INSIDE
        )
        for n, patient in enumerate(IDS)
    }
    study = radloom.init(
        "basic", write_cohort(tmp_path, scans), "y", tmp_path / "adc.yaml", outcomes=tmp_path / "outcomes.csv"
    )
    maps = yaml.safe_load(study.read_text())["maps"]
    table = radloom.extract_cohort(tmp_path / "cohort.csv", MEANS, {"maps": maps}, jobs=1).table
    assert list(table["ADC__stat_mean"]) == pytest.approx([1.5] * 24)
