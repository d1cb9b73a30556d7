from dataclasses import replace

import numpy as np
import oracle
import pytest
import pywt
from hypothesis import given, settings
from scans import assert_same, build_image_and_mask, generate_random_scan, seeds
from scipy import ndimage

import radloom
from radloom.batch.channel_loader import Channel
from radloom.batch.fusion import measure_fused
from radloom.batch.protocol import Fusion

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
TEXTURE = {"families": ["cm", "rlm", "szm", "dzm", "ngt", "ngl"], "discretise": {"bins": 6}}


def make_image_pair(shape=(15, 18, 21)):
    random = np.random.default_rng(0)
    pet, mr = (ndimage.gaussian_filter(random.normal(size=shape), blur) for blur in (2, 0.7))
    return 5 + pet, 900 + 700 * mr, np.ones(shape, bool)


def rescale(values, inside):
    return 255 * (values - values[inside].min()) / np.ptp(values[inside])


def fuse_arrays(pet, mr, inside, **options):
    (first, mask) = build_image_and_mask(pet, inside)
    (second, _) = build_image_and_mask(mr, inside)
    return radloom.fuse(first, second, mask, **options).array


def fuse_by_bands(first, second, join):
    first_bands, second_bands = (pywt.dwtn(array, "sym8", "symmetric") for array in (first, second))
    reconstructed = pywt.idwtn(
        {name: join(name, first_bands[name], second_bands[name]) for name in first_bands}, "sym8", "symmetric"
    )
    return reconstructed[tuple(map(slice, first.shape))]


@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_the_sum_rule_is_the_weighted_wavelet_transform_of_images_scaled_inside_the_mask(weight):
    pet, mr, inside = make_image_pair()
    inside[2:-2, 2:-2, 2:-2] = False
    mr[7, 9, 10] = 1e5
    expected = fuse_by_bands(
        rescale(pet, inside), rescale(mr, inside), lambda _, p, m: (1 - weight) * p + weight * m
    )
    np.testing.assert_allclose(fuse_arrays(pet, mr, inside, weight=weight), expected, atol=1e-5)


@pytest.mark.parametrize(("weight", "invert"), [(0.1, False), (0.9, True)])
def test_the_outlier_rule_band_by_band(weight, invert):
    def join(_, p, m):
        return np.where(abs(m - m.mean()) > 3 * m.std(ddof=1), p, (1 - weight) * p + weight * m)

    pet, mr, inside = make_image_pair()
    expected = fuse_by_bands(rescale(pet, inside), abs(255 * invert - rescale(mr, inside)), join)
    actual = fuse_arrays(pet, mr, inside, weight=weight, rule="outlier", invert=invert)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert abs(actual - fuse_arrays(pet, mr, inside, weight=weight, invert=invert)).max() > 1


def test_under_the_outlier_rule_the_surroundings_of_the_second_image_do_not_count():
    pet, mr, inside = make_image_pair()
    inside[:5, :6] = False
    actual = fuse_arrays(pet, np.where(inside, mr, 1e6), inside, rule="outlier")
    assert (actual == fuse_arrays(pet, mr, inside, rule="outlier")).all()


def test_the_detail_rule_keeps_the_sharper_details_at_any_weight():
    z, _, x = np.indices((32, 32, 32))
    smooth = z + 0.0
    stripes = x % 2 + 0.0
    inside = np.ones(z.shape, bool)
    stripes *= np.exp(-((x - 16) ** 2) / 200)
    compute_ripple = lambda array: abs(np.diff(array, axis=2))[8:24, 8:24, 8:24].mean()  # noqa: E731
    assert compute_ripple(
        fuse_arrays(smooth, stripes, inside, weight=0, rule="detail")
    ) > 0.9 * compute_ripple(255 * stripes)
    np.testing.assert_allclose(
        fuse_arrays(stripes, stripes, inside, rule="detail"), 255 * stripes / stripes.max(), atol=1e-6
    )


