import numpy as np
import pandas as pd
import pytest
from scans import build_image_and_mask

import radloom
from radloom import RadloomError
from radloom.core.geometry import Orientation

MEANS = {"families": [], "features": ["stat_mean", "morph_vol_approx"]}
SHAPE = (12, 20, 20)


def make_box(*sides):
    inside = np.zeros(SHAPE, bool)
    inside[tuple(slice(*side) for side in sides)] = True
    return inside


LARGE = make_box((1, 6), (2, 8), (2, 8))
SMALL = make_box((1, 3), (2, 6), (9, 13))


@pytest.fixture
def cohort(tmp_path):
    """Writes a cohort from rows of (values, inside, columns)."""

    def write(*rows, orientation=Orientation()):  # noqa: B008
        lines = []
        for number, (values, inside, columns) in enumerate(rows):
            files = {"image": f"image{number}.nii.gz", "mask": f"mask{number}.nii.gz"}
            for volume, name in zip(
                build_image_and_mask(values * 1.0, inside, (3, 1, 1)), files.values(), strict=True
            ):
                radloom.write_image(volume.reoriented(orientation), tmp_path / name)
            lines.append({"patient_id": "P", "modality": "A"} | columns | files)
        pd.DataFrame(lines).to_csv(tmp_path / "cohort.csv", index=False)
        return tmp_path / "cohort.csv"

    return write


def extract_table(path, settings=MEANS, **protocol):
    result = radloom.extract_cohort(path, settings, protocol, jobs=1)
    return result.table.set_index("patient_id"), result.problems


@pytest.mark.parametrize("orientation", [Orientation(), Orientation((2, 0, 1), (-1, -1, 1))])
def test_regions_follow_the_acquired_slices_in_any_stored_orientation(cohort, orientation):
    inside = LARGE | make_box((4, 5), (2, 9), (2, 8))
    path = cohort((np.indices(SHAPE)[0], inside, {}), orientation=orientation)
    row = extract_table(path, regions=["whole", {"slices": [1, 2, 3]}, {"ring": 1}, {"rim": 1}])[0].loc["P"]
    assert [row[f"A__slices-{count}__stat_mean"] for count in (1, 2, 3)] == pytest.approx([4, 3 + 42 / 78, 4])
    assert row["A__whole__morph_vol_approx"] == 3 * inside.sum()
    assert row["A__ring-1mm__morph_vol_approx"] == 3 * (4 * 24 + 26)
    assert row["A__rim-1mm__morph_vol_approx"] == 3 * (4 * 20 + 22)


def test_a_region_keeps_the_normalisation_of_the_whole_lesion_and_may_have_its_own_settings(cohort):
    z = np.indices(SHAPE)[0]
    region_settings = {"families": [], "features": ["stat_max"]}
    table, _ = extract_table(
        cohort((z**2, LARGE, {})),
        MEANS | {"normalise": {"over": "region"}},
        regions={"slices": 1, "settings": region_settings},
    )
    inside = z[LARGE] ** 2
    assert table.loc["P"].to_dict() == {
        "A__slices-1__stat_max": pytest.approx((9 - inside.mean()) / inside.std(ddof=1))
    }


def test_an_empty_ring_makes_only_its_features_missing(cohort):
    table, problems = extract_table(cohort((LARGE, LARGE, {})), regions=["whole", {"ring": 0.5}])
    assert table.loc["P"].isna().tolist() == [False, False, True, True]
    assert "ring-0.5mm" in problems["cause"].item()


@pytest.mark.parametrize("split", [True, False])
def test_lesions_combine_the_same_from_rows_and_from_the_parts_of_a_mask(cohort, split):
    values = 10 * LARGE + 40 * SMALL
    speck = make_box((10, 11), (15, 16), (15, 17))
    rows = [(values, SMALL, {"lesion": "a"}), (values, LARGE, {"lesion": "b"})]
    path = cohort((values, LARGE | SMALL | speck, {})) if split else cohort(*rows)
    expected = {"min": 10, "max": 40, "mean": 25, "weighted": (1800 + 40 * 32) / 212, "largest": 10}
    table, problems = extract_table(path, lesions={"combine": list(expected), "split": split})
    assert {
        combination: table.loc["P", f"A__lesions-{combination}__stat_mean"] for combination in expected
    } == pytest.approx(expected)
    assert problems["cause"].str.contains("components of under").sum() == split


def test_a_ring_excludes_the_neighbouring_lesion(cohort):
    path = cohort((LARGE + 1 + 100 * SMALL, LARGE | SMALL, {}))
    table, _ = extract_table(path, lesions={"combine": "max", "split": True}, regions={"ring": 4})
    assert table.loc["P", "A__lesions-max__ring-4mm__stat_mean"] == 1


