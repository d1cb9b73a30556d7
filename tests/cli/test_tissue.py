from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from dicoms import save_series

import radloom
from radloom.cohort.timepoints import sort_timepoints
from radloom.datasets.tissue_cohort import write_phantom_cohort
from radloom.services.tissue import apply_tissue, find_habitats, train_tissue
from radloom.tissue.base import TISSUES


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    directory = tmp_path_factory.mktemp("phantom")
    write_phantom_cohort(directory, n_training=10, n_treated=2)
    train_tissue(directory / "training.csv", directory / "points.csv", directory / "model", jobs=1)
    return directory


def write_edited_table(phantom, name, path, edit):
    table = pd.read_csv(phantom / name)
    for column in {"image", "mask"} & set(table):
        table[column] = [str(phantom / cell) for cell in table[column]]
    edit(table).to_csv(path, index=False)
    return path


def test_unseen_patients_are_mapped_and_their_change_is_measured(command, phantom, tmp_path):
    done = command(
        "tissue",
        "apply",
        phantom / "model/tissue-model.json",
        phantom / "treated.csv",
        "-o",
        tmp_path,
        "--jobs",
        1,
    )
    assert done.status == 0
    for maps in (tmp_path / "maps").iterdir():
        truth = radloom.read_image(phantom / "scans" / maps.name / "truth.nii.gz")
        for label, name in enumerate(TISSUES, 1):
            actual, expected = radloom.read_mask(maps / "tissue.seg.nrrd", name), truth.array == label
            assert actual.grid.matches(truth.grid)
            assert 2 * (actual.array & expected).sum() / (actual.array.sum() + expected.sum()) > 0.9
        probabilities = np.array(
            [radloom.read_image(path).array for path in sorted(maps.glob("probability_*"))]
        )
        np.testing.assert_allclose(probabilities.sum(axis=0), truth.array > 0, atol=1e-6)
        if maps.name.startswith("SYN_12"):
            assert radloom.read_mask(maps / "tissue.seg.nrrd", "novelty").array[truth.array == 5].mean() > 0.9
    assert sitk.ReadImage(maps / "tissue.seg.nrrd").GetMetaData("Segment0_Color") == "0.9020 0.3451 0.1922"
    truth = pd.read_csv(phantom / "truth.csv").pivot(index=["patient_id", "class"], columns="timepoint")[
        "volume_ml"
    ]
    changes = (
        pd.read_csv(tmp_path / "changes.csv").drop(columns=["before", "after"]).merge(truth.reset_index())
    )
    tumours = changes["patient_id"].map(truth["before"].groupby("patient_id").sum())
    assert len(changes) == 8
    assert ((changes["volume_ml_change"] - changes["after"] + changes["before"]).abs() < 0.05 * tumours).all()


def test_written_maps_give_the_same_result_and_serve_as_a_cohort(command, phantom, tmp_path):
    assert command("tissue", "maps", phantom / "treated.csv", "-o", tmp_path, "--jobs", 1).status == 0
    raw, ready = (
        apply_tissue(phantom / "model/tissue-model.json", cohort, smoothing=1, jobs=1).volumes
        for cohort in (phantom / "treated.csv", tmp_path / "cohort.csv")
    )
    np.testing.assert_allclose(raw["voxels"], ready["voxels"], atol=2)
    table = radloom.extract_cohort(tmp_path / "cohort.csv", {"families": ["stat"]}, jobs=1).table
    assert (table["EF__before__stat_mean"] > table["EF__after__stat_mean"] + 2).all()


def test_the_comparison_from_masks_with_classes_of_ones_own(command, phantom, tmp_path):
    rows = []
    for number in range(1, 5):
        truth = radloom.read_image(phantom / f"scans/SYN_0{number}_before/truth.nii.gz")
        drawn = np.select([truth.array == 4, truth.array == 3], [1, 2]).astype(np.uint8)
        radloom.write_image(replace(truth, array=drawn), tmp_path / f"{number}.nrrd")
        rows.append({"patient_id": f"SYN_0{number}", "mask": f"{number}.nrrd"})
    pd.DataFrame(rows).to_csv(tmp_path / "drawn.csv", index=False)
    out = tmp_path / "out"
    arguments = ("tissue", "train", phantom / "training.csv", tmp_path / "drawn.csv", "-o", out, "--jobs", 1)
    arguments += ("--class", "<b>lard", "--class", "cyst", "--channel", "FF=FAT,WATER", "--channel", "ADC")
    assert command(*arguments, "--compare", "--repeats", 3).status == 0
    assert pd.read_csv(out / "accuracies.csv").shape == (3, 7)
    assert len(pd.read_csv(out / "tests.csv")) == 21
    assert pd.read_csv(out / "regions.csv").groupby("class")["FF_median"].median()["<b>lard"] > 80
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;lard" in page and "<b>lard" not in page and "SYN_01, held out" in page
    assert command(*arguments).status == 0
    assert not (out / "tests.csv").exists()


