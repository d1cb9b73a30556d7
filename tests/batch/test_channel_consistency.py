"""One unit and one spacing for all the patients of a channel."""

import numpy as np
import pandas as pd
import pytest
from dicoms import save_series
from PIL import Image as PillowImage
from scans import build_image_and_mask

import radloom
from radloom import RadloomError
from radloom.extraction.presets import describe_settings

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

SHAPE = (12, 12, 12)
INSIDE = np.zeros(SHAPE, bool)
INSIDE[3:9, 3:9, 3:9] = True
STATISTICS = {"families": ["stat"]}


def make_noise(seed, mean, deviation):
    return np.random.default_rng(seed).normal(mean, deviation, SHAPE)


def make_ct(seed):
    values = np.rint(make_noise(seed, 40, 30))
    values[:2] = -1000
    return values


def write_cohort(directory, channel, arrays, spacings=None):
    directory.mkdir(exist_ok=True)
    rows = []
    for index, array in enumerate(arrays):
        image, mask = build_image_and_mask(array, INSIDE, spacings[index] if spacings else (2, 2, 2))
        radloom.write_image(image, directory / f"{index}.nii")
        radloom.write_image(mask, directory / f"{index}_mask.nii")
        rows.append((f"P{index}", channel, f"{index}.nii", f"{index}_mask.nii", index % 2))
    pd.DataFrame(rows, columns=["patient_id", "modality", "image", "mask", "relapse"]).to_csv(
        directory / "cohort.csv", index=False
    )
    return directory / "cohort.csv"


def get_failures(result):
    return result.problems.query("severity in ('failed', 'error')").set_index("patient_id")["cause"].to_dict()


@pytest.mark.parametrize(
    ("channel", "mean", "factors", "expected_factor"),
    [
        ("ADC", 1.1, [1000, 1, 1000, 1], 1),
        ("DWI_ADC", 1.1, [1000, 1000, 1e-3, 1e-9], 1000),
        ("MR_ADC", 1.1, [1000, 1000], 1000),
        ("PDFF", 30, [1, 0.01, 1], 1),
    ],
)
def test_maps_are_converted_to_the_most_frequent_unit(tmp_path, channel, mean, factors, expected_factor):
    maps = [make_noise(seed, mean, mean / 5) for seed in range(len(factors))]
    cohort = write_cohort(
        tmp_path, channel, [values * factor for values, factor in zip(maps, factors, strict=True)]
    )
    expected = [values[INSIDE].mean() * expected_factor for values in maps]
    for cached_count in (0, len(maps)):
        result = radloom.extract_cohort(cohort, jobs=1)
        np.testing.assert_allclose(result.table[f"{channel}__stat_mean"], expected)
        assert result.n_cached >= cached_count
    checked = radloom.check(cohort, jobs=1).problems
    converted = checked[checked["cause"].str.contains("was multiplied by")]["patient_id"].tolist()
    assert converted == [f"P{index}" for index, factor in enumerate(factors) if factor != expected_factor]
    stored = radloom.extract_cohort(cohort, STATISTICS | {"intensity_unit": "as_stored"}, jobs=1)
    np.testing.assert_allclose(
        stored.table[f"{channel}__stat_mean"], np.multiply(expected, factors) / expected_factor
    )


def test_a_map_that_failed_for_its_unit_is_measured_after_conversion(tmp_path):
    maps = [make_noise(seed, 1.1, 0.2) for seed in range(3)]
    cohort = write_cohort(tmp_path, "ADC", [maps[0], maps[1], 1000 * maps[2]])
    result = radloom.extract_cohort(cohort, STATISTICS | {"resegment": {"range": [0, 4]}}, jobs=1)
    np.testing.assert_allclose(result.table["ADC__stat_mean"], [values[INSIDE].mean() for values in maps])


@pytest.mark.parametrize(
    ("channel", "valid", "deviating", "message"),
    [
        ("CT", make_ct(0), make_ct(1) + 1024, "'HU+1024'"),
        ("CT", make_ct(0), (make_ct(1) + 1024)[::-1].clip(1000), "'HU+1024'"),
        ("CT", make_ct(0), (3 * make_ct(1) + 100).clip(0, 255), "'windowed'"),
        ("CT", make_ct(0), make_noise(1, 0, 2), "'standardised'"),
        ("FDG_PET", make_noise(0, 5, 1), make_noise(1, 900, 100), "'Bq/ml'"),
        ("ADC", make_noise(0, 1100, 200), make_noise(1, 110, 20), "'unknown'"),
        ("T2", make_noise(0, 900, 100), make_noise(1, 0.5, 0.1), "has another unit"),
    ],
)
def test_only_the_case_in_an_unconvertible_unit_fails(tmp_path, channel, valid, deviating, message):
    cohort = write_cohort(tmp_path, channel, [deviating, valid, valid + 1])
    result = radloom.extract_cohort(cohort, jobs=1)
    assert result.table["patient_id"].tolist() == ["P1", "P2"]
    for failures in (get_failures(result), get_failures(radloom.check(cohort, jobs=1))):
        assert list(failures) == ["P0"]
        assert message in failures["P0"]
        assert "intensity_unit: as_stored" in failures["P0"]


