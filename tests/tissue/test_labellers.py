import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from radloom import Image, Mask, RadloomError
from radloom.models.base import TrainingTargets
from radloom.runtime.context import RunContext
from radloom.tissue.comparison import compare_classifiers, compute_corrected_t_tests, draw_splits
from radloom.tissue.composition import compute_composition
from radloom.tissue.density import KernelDensity
from radloom.tissue.habitats import HabitatPlan, fit_habitats, sample_habitat_voxels
from radloom.tissue.model import METHODS, TrainingRegion, train_model
from radloom.tissue.regions import get_square_indices
from radloom.tissue.serialization import parse_labeller
from radloom.tissue.smoothing import smooth_labels
from radloom.tissue.thresholds import ThresholdTree

CENTRES = {"a": (0, 0), "b": (8, 0), "c": (0, 8)}


def build_regions(patient_count=4, spread=0.0):
    random = np.random.default_rng(0)
    return [
        TrainingRegion(f"P{patient}", name, random.normal(centre + shift, 1, (30, 2)))
        for patient, shift in enumerate(random.normal(0, spread, (patient_count, 2)))
        for name, centre in CENTRES.items()
    ]


def build_row_images(**channels):
    geometry = {"spacing": (2, 2, 5), "axes": "zyx"}
    images = {name: Image.from_array(np.array([[row]], float), **geometry) for name, row in channels.items()}
    return images, Mask.from_array(np.ones(next(iter(images.values())).grid.shape), **geometry)


@pytest.mark.parametrize(
    ("size", "voxel_count"), [(1, 20), (3, 2000), (5, 2000), (1, 2000), (2, 9000), (3, 300_000)]
)
def test_the_density_is_scipys(size, voxel_count):
    random = np.random.default_rng(size)
    mixing = 0.04 * (np.eye(size) + random.uniform(-0.4, 0.4, (size, size)))
    rows = 0.5 + random.normal(size=(150, size)) @ mixing
    values = 0.5 + 1.5 * random.normal(size=(voxel_count, size)) @ mixing
    kde = KernelDensity()
    kde.fit_unchecked(np.r_[rows, rows[:1]], TrainingTargets.from_classes([0] * 150 + [1]))
    expected = stats.gaussian_kde(rows.T, "silverman")(values[:2000].T)
    np.testing.assert_allclose(kde.compute_densities(values[:20])[:, 0], expected[:20], rtol=1e-4, atol=1e-7)
    actual = kde.compute_densities(values)[:2000, 0]
    assert np.median(np.abs(actual / expected - 1)[expected > 0.1]) < 0.005
    assert ((actual > 1) == (expected > 1)).mean() >= 0.995


@pytest.mark.parametrize("classifier", METHODS)
def test_each_classifier_labels_the_same_after_saving(classifier):
    model = train_model(build_regions(), ["x", "y"], list(CENTRES), classifier)
    restored = parse_labeller(json.loads(json.dumps(model.to_document())), "the copy")
    images, mask = build_row_images(x=[0, 8, 0, 90, np.nan], y=[0, 0, 8, 90, 0])
    assert restored.label(images, mask).array.ravel().tolist() == [1, 2, 3, 4, 0]
    values = np.random.default_rng(1).uniform(-5, 12, (200, 2))
    np.testing.assert_array_equal(restored.probabilities(values), model.probabilities(values))
    np.testing.assert_allclose(model.probabilities(values).sum(axis=1), 1)


def test_a_constant_channel_and_a_single_class_can_be_learned():
    values = np.c_[np.linspace(0, 1, 40), np.full(40, 5)]
    model = train_model([TrainingRegion("P", "a", values)], ["x", "y"], ["a"])
    assert model.label(*build_row_images(x=[0.5, 0.5], y=[5, 5.5])).array.ravel().tolist() == [1, 2]


def test_a_damaged_model_is_refused():
    document = train_model(build_regions(), ["x", "y"], list(CENTRES), "forest").to_document()
    left = document["state"]["left_"]
    corrupt_state = document["state"] | {"left_": left | {"values": [10**6] * len(left["values"])}}
    for change, message in (
        ({"state": corrupt_state}, "later nodes"),
        ({"state": {}}, "needs the arrays"),
        ({"channels": ["x"]}, "each channel"),
        ({"classifier": "pickle"}, "no classifier"),
        ({"format": 2}, "Upgrade"),
        ({"kind": []}, "no tissue model"),
    ):
        with pytest.raises(RadloomError, match=message):
            parse_labeller(document | change, "the copy")


def test_the_tree_and_its_table_by_hand():
    nan = np.nan
    images, mask = build_row_images(
        EF=[40, 20, 19, 40, nan, 0, 40], FF=[5, 5, 5, 5, 90, 50, 5], ADC=[1, 1.2, 1, 3.4, nan, 0.3, nan]
    )
    tissue_map = ThresholdTree().classify(images, mask)
    assert tissue_map.labels.tolist() == [1, 1, 2, 3, 4, 4, 0]
    table = compute_composition(tissue_map)
    np.testing.assert_allclose(table["volume_ml"], [0.04, 0.02, 0.02, 0.04, 0.02])
    np.testing.assert_allclose(table["ADC_mean"], [1.1, 1, 3.4, nan, nan])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("thickness", [1, 5])