def test_a_lost_scan_costs_only_its_visit_and_leaves_no_old_map(command, phantom, tmp_path):
    def without_first(table):
        table.loc[0, "image"] = "lost.nii.gz"
        return table[::-1]

    out = tmp_path / "out"
    assert command("tissue", "tree", phantom / "treated.csv", "-o", out, "--jobs", 1).status == 0
    cohort = write_edited_table(phantom, "treated.csv", tmp_path / "cohort.csv", without_first)
    done = command("tissue", "tree", cohort, "-o", out, "--jobs", 1)
    assert done.status == 1 and "SYN_11 before: lost.nii.gz does not exist" in done.err
    changes = pd.read_csv(out / "changes.csv")
    assert set(changes["patient_id"]) == {"SYN_12"} and changes["volume_ml_change"][0] < -50
    assert not (out / "maps/SYN_11_before/tissue.seg.nrrd").exists()
    (out / "volumes.csv").write_text("mine")
    assert command("tissue", "tree", cohort, "-o", out).status == 2
    assert (out / "volumes.csv").read_text() == "mine"


def test_mistakes_end_with_a_message(command, phantom, tmp_path):
    cohort, points, model = (
        phantom / name for name in ("training.csv", "points.csv", "model/tissue-model.json")
    )
    single_patient = write_edited_table(phantom, "points.csv", tmp_path / "one.csv", lambda table: table[:4])
    lost = write_edited_table(
        phantom, "points.csv", tmp_path / "lost.csv", lambda t: t[2:5].assign(x=[*t.x[2:4], -50])
    )
    stranger = write_edited_table(
        phantom, "points.csv", tmp_path / "who.csv", lambda table: table.assign(patient_id="X")
    )
    for arguments, message in (
        (["train", cohort, points, "--classifier", "forrest"], "Did you mean 'forest'"),
        (["train", cohort, points, "--channel", "PET"], "no channel 'PET'"),
        (["train", cohort, points, "--channel", "EF=PRE,POST,FAT"], "needs two sources"),
        (["train", cohort, single_patient, "--channel", "ADC=PRE"], ".bval"),
        (["train", cohort, single_patient, "--compare"], "two or more patients"),
        (["train", cohort, single_patient, "--class", "fat"], "class 'enhancing'"),
        (["train", cohort, lost], "voxels of 'enhancing'. The point -50"),
        (["train", cohort, stranger], "does not list"),
        (["apply", points, cohort], "no tissue model"),
        (["apply", model, cohort, "--channel", "PRE"], "The model takes"),
        (["tree", cohort, "--adc", 1800], "less than 3"),
        (["habitats", cohort, "--count", 1], "count"),
    ):
        done = command("tissue", *arguments, "-o", tmp_path / "out", "--jobs", 1)
        assert done.status == 2 and message in done.err, done.err
    assert "is an input" in command("tissue", "apply", model, cohort, "-o", model.parent).err


@pytest.mark.parametrize(
    "times",
    [
        ("pre", "post"),
        ("week2", "week10"),
        ("day-2", "day-10"),
        ("-7", "0"),
        ("baseline", "C2", "end"),
        ("2019-12-01", "2020-01-01"),
        ("baseline", "6 weeks", "3 months", "1 year"),
        ("D10", "W2", "M1"),
        ("28.01.2020", "03.11.2020"),
        ("01/28/2020", "03/11/2020"),
        ("02/03/2019", "01/04/2020"),
        ("12 Mar 2021", "2 Apr 2021"),
    ],
)
def test_time_points_are_put_in_order(times):
    assert sort_timepoints(times[::-1]) == list(times)


def test_dates_whose_order_depends_on_the_position_of_the_day_are_refused():
    with pytest.raises(radloom.RadloomError, match="day or the month"):
        sort_timepoints(["02/03/2020", "01/04/2020"])


def test_adc_from_dicom(command, tmp_path):
    adc = np.linspace(0.5, 2.5, 48).reshape(3, 4, 4)
    for b in (800, 0, 400):
        signal = np.rint(30_000 * np.exp(-b * adc / 1000))
        save_series(
            tmp_path / "dwi", signal, name=f"b{b}_", Modality="MR", SeriesInstanceUID="1.5", DiffusionBValue=b
        )
    (tmp_path / "scans.csv").write_text("patient_id,modality,image,mask\nP,DWI,dwi,\n")
    assert command("tissue", "maps", tmp_path / "scans.csv", "-o", tmp_path / "out").status == 0
    np.testing.assert_allclose(radloom.read_image(tmp_path / "out/maps/P/ADC.nii.gz").array, adc, atol=1e-3)


def test_enhancement_in_a_real_breast(command, dicom_data, tmp_path):
    image, mask = dicom_data / "breast_dce/image", dicom_data / "breast_dce/mask"
    rows = f"patient_id,modality,image,mask,image_volume\nB,PRE,{image},{mask},1\nB,POST,{image},,2\n"
    (tmp_path / "scans.csv").write_text(rows)
    assert command("tissue", "maps", tmp_path / "scans.csv", "-o", tmp_path).status == 0
    volumes = find_habitats(tmp_path / "cohort.csv").volumes
    assert volumes["voxels"].sum() == 82_527
    assert volumes["EF_median"][0] < 10 and volumes["EF_median"][2] > 30