@pytest.mark.parametrize(
    ("channel", "arrays", "settings"),
    [
        (
            "CT",
            [make_ct(0), make_noise(1, 50, 10), make_noise(2, -800, 50), make_noise(3, 700, 300)],
            STATISTICS,
        ),
        ("CT", [make_noise(0, 100, 80).clip(0, 255), make_noise(1, 100, 20)], STATISTICS),
        ("CT", [make_ct(0) + 1024, make_noise(1, 250, 50)], STATISTICS),
        ("T2", [make_noise(0, 300, 50), make_noise(1, 400_000, 50_000)], STATISTICS),
        ("PET", [make_noise(0, 0.5, 0.1), make_noise(1, 70, 10)], STATISTICS),
        ("T2", [make_noise(0, 60, 10), make_noise(1, 5000, 900)], STATISTICS),
        ("T2", [make_noise(0, 0.5, 0.1), make_noise(1, 5000, 900)], STATISTICS | {"normalise": {}}),
    ],
)
def test_ordinary_variation_fails_no_case(tmp_path, channel, arrays, settings):
    assert not get_failures(radloom.extract_cohort(write_cohort(tmp_path, channel, arrays), settings, jobs=1))


def test_new_patients_get_the_unit_of_the_training_cohort(tmp_path, command):
    maps = [make_noise(seed, 1.1 + 0.2 * (seed % 2), 0.2) for seed in range(20)]
    write_cohort(tmp_path, "ADC", [values * (1 if index < 6 else 1000) for index, values in enumerate(maps)])
    (tmp_path / "study.yaml").write_text(
        "data: cohort.csv\ntarget: relapse\nsettings: {ADC: {families: [], features: [stat_mean]}}\n"
        "grid: {keep: 1, classify: logistic}\n"
        "validation: {folds: 3, repeats: 1, inner_folds: 2, permutations: 0}\n"
    )
    assert command("run", tmp_path / "study.yaml", "-o", tmp_path / "result", "--jobs", 1).status == 0
    assert "For ADC, intensities were in 10⁻⁶ mm²/s" in (tmp_path / "result/report.html").read_text()
    scores = []
    for name, factor in {"same": 1000, "other": 1e-3}.items():
        cohort = write_cohort(tmp_path / name, "ADC", [values * factor for values in maps[:4]])
        command(
            "predict", tmp_path / "result/model.radloom", cohort, "-o", tmp_path / f"{name}.csv", "--jobs", 1
        )
        scores.append(pd.read_csv(tmp_path / f"{name}.csv")["score"])
    np.testing.assert_allclose(*scores)
    assert (scores[1] > 0.5).tolist() == [False, True, False, True]


def test_recorded_settings_refuse_a_unit_that_cannot_be_converted(tmp_path):
    cohort = write_cohort(tmp_path, "CT", [make_ct(0) + 1024])
    settings = radloom.extract_cohort(cohort, "generic", jobs=1).settings["CT"]
    with pytest.raises(RadloomError, match=r"shows 'HU', but its channel is measured in 'HU\+1024'"):
        radloom.extract(*build_image_and_mask(make_ct(1), INSIDE), settings)


@pytest.mark.parametrize("settings", [None, STATISTICS | {"resegment": {"range": [-100, 1050]}}])
def test_a_cohort_with_an_offset_is_not_measured_with_a_range_in_hounsfield_units(tmp_path, settings):
    arrays = [make_ct(seed) + 1024 for seed in range(2)]
    cohort = write_cohort(tmp_path, "CT", arrays)
    for function in (radloom.extract_cohort, radloom.check):
        failures = get_failures(function(cohort, settings, jobs=1))
        assert ["'HU+1024'" in message for message in failures.values()] == [True, True]
    table = radloom.extract_cohort(cohort, STATISTICS | {"intensity_unit": "as_stored"}, jobs=1).table
    np.testing.assert_allclose(table["CT__stat_mean"], [array[INSIDE].mean() for array in arrays])


def test_the_background_of_a_masked_map_does_not_decide_its_unit(tmp_path):
    values = make_noise(0, 1100, 200)
    tumour = np.zeros(SHAPE, bool)
    tumour[4:8, 4:8, 4:8] = True
    filled = np.where(tumour, values, -1)
    noisy = np.where(tumour, values, make_noise(1, 0, 1))
    result = radloom.extract_cohort(write_cohort(tmp_path, "ADC", [values, values, filled, noisy]), jobs=1)
    assert result.table["ADC__stat_max"][2] == pytest.approx(values[tumour].max())
    assert list(get_failures(result)) == ["P3"]


