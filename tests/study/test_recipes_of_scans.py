"""The recipes `slices` and `fusion` on synthetic cohorts, from scans to the scores of new patients."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scans import build_image_and_mask
from scipy import stats
from scipy.ndimage import gaussian_filter

import radloom

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")


def texture(random, shape, grain):
    values = gaussian_filter(random.normal(size=shape), (0, grain, grain))
    return values / values.std()


def run_recipe(recipe, directory, scans, edit):
    """`scans` has each patient's channels. Odd patients are positive."""
    rows = []
    for number, channels in enumerate(scans):
        for channel, volumes in channels.items():
            names = [f"{number}-{channel}-{part}.nii.gz" for part in ("image", "mask")]
            for volume, name in zip(volumes, names, strict=True):
                radloom.write_image(volume, directory / name)
            rows.append((f"SYN_{number:02}", channel, *names, number % 2, 40 + number))
    table = pd.DataFrame(rows, columns=["patient_id", "modality", "image", "mask", "y", "age"])
    table.iloc[:, :4].to_csv(directory / "cohort.csv", index=False)
    table[["patient_id", "y", "age"]].drop_duplicates().to_csv(directory / "outcomes.csv", index=False)
    path = radloom.init(
        recipe, directory / "cohort.csv", "y", directory / "study.yaml", outcomes=directory / "outcomes.csv"
    )
    study = yaml.safe_load(path.read_text())
    edit(study)
    path.write_text(yaml.safe_dump(study, sort_keys=False))
    result = radloom.run(path, directory / "out", jobs=1)
    from_scans, from_table = (
        radloom.predict(directory / "out/model.radloom", directory / name, jobs=1)
        for name in ("cohort.csv", "out/features.csv")
    )
    pd.testing.assert_frame_equal(from_scans, from_table)
    return result


def lesions(random, positive):
    """Two or three lesions of eleven slices. In a positive patient, one is coarser in its central three."""
    count = random.integers(2, 4)
    z, y, x = np.indices((13, 16, 16))
    inside = ((z - 6) / 5.9) ** 2 + ((y - 7.5) ** 2 + (x - 7.5) ** 2) / 6.8**2 < 1
    inside[6, 7, 0] = True
    blocks = []
    for lesion in range(count):
        # Every slice has a grain of its own: one slice tells little, and the outer ones only add noise.
        grains = random.normal(size=13) * np.where(abs(z[:, 0, 0] - 6) <= 1, 0.2, 0.6)
        grains[5:8] += 0.45 * (positive and lesion == 0)
        blocks.append(np.vstack([texture(random, (1, 16, 16), 0.7 * np.exp(grain)) for grain in grains]))
    return build_image_and_mask(100 + 10 * np.dstack(blocks), np.dstack([inside] * count), (3, 1, 1))


def test_slices_finds_an_effect_in_the_central_three_slices(tmp_path):
    def without_filters(study):
        few = {"families": ["stat", "cm"]}
        study["settings"]["CT"] = few | {"aggregations": ["3D_avg"]}
        study["regions"][0]["settings"] = few | {"aggregations": ["2D_avg"]}
        study["validation"]["repeats"] = 1

    random = np.random.default_rng(0)
    result = run_recipe(
        "slices", tmp_path, [{"CT": lesions(random, n % 2)} for n in range(80)], without_filters
    )
    held_out = result.feature_sets.set_index("feature_set")["estimate"]
    assert held_out.idxmax() == "3 slices"
    assert held_out["3 slices"] > held_out["3D"] + 0.15
    assert result.summary["low"] > 0.5
    counts = result.description.chosen_counts
    assert counts["All"].tolist() == [len(signature.features) for signature in result.description.signatures]
    assert all("lesions-min__slices-3__" in name for name in result.description.signatures[2].features)


def test_fusion_compares_fourteen_sets_and_describes_only_the_training_patients(tmp_path):
    def with_hold_out(study):
        study["validation"] = {
            "method": "holdout",
            "test_ids": [f"SYN_{n:02}" for n in range(8)],
            "draws": 30,
        }
        study["describe"]["variables"] = ["age"]

    def patient(number):
        inside = np.pad(np.ones((6, 10, 10), bool), 2)
        pet, mr = (
            texture(random, inside.shape, grain)
            for grain in (0.5 + 2.5 * (number % 2), random.uniform(0.4, 1.5))
        )
        return {
            "MR": build_image_and_mask(500 + 90 * mr, inside),
            "PET": build_image_and_mask(6 + pet, inside),
        }

    random = np.random.default_rng(0)
    result = run_recipe("fusion", tmp_path, [*map(patient, range(30))], with_hold_out)
    description = result.description
    assert description.by_set["n_features"].tolist() == [136] * 12 + [272, 136]
    with_mr = description.correlated["MR"]
    assert with_mr["image 0.1"] < with_mr["image 0.9"]
    assert description.by_set["n_discoveries"]["PET"] > 50 > description.by_set["n_discoveries"]["MR"]

    values = result.features["MR__cm_contrast_3D_avg"][8:]
    expected = stats.mannwhitneyu(values[1::2], values[::2])
    row = pd.read_csv(tmp_path / "out/univariate.csv", index_col="feature").loc["MR__cm_contrast_3D_avg"]
    assert (row["n"], row["auc"]) == pytest.approx((22, expected.statistic / 11**2))
    assert (
        result.facts.characteristics.set_index("variable").loc["age", "Hold-out (n = 8)"].startswith("43.5")
    )
    assert 'Hold-out <span class="tight">(n = 8)' in (tmp_path / "out/report.html").read_text(
        encoding="utf-8"
    )