def test_smoothing_ends_where_no_voxel_can_lower_the_energy(seed, thickness):
    random = np.random.default_rng(seed)
    indices = np.array(np.nonzero(random.random((3, 5, 5)) < 0.8))
    class_probabilities = random.dirichlet([2, 2, 2], indices.shape[1])
    offsets = np.abs(indices[:, :, None] - indices[:, None])
    touching = (offsets.sum(axis=0) == 1) & ((offsets[0] == 0) | (thickness == 1))

    def compute_energy(labels):
        disagreement_count = (touching & (labels != labels[:, None])).sum() / 2
        return 0.7 * disagreement_count - np.log(class_probabilities[range(len(labels)), labels]).sum()

    spacing = np.array([thickness, 1, 1])
    labels = smooth_labels(class_probabilities, indices, spacing, 0.7)
    assert (
        smooth_labels(class_probabilities, indices, spacing, 0) == class_probabilities.argmax(axis=1)
    ).all()
    assert compute_energy(labels) < compute_energy(class_probabilities.argmax(axis=1))
    for voxel, other in product(range(len(labels)), range(3)):
        assert (
            compute_energy(np.where(np.arange(len(labels)) == voxel, other, labels))
            >= compute_energy(labels) - 1e-9
        )


def test_habitats_find_planted_clusters_whatever_the_gain_of_a_scan():
    random = np.random.default_rng(0)
    truth = np.arange(300) % 3
    plan = HabitatPlan(channels=("PET", "T1"), relative=("T1",), voxels=90)
    tumours = [
        build_row_images(
            PET=random.normal(2 + 4 * truth, 0.3), T1=gain * random.normal(5 + 3 * (truth == 1), 0.2)
        )
        for gain in (1, 30, 900)
    ]
    samples = [sample_habitat_voxels(plan, *tumour) for tumour in tumours]
    assert samples[0].shape == (90, 2)
    np.testing.assert_array_equal(samples[0], sample_habitat_voxels(plan, *tumours[0]))
    habitats = parse_labeller(fit_habitats(plan, samples[:2]).to_document(), "the copy")
    np.testing.assert_array_equal(habitats.label(*tumours[2]).array.ravel(), truth + 1)


def test_a_square_lies_in_the_acquired_slice():
    sagittal = Image.from_array(np.zeros((40, 40, 9)), spacing=(4, 1, 1), axes="zyx")
    z, y, x = get_square_indices((16, 20.5, 10.5), sagittal)
    assert (len(x), set(x), y.mean(), z.mean()) == (14 * 14, {4}, 20.5, 10.5)
    with pytest.raises(RadloomError, match="LPS"):
        get_square_indices((-16, -20, 10), sagittal)


@pytest.mark.parametrize("by_patient", [True, False])
def test_training_and_test_regions_are_disjoint(by_patient):
    training_regions = build_regions(5)[2:]
    shared = []
    for split in draw_splits(training_regions, list(CENTRES), 50, by_patient, 0):
        assert [training_regions[index].tissue for index in split.test] == list(CENTRES)
        assert {training_regions[index].tissue for index in split.train} == set(CENTRES)
        assert not set(split.train) & set(split.test)
        shared += {training_regions[index].patient_id for index in split.train} & {
            training_regions[index].patient_id for index in split.test
        }
    assert bool(shared) != by_patient


def test_splitting_by_patient_prevents_leakage():
    random = np.random.default_rng(0)
    duplicated_regions = [
        TrainingRegion(f"P{patient}", "ab"[patient % 2], random.normal(10 * patient, 0.3, (20, 1)))
        for patient in range(8)
        for _ in range(2)
    ]
    grouped, split = (
        compare_classifiers(
            duplicated_regions,
            ["x"],
            ["a", "b"],
            ["knn"],
            repeats=10,
            by_patient=is_grouped,
            context=RunContext(jobs=1),
        )
        for is_grouped in (True, False)
    )
    assert grouped.summary["median"][0] < 0.4 < 0.8 < split.summary["median"][0]


def test_the_corrected_test_widens_the_paired_one():
    scores = pd.DataFrame(np.random.default_rng(0).normal([0.8, 0.75], 0.1, (40, 2)), columns=["a", "b"])
    uncorrected = stats.ttest_rel(scores["a"], scores["b"])
    assert compute_corrected_t_tests(scores, 0, 39)["p"][0] == pytest.approx(uncorrected.pvalue)
    widened = 2 * stats.t.sf(abs(uncorrected.statistic) / np.sqrt(1 + 40 * 0.25), 9)
    assert compute_corrected_t_tests(scores, 0.25, 9)["p"][0] == pytest.approx(widened)