def test_a_standardised_ct_is_not_rounded_to_whole_numbers(tmp_path):
    values = make_noise(0, 0.2, 0.5)
    cohort = write_cohort(tmp_path, "CT", [values])
    for settings in (None, {"preset": "ct", "intensity_unit": "as_stored"}):
        assert "--settings generic" in get_failures(radloom.extract_cohort(cohort, settings, jobs=1))["P0"]
    table = radloom.extract_cohort(cohort, "generic", jobs=1).table
    assert table["CT__stat_var"].item() == pytest.approx(values[INSIDE].var())


def test_lengths_in_pixels_do_not_join_lengths_in_millimetres(tmp_path):
    cohort = write_cohort(tmp_path, "XR", [make_noise(0, 100, 10)])
    PillowImage.fromarray(make_noise(1, 100, 10)[0].astype(np.uint8)).save(tmp_path / "a.png")
    PillowImage.fromarray(INSIDE[5]).save(tmp_path / "a_mask.png")
    cohort.write_text(cohort.read_text() + "P1,XR,a.png,a_mask.png,1\n")
    failures = get_failures(radloom.extract_cohort(cohort, STATISTICS, jobs=1))
    assert list(failures) == ["P1"]
    assert "mix pixels and millimetres" in failures["P1"]


@pytest.mark.parametrize(
    ("channel", "values", "spacing"),
    [
        ("CT", make_ct(0), (0.118, 0.118, 0.118)),
        ("MR_T2", make_noise(0, 100, 10), (1, 0.1, 0.1)),
        ("PET", make_noise(0, 5, 1), (0.8, 0.4, 0.4)),
    ],
)
def test_a_default_preset_keeps_the_resolution_of_fine_scans(tmp_path, channel, values, spacing):
    result = radloom.extract_cohort(write_cohort(tmp_path, channel, [values], [spacing]), jobs=1)
    assert result.table[f"{channel}__stat_var"].item() == pytest.approx(values[INSIDE].var())
    assert "at the scans' own spacing" in describe_settings(result.settings[channel])


def test_fine_dicom_and_png_images_keep_their_resolution(tmp_path):
    values = make_ct(0)
    save_series(tmp_path / "ct", values, 0.2 * np.arange(12), PixelSpacing=[0.2, 0.2])
    image = radloom.read_image(tmp_path / "ct")
    radloom.write_image(radloom.Mask(INSIDE, image.grid), tmp_path / "mask.nrrd")
    grey = make_noise(0, 100, 10)[0].astype(np.uint8)
    PillowImage.fromarray(grey).save(tmp_path / "a.png")
    PillowImage.fromarray(INSIDE[5]).save(tmp_path / "b.png")
    cohort = pd.DataFrame(
        {
            "patient_id": "P1",
            "modality": ["CT", "MR"],
            "image": [tmp_path / "ct", tmp_path / "a.png"],
            "mask": [tmp_path / "mask.nrrd", tmp_path / "b.png"],
        }
    )
    row = radloom.extract_cohort(cohort, jobs=1).table.iloc[0]
    assert row["CT__stat_var"] == pytest.approx(image.array[INSIDE].var())
    assert row["MR__stat_var"] == pytest.approx(grey[INSIDE[5]].var())
    assert not get_failures(radloom.check(cohort, jobs=1))


@pytest.mark.parametrize(
    ("channel", "spacings", "settings", "expected"),
    [
        ("CT", [(0.6, 0.4, 0.4)], None, 1),
        ("T1", [(0.9, 0.9, 0.9), (3, 0.4, 0.4)], None, 2),
        ("CT", [(0.2, 0.2, 0.2)], "ct", 1),
        ("CT", [(0.1, 0.1, 0.1), (0.2, 0.2, 0.2), (0.15, 0.15, 0.15)], None, 0.15),
    ],
)
def test_a_channel_has_one_spacing(tmp_path, channel, spacings, settings, expected):
    cohort = write_cohort(tmp_path, channel, [make_ct(seed) for seed in range(len(spacings))], spacings)
    result = radloom.extract_cohort(cohort, settings, jobs=1)
    assert result.settings[channel].resample.spacing == expected
    assert not get_failures(result)


def test_one_fine_scan_among_clinical_ones_fails_with_its_spacing(tmp_path):
    cohort = write_cohort(
        tmp_path, "CT", [make_ct(seed) for seed in range(3)], [(2, 1, 1), (0.2,) * 3, (2, 1, 1)]
    )
    for result in (radloom.extract_cohort(cohort, jobs=1), radloom.check(cohort, jobs=1)):
        assert list(get_failures(result)) == ["P1"]
        assert "voxels of 0.2 × 0.2 × 0.2 mm" in get_failures(result)["P1"]
