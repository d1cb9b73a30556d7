import json
from ast import literal_eval

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scans import assert_same, build_image_and_mask, build_ramp, generate_random_scan

import radloom
from radloom import RadloomError
from radloom.io.images.files import to_itk
from radloom.pyradiomics import featureextractor

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
Extractor = featureextractor.RadiomicsFeatureExtractor

# This one baseline dates from PyRadiomics 2.0.1, whose mesh differs. These are the values of 3.0.1.
AREA, VOLUME = 6438.821603779402, 16147.51180013021
BRAIN1_MESH = {
    "original_shape_SurfaceArea": AREA,
    "original_shape_MeshVolume": VOLUME,
    "original_shape_SurfaceVolumeRatio": AREA / VOLUME,
    "original_shape_Sphericity": (36 * np.pi * VOLUME**2) ** (1 / 3) / AREA,
}


def as_itk(image, mask):
    return to_itk(image), to_itk(mask)


def get_case_files(data, case):
    return [data / "pyradiomics" / "images" / f"{case}_{part}.nrrd" for part in ("image", "label")]


@pytest.mark.parametrize("family", ["firstorder", "shape", "glcm", "glrlm", "glszm", "gldm", "ngtdm"])
def test_baselines(reference_data, family):
    table = pd.read_csv(reference_data / "pyradiomics" / "baseline" / f"baseline_{family}.csv", index_col=0)
    rows = [row for row in table.index if row.startswith("original_")]
    tests = [test for test in table if not test.startswith("lung")]
    assert len(tests) >= 6
    for test in tests:
        settings = literal_eval(table[test]["diagnostics_Configuration_Settings"])
        extractor = Extractor(
            {"setting": settings, "featureClass": {family: [row.split("_")[2] for row in rows]}}
        )
        actual = extractor.execute(
            *get_case_files(reference_data, table[test]["diagnostics_Configuration_TestCase"])
        )
        expected = table[test][rows].astype(float).to_dict()
        assert_same(
            actual, expected | (BRAIN1_MESH if (family, test) == ("shape", "brain1") else {}), rtol=1e-6
        )


def test_a_parameter_file_as_settings_gives_the_same_columns(reference_data):
    files = get_case_files(reference_data, "brain2")
    parameters = reference_data / "pyradiomics/params/exampleMR_5mm.yaml"
    actual = radloom.extract(*files, parameters)
    extractor_values = Extractor(parameters).execute(*files)
    assert list(actual) == [name for name in extractor_values if not name.startswith("diagnostics")]
    assert len(actual) == 960
    assert_same(extractor_values, actual)


def test_its_documented_departures_from_ibsi():
    values = np.array([54, 74, 76, 166] * 2, float).reshape(2, 2, 2)
    actual = Extractor().execute(*as_itk(*build_image_and_mask(values, values > 0)))
    native = radloom.extract(*build_image_and_mask(values, values > 0))
    assert actual["original_firstorder_Uniformity"] == pytest.approx(0.375)
    assert actual["original_firstorder_Kurtosis"] == pytest.approx(native["stat_kurt"] + 3)


def test_its_mesh_of_voxels_that_share_only_an_edge():
    inside = np.eye(2)[None]
    actual = Extractor().execute(*as_itk(*build_image_and_mask(inside, inside)))
    # As PyRadiomics 3.0.1 prints them.
    assert actual["original_shape_SurfaceArea"] == pytest.approx(3.4641016151377553)
    assert actual["original_shape_MeshVolume"] == pytest.approx(0.3333333333333333)


def test_enabling_and_disabling():
    extractor = Extractor(binCount=8, additionalInfo=False)
    pair = as_itk(*build_ramp())
    assert len(extractor.execute(*pair)) == 107
    extractor.enableImageTypeByName("Wavelet")
    assert len(extractor.execute(*pair)) == 851
    extractor.disableAllImageTypes()
    extractor.enableImageTypes(Original={})
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(firstorder=["Mean"])
    assert extractor.execute(*pair) == {"original_firstorder_Mean": 388.5}
    (actual,) = extractor.execute(*pair, voxelBased=True).values()
    assert actual[actual.TransformPhysicalPointToIndex((3.0, 4.0, 3.0))] == pytest.approx(343)


def test_a_flipped_mask_is_placed_by_position():
    image, mask = as_itk(*build_image_and_mask(*generate_random_scan(0)))
    extractor = Extractor(binWidth=5, additionalInfo=False)
    assert_same(
        extractor.execute(image, sitk.Flip(mask, [True, False, True])), extractor.execute(image, mask)
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"setting": {"binwidth": 5}}, "Did you mean 'binWidth'"),
        ({"setting": {"symmetricalGLCM": False}}, "symmetricalGLCM"),
        ({"setting": {"resampledPixelSpacing": [1, 1, 1], "interpolator": "sitkGaussian"}}, "sitkGaussian"),
        ({"imageType": {"Wavelets": {}}}, "Did you mean 'Wavelet'"),
        ({"featureClass": {"glcm": ["Contrats"]}}, "Did you mean 'Contrast'"),
    ],
)
def test_what_is_unknown_or_lacking_is_rejected_by_name(parameters, message):
    with pytest.raises(RadloomError, match=message):
        Extractor(parameters)


def test_the_command_takes_a_batch_file(tmp_path, command):
    for volume, name in zip(build_ramp(), ("image", "mask"), strict=True):
        radloom.write_image(volume, tmp_path / f"{name}.nrrd")
    batch, out = tmp_path / "batch.csv", tmp_path / "out.csv"
    batch.write_text("ID,Image,Mask,Label\n007,image.nrrd,mask.nrrd,1\n8,image.nrrd,mask.nrrd,2\n")
    flags = ["-s", "binWidth:5", "-j", 1, "--format-path", "basename"]
    for _ in range(2):
        done = command("pyradiomics", batch, *flags, "-o", out, "-f", "csv")
    assert (done.status, "case 2" in done.err) == (1, True)
    table = pd.read_csv(out, dtype={"ID": str})
    assert table["ID"].tolist() == ["007", "8"] * 2
    assert table["original_firstorder_Mean"].fillna(0).tolist() == [388.5, 0] * 2
    assert json.loads(command("pyradiomics", batch, *flags, "-f", "json").out)[0]["Image"] == "image.nrrd"
    pair = tmp_path / "image.nrrd", tmp_path / "mask.nrrd"
    assert "Case-1_original_firstorder_Mean: 388.5\n" in command("pyradiomics", *pair).out
    assert command("pyradiomics", batch, "--validate").status == 0
    assert command("pyradiomics", batch, "-o", batch).status == 2