def test_a_failed_lesion_excludes_the_patient(cohort):
    rows = [
        (LARGE, LARGE, {"lesion": "a"}),
        (LARGE, LARGE & SMALL, {"lesion": "b"}),
        (LARGE, LARGE, {"patient_id": "Q"}),
    ]
    table, problems = extract_table(cohort(*rows), lesions={})
    assert list(table.index) == ["Q"]
    assert problems.query("severity == 'failed'")["patient_id"].item() == "P"


def test_change_between_time_points_of_a_channel_and_of_an_average(cohort):
    rows = [
        (value * LARGE, LARGE, {"modality": channel, "timepoint": timepoint})
        for channel, timepoint, value in [
            ("A", "post", -3),
            ("A", "pre", -4),
            ("B", "pre", 0),
            ("B", "post", 9),
        ]
    ]
    protocol = {
        "change": {"before": "pre", "after": "post"},
        "fuse": {"channels": ["A", "B"], "level": "average"},
    }
    row = extract_table(cohort(*rows), **protocol)[0].filter(like="stat_mean").loc["P"]
    assert (row["A__change__stat_mean"], row["A__relative-change__stat_mean"]) == (1, 0.25)
    assert np.isnan(row["B__relative-change__stat_mean"])
    assert (row["A+B__average__pre__stat_mean"], row["A+B__average__change__stat_mean"]) == (-2, 5)


def test_misaligned_images_are_not_fused(cohort):
    noise = np.random.default_rng(0).normal(size=SHAPE)
    rows = [
        (noise, LARGE, {}),
        (noise, np.roll(LARGE, 5, 1), {"modality": "B"}),
        (noise, LARGE, {"patient_id": "Q"}),
    ]
    table, problems = extract_table(cohort(*rows), fuse={"channels": ["A", "B"]})
    assert table["A+B__sum-0.5__stat_mean"].isna().all()
    causes = problems.query("severity == 'failed'").set_index("patient_id")["cause"]
    assert "overlap by only 17%" in causes["P"]
    assert "no rows of B" in causes["Q"]


def test_a_change_in_the_second_channel_is_not_served_from_the_cache(cohort):
    z, _, x = np.indices(SHAPE)
    means = [
        extract_table(
            cohort((z, LARGE, {}), (other, LARGE, {"modality": "B"})),
            fuse={"channels": ["A", "B"], "weights": 1},
        )[0]
        for other in (x, x == 2)
    ]
    assert [table.loc["P", "A+B__sum-1__stat_mean"] for table in means] == pytest.approx([127.5, 42.5])


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ({"fuse": {"channels": ["A", "T2"]}}, "'T2' is needed"),
        ({"fuse": {"channels": ["A", "A"]}}, "two different"),
        ({"change": {"before": 0, "after": 1}}, "both time points"),
        ({"regions": ["hole"]}, "no region 'hole'"),
        ({"regions": [{"ring": 2}, {"ring": [2.0]}]}, "twice"),
        ({"regions": {"ring": 2, "rim": 2}}, "of its own"),
    ],
)
def test_an_invalid_protocol_is_rejected_before_extraction(cohort, protocol, message):
    with pytest.raises(RadloomError, match=message):
        extract_table(cohort((LARGE, LARGE, {})), **protocol)


def test_a_ring_excludes_a_lesion_in_a_separate_row(cohort):
    path = cohort(
        *((LARGE + 1 + 100 * SMALL, inside, {"lesion": n}) for n, inside in enumerate([LARGE, SMALL]))
    )
    pd.read_csv(path).assign(image="image0.nii.gz").to_csv(path, index=False)
    assert extract_table(path, regions={"ring": 4})[0].loc["P", "A__0__ring-4mm__stat_mean"] == 1


def test_a_speck_does_not_put_one_channels_mask_on_the_other(cohort):
    noise = np.random.default_rng(0).normal(size=SHAPE)
    speck = make_box((10, 11), (15, 16), (15, 16))
    protocol = {"fuse": {"channels": ["A", "B"], "level": "matrix"}, "lesions": {"split": True}}
    without_speck, with_speck = (
        extract_table(
            cohort((noise, inside, {}), (noise, SMALL, {"modality": "B"})), {"families": ["cm"]}, **protocol
        )[0]
        for inside in (LARGE, LARGE | speck)
    )
    assert without_speck.filter(like="matrix").notna().all(axis=None)
    pd.testing.assert_frame_equal(with_speck, without_speck)


def test_lesions_are_not_taken_for_time_points_of_the_same_name(cohort):
    rows = [
        (timepoint * lesion * LARGE, LARGE, {"timepoint": timepoint, "lesion": lesion})
        for timepoint in (1, 2)
        for lesion in (1, 2)
    ]
    table, _ = extract_table(cohort(*rows), change={"before": 1, "after": 2, "kinds": "absolute"})
    assert table.filter(regex="change.*mean").loc["P"].to_dict() == {
        "A__change__1__stat_mean": 1,
        "A__change__2__stat_mean": 2,
    }
    with pytest.raises(RadloomError, match="no lesion or region of one name"):
        extract_table(cohort(rows[0], rows[3]), change={"before": 1, "after": 2})
