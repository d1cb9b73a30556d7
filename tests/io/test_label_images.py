"""Masks in pictures, masks with smoothed edges, named labels, and coloured annotations."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dicoms import build_square, save_contours, save_series
from PIL import Image as PillowImage
from scans import build_ramp
from scipy.ndimage import gaussian_filter

import radloom
from radloom import RadloomError
from radloom.io.masks.files import Segmentation
from radloom.io.masks.label_images import read_region_names

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

ROWS, COLUMNS = np.indices((64, 72))
DISC = np.hypot(ROWS - 30, COLUMNS - 28) <= 14
SQUARE = (ROWS // 6 == 9) & (COLUMNS // 6 == 10)
STATISTICS = {"families": ["stat"], "features": ["morph_vol_approx"]}


def save_picture(path, array, **options):
    PillowImage.fromarray(np.asarray(array, np.uint8)).save(path, **options)
    return path


def read_regions(path, **options):
    return {mask.name: mask.array[0] for mask in Segmentation(path, **options)}


@pytest.mark.parametrize("quality", [40, 75, 95])
@pytest.mark.parametrize("colour", [255, (255, 255, 255)])
def test_a_jpeg_mask_is_the_region_that_was_saved(tmp_path, quality, colour):
    path = save_picture(tmp_path / "mask.jpg", np.multiply.outer(DISC, colour), quality=quality)
    np.testing.assert_equal(read_regions(path), {"255": DISC})


@pytest.mark.parametrize("colour", [128, (255, 0, 0)])
def test_a_jpeg_mask_of_low_contrast_keeps_its_outline_within_one_percent(tmp_path, colour):
    path = save_picture(tmp_path / "mask.jpg", np.multiply.outer(DISC, colour), quality=75)
    assert (read_regions(path)["255"] != DISC).sum() < 0.01 * DISC.sum()


def test_blended_colours_are_rejected_and_thin_coloured_lines_stay_apart(tmp_path):
    colours = np.multiply.outer(DISC, (255, 0, 0)) + np.multiply.outer(
        SQUARE | np.roll(SQUARE, -6, 0), (0, 130, 0)
    )
    with pytest.raises(RadloomError, match="several colours"):
        read_regions(save_picture(tmp_path / "mask.jpg", colours, quality=95))
    lines = np.dstack([ROWS == 5, ROWS == 9, ROWS == 20]) * 255
    assert list(read_regions(save_picture(tmp_path / "lines.png", lines))) == [
        "rgb_0000ff",
        "rgb_00ff00",
        "rgb_ff0000",
    ]


def test_a_jpeg_mask_through_scan_and_extract(tmp_path):
    (tmp_path / "scans").mkdir()
    save_picture(tmp_path / "scans/P1.png", np.where(DISC, 60, 180))
    save_picture(tmp_path / "scans/P1_mask.jpg", DISC * 255)
    radloom.scan(tmp_path / "scans", tmp_path / "cohort.csv", jobs=1)
    row = radloom.extract_cohort(tmp_path / "cohort.csv", STATISTICS, jobs=1).table.iloc[0]
    assert (row["image__morph_vol_approx"], row["image__stat_mean"]) == (DISC.sum(), 60)


def test_a_jpeg_mask_saved_again_as_png(tmp_path):
    PillowImage.open(save_picture(tmp_path / "mask.jpg", DISC * 255)).save(tmp_path / "mask.png")
    np.testing.assert_equal(read_regions(tmp_path / "mask.png"), {"255": DISC})


@pytest.mark.parametrize("labels", [DISC * 1, DISC * 255 + SQUARE * 128, DISC * 60 + SQUARE * 255])
def test_labels_that_jpeg_cannot_preserve_are_rejected(tmp_path, labels):
    with pytest.raises(RadloomError, match="--threshold"):
        read_regions(save_picture(tmp_path / "mask.jpg", labels, quality=90))


@pytest.mark.parametrize("sigma", [0.4, 1, 1.5])
@pytest.mark.parametrize("storage", ["grey", "red", "alpha", "palette"])
def test_an_antialiased_mask_ends_at_half_coverage(tmp_path, sigma, storage):
    coverage = np.rint(255 * gaussian_filter(DISC.astype(float), sigma)).astype(np.uint8)
    zeros = np.zeros_like(coverage)
    samples = {"grey": coverage, "alpha": np.dstack([zeros + 255] * 3 + [coverage])}
    picture = PillowImage.fromarray(samples.get(storage, np.dstack([coverage, zeros, zeros])))
    if storage == "palette":
        picture = picture.quantize()
    picture.save(tmp_path / "mask.png")
    np.testing.assert_equal(read_regions(tmp_path / "mask.png"), {"255": coverage >= 128})


def test_exact_grey_labels_stay_apart(tmp_path):
    rim = (np.hypot(ROWS - 30, COLUMNS - 28) <= 15) & ~DISC
    path = save_picture(tmp_path / "mask.png", DISC * 255 + rim * 170 + SQUARE * 85)
    np.testing.assert_equal(read_regions(path), {"85": SQUARE, "170": rim, "255": DISC})


def test_a_scan_given_as_mask_is_rejected(tmp_path):
    noise = np.random.default_rng(0).normal(120, 20, DISC.shape)
    with pytest.raises(RadloomError, match="swapped"):
        read_regions(save_picture(tmp_path / "scan.png", noise))


def test_an_integer_probability_volume_needs_a_threshold():
    _, mask = build_ramp()
    levels = np.rint(255 * gaussian_filter(mask.array.astype(float), 0.7)).astype(np.uint8)
    levels += (levels > 0) & (np.random.default_rng(0).random(levels.shape) < 0.5)
    source = radloom.Image(levels, mask.grid)
    with pytest.raises(RadloomError, match="--threshold"):
        radloom.read_mask(source, "all")
    np.testing.assert_array_equal(radloom.read_mask(source, threshold=128).array, levels >= 128)


def test_many_labels_of_one_slice_each_stay_labels():
    labels = np.zeros((12, 12, 12), np.uint8)
    labels[:, 3:6, 3:6] = 110 + np.arange(12)[:, None, None]
    assert len(Segmentation(radloom.Image(labels, build_ramp()[0].grid)).names) == 12


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize(
    ("indices", "palette", "names"),
    [
        (DISC + 2 * SQUARE, [0, 0, 0, 128, 0, 0, 0, 128, 0], ("1", "2")),
        (DISC + 2 * SQUARE, [68, 1, 84, 128, 0, 0, 0, 128, 0], ("1", "2")),
        (1 - DISC + SQUARE, [128, 0, 0, 0, 0, 0, 0, 128, 0], ("rgb_800000", "rgb_008000")),
    ],
)
def test_palette_masks(tmp_path, suffix, indices, palette, names):
    picture = PillowImage.fromarray(indices.astype(np.uint8))
    picture.putpalette(palette)
    picture.save(tmp_path / f"mask{suffix}")
    np.testing.assert_equal(read_regions(tmp_path / f"mask{suffix}"), {names[0]: DISC, names[1]: SQUARE})


def test_each_colour_of_an_rgb_mask_is_a_region(tmp_path):
    colours = np.dstack([DISC * 255, SQUARE * 255, SQUARE * 0])
    np.testing.assert_equal(
        read_regions(save_picture(tmp_path / "a.png", colours)), {"rgb_ff0000": DISC, "rgb_00ff00": SQUARE}
    )
    with pytest.raises(RadloomError, match="background is unknown"):
        read_regions(save_picture(tmp_path / "b.png", 255 - colours))


@pytest.mark.parametrize("grey", [0, 255])
@pytest.mark.parametrize("colour_count", [1, 3])
def test_a_mask_on_a_transparent_background(tmp_path, grey, colour_count):
    samples = np.dstack([np.full(DISC.shape, grey)] * colour_count + [DISC * 255])
    np.testing.assert_equal(read_regions(save_picture(tmp_path / "mask.png", samples)), {"255": DISC})


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
def test_one_bit_masks(tmp_path, suffix):
    PillowImage.fromarray(DISC).save(tmp_path / f"mask{suffix}")
    np.testing.assert_equal(read_regions(tmp_path / f"mask{suffix}"), {"255": DISC})


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_a_coloured_annotation_matters_only_inside_the_region(tmp_path, suffix):
    grey = ROWS + 2 * COLUMNS
    image = save_picture(tmp_path / f"a{suffix}", np.where(SQUARE[..., None], (255, 255, 0), grey[..., None]))
    features = radloom.extract(image, save_picture(tmp_path / "disc.png", DISC), STATISTICS)
    assert features["stat_mean"] == pytest.approx(np.asarray(PillowImage.open(image))[DISC, 1].mean())
    with pytest.raises(RadloomError, match="in colour at 36 pixels of region 1"):
        radloom.extract(image, save_picture(tmp_path / "both.png", DISC | SQUARE))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_pictures_keep_their_values(tmp_path, suffix):
    values = (ROWS * 900 + COLUMNS).astype(np.uint16)
    sitk.WriteImage(sitk.GetImageFromArray(np.dstack([values] * 3), isVector=True), tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(radloom.read_image(tmp_path / f"a{suffix}").array[0], values)


def test_labels_are_selected_by_the_names_in_a_nifti_extension(tmp_path):
    image, mask = build_ramp()
    labels = 5 * mask.array.astype(np.uint8)
    labels[8:, 8:, 8:] = 1
    labels[0, :2, :2] = 9
    rows = "".join(
        f'<Label Key="{key}" Red="1"><![CDATA[{name}]]></Label>\n'
        for key, name in {1: "spleen", 2: "kidney_right", 5: "liver"}.items()
    )
    table = f"<VolumeInformation><LabelTable>{rows}</LabelTable></VolumeInformation>"
    xml = f'<?xml version="1.0" encoding="UTF-8"?> <CaretExtension>{table}</CaretExtension>\n   '
    nifti = nibabel.Nifti1Image(labels.T, np.diag([-1, -1, 1, 1]))
    nifti.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, xml.encode()))
    path = tmp_path / "organs.nii.gz"
    nibabel.save(nifti, path)
    assert read_region_names(path) == {1: "spleen", 5: "liver", 9: "9"}
    for source, roi in ((path, "liver"), (path, 5), (nifti, "Liver")):
        assert radloom.extract(image, source, STATISTICS, roi=roi)["stat_mean"] == 388.5
    with pytest.raises(RadloomError, match=r"no region 'kidney_right'.*'spleen', 'liver' and '9'"):
        radloom.read_mask(path, "kidney_right")


def test_a_patients_name_in_a_structure_name_selects_but_is_not_shown(tmp_path):
    series = save_series(tmp_path / "ct", np.ones((2, 8, 8)))
    structures = {"GTV Mueller": [build_square(1.5, 5.5)], "Lung": [build_square(0.5, 2.5)]}
    save_contours(tmp_path / "rs.dcm", structures, PatientName="Mueller^Anna")
    segmentation = Segmentation(tmp_path / "rs.dcm", like=series)
    assert sorted(segmentation.names) == ["GTV …", "Lung"]
    assert [segmentation.mask(name).array[0].sum() for name in ("GTV Mueller", "GTV …")] == [16, 16]