def test_the_second_image_is_placed_by_position():
    inside = np.zeros((12, 12, 12), bool)
    inside[2:9, 3:9, 4:10] = True
    first, mask = build_image_and_mask(np.indices(inside.shape)[0] + 0.0, inside, (2, 2, 2))
    x = np.indices((30, 30, 30))[2] - 3.5
    second = radloom.Image.from_array(x, spacing=(1, 1, 1), axes="zyx", origin=(-3.5, -3, -2))
    actual = radloom.fuse(first, second, mask, weight=1)
    x = actual.grid.points_of(np.argwhere(np.ones(actual.grid.shape)))[:, 0]
    np.testing.assert_allclose(actual.array.ravel(), 255 * (x - 8) / 10, atol=1e-9)


def discretise(values, inside):
    low = values[inside].min()
    high = values[inside].max()
    return np.minimum(6 * (values - low) // (high - low) + 1, 6).astype(int) * inside


@given(seeds)
@settings(max_examples=6)
def test_summed_matrices_equal_the_oracle_for_all_six_families(seed):
    scans = [generate_random_scan(seed + step)[:2] for step in range(2)]
    texture_settings = radloom.load_settings(TEXTURE)
    channels = [Channel(*build_image_and_mask(*scan), texture_settings) for scan in scans]
    (actual,) = measure_fused(*channels, Fusion(channels=("A", "B"), level="matrix"))
    voxel_count = sum(inside.sum() for _, inside in scans)
    first, second = (oracle.build_matrices(discretise(*scan), scan[1], 6, voxel_count) for scan in scans)
    expected = {}
    for family in first:
        summed = np.add(first[family], second[family])
        aggregations = {
            "3D_avg": [(matrix, voxel_count) for matrix in summed],
            "3D_comb": [(summed.sum(axis=0), 13 * voxel_count)],
        }
        for aggregation, pairs in (
            aggregations if len(summed) > 1 else {"3D": aggregations["3D_avg"]}
        ).items():
            expected |= {
                f"{family}_{tag}_{aggregation}": x
                for tag, x in oracle.compute_mean_features(family, pairs).items()
            }
    assert len(actual) == 136
    assert_same(expected, actual)


def test_matrices_are_summed_at_the_spacing_of_the_first_channel():
    image, mask = build_image_and_mask(*generate_random_scan(1, (8, 12)))
    coarse = radloom.load_settings(TEXTURE | {"resample": {"spacing": 2}})
    native = radloom.load_settings(TEXTURE)
    second_channel = Channel(replace(image, array=2 * image.array), mask, native)
    (actual,) = measure_fused(
        Channel(image, mask, coarse), second_channel, Fusion(channels=("A", "B"), level="matrix")
    )
    unfused = radloom.extract(image, mask, coarse)
    assert actual["cm_contrast_3D_avg"] == pytest.approx(unfused["cm_contrast_3D_avg"])
    assert actual["szm_glnu_3D"] == pytest.approx(2 * unfused["szm_glnu_3D"])


def test_the_command_writes_the_image_and_never_overwrites_its_inputs(command, tmp_path):
    pet, mr, inside = make_image_pair()
    paths = [tmp_path / f"{name}.nii.gz" for name in ("pet", "mask", "mr")]
    for volume, path in zip(
        [*build_image_and_mask(pet, inside), build_image_and_mask(mr, inside)[0]], paths, strict=True
    ):
        radloom.write_image(volume, path)
    arguments = (paths[0], paths[2], paths[1], "--weight", 0.25)
    output = tmp_path / "fused.nii.gz"
    assert command("fuse", *arguments, "-o", output).status == 0
    expected = 0.75 * rescale(pet, inside) + 0.25 * rescale(mr, inside)
    np.testing.assert_allclose(radloom.read_image(output).upright().array, expected, atol=1e-3)
    assert command("fuse", *arguments, "-o", paths[0]).status == 2
