"""A file that was cut short or changed is read, or refused with our own error that names it."""

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
from dicoms import build_dataset, build_square, save_contours, save_frames, save_series
from hypothesis import given
from hypothesis import strategies as st
from scans import build_ramp, seeds

import radloom
from radloom import RadloomError
from radloom.io.tables.files import read_table, write_table
from radloom.io.yaml_files import read_yaml

IMAGES = ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.png", "ct/98", "pet/98", "frames/a", "rle/99"]
IMAGES += ["jpeg/a.dcm", "jpeg2000/a.dcm", "a.jpg", "a.bmp", "a.tif"]
MASKS = ["rs.dcm", "seg.dcm"]
TABLES = ["a.csv", "a.csv.gz", "a.xlsx", "a.parquet"]


def make_samples(directory):
    image, mask = build_ramp()
    for name in IMAGES[:4]:
        radloom.write_image(image, directory / name)
    for name in ("a.png", "a.jpg", "a.bmp", "a.tif"):
        sitk.WriteImage(
            sitk.GetImageFromArray(image.array.reshape(36, 48).astype(np.uint8)), directory / name
        )
    for codec in ("jpeg", "jpeg2000"):
        (directory / codec).mkdir()
        plane = sitk.GetImageFromArray(np.tile(image.array[1], (3, 3)).astype(np.int16))
        sitk.WriteImage(plane, directory / codec / "a.dcm", True, compressor=codec.upper())
    save_series(directory / "ct", image.array[:4], RescaleSlope=1, RescaleIntercept=-5)
    tracer = build_dataset(
        RadionuclideTotalDose=3e8, RadionuclideHalfLife=6586, RadiopharmaceuticalStartTime="1000"
    )
    pet = {"Modality": "PT", "Units": "BQML", "DecayCorrection": "START", "SeriesTime": "1100"}
    pet["AcquisitionTime"] = "1100"
    save_series(
        directory / "pet",
        None,
        [0, 1],
        PatientWeight=70,
        RadiopharmaceuticalInformationSequence=[tracer],
        **pet,
    )
    save_frames(directory / "frames/a", np.ones((3, 4, 4), np.int16), [(0, 0, z) for z in range(3)])
    dataset = pydicom.dcmread(save_series(directory / "rle", image.array[:1]) / "99")
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(directory / "rle/99")
    save_contours(directory / "rs.dcm", {"GTV": [build_square(1.5, 5.5, z) for z in range(3)]})
    radloom.write_mask(mask.cropped(np.s_[0:4, 0:12, 0:12]), directory / "seg.dcm", like=directory / "ct")
    for name in TABLES:
        write_table(pd.DataFrame({"id": ["007", "b", "c"], "size": [1.5, 2, 3]}), directory / name)
    (directory / "a.yaml").write_text(
        "data: cohort.csv\ntarget: relapse\nsettings: {PET: {filters: [{kind: log}]}}\n"
    )
    return directory


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return make_samples(tmp_path_factory.mktemp("samples"))


def read(directory, name):
    if name in MASKS:
        return radloom.read_mask(directory / name, like=directory / "ct").array
    if name in IMAGES:
        return radloom.read_image(directory / name).array
    return (read_table if name in TABLES else read_yaml)(directory / name)


def read_changed(directory, name, change):
    """What is read, or `None` after a proper refusal."""
    path = directory / name
    whole = path.read_bytes()
    path.write_bytes(change(whole))
    try:
        return read(directory, name)
    except RadloomError as error:
        assert str(directory) in str(error)
        return None
    finally:
        path.write_bytes(whole)


def mutate(content, seed):
    rng, changed = np.random.default_rng(seed), np.frombuffer(content, np.uint8).copy()
    indices = rng.integers(0, min(len(content), rng.choice([400, 1 << 20])), rng.integers(1, 5))
    changed[indices] = rng.choice([0, 255, *b"-.9e", rng.integers(256)], len(indices))
    return changed.tobytes()


@pytest.mark.parametrize("name", [*IMAGES, *MASKS, *TABLES, "a.yaml"])
@given(seeds)
def test_a_changed_file_gives_only_our_errors(samples, name, seed):
    read_changed(samples, name, lambda content: mutate(content, seed))


@pytest.mark.parametrize("name", [*IMAGES, *MASKS, *TABLES[1:]])
@given(st.integers(0, 999))
def test_a_truncated_file_never_gives_partial_data(samples, name, thousandths):
    whole = read(samples, name)
    actual = read_changed(samples, name, lambda content: content[: len(content) * thousandths // 1000])
    assert actual is None or np.array_equal(actual, whole)
