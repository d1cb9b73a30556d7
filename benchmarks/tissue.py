"""Tissue maps on the synthetic phantom: their accuracy on unseen patients, and their speed beside SciPy.

    python benchmarks/tissue.py [UNSEEN_PATIENTS FIRST_SEED]

Ten patients give one square of 2 cm² for each class. Times are CPU seconds on one thread, once compiled.
"""

import resource
import sys
import time

import numpy as np
from scipy.stats import gaussian_kde
from threadpoolctl import threadpool_limits

from radloom.core.volumes import Image, Mask
from radloom.datasets.sarcoma_phantom import B_VALUES, UNKNOWN, simulate_patient
from radloom.imaging.parameter_maps import (
    compute_adc_map,
    compute_enhancing_fraction_map,
    compute_fat_fraction_map,
)
from radloom.tissue.base import CHANNELS, TISSUES
from radloom.tissue.model import TrainingRegion, scale_to_unit_cube, train_model
from radloom.tissue.regions import get_square_indices
from radloom.tissue.thresholds import ThresholdTree
from radloom.tissue.voxels import sample_mask_voxels, sample_voxels


def compute_maps(visit):
    scans = visit.scans
    return {
        "EF": compute_enhancing_fraction_map(scans["PRE"], scans["POST"]),
        "FF": compute_fat_fraction_map(scans["FAT"], scans["WATER"]),
        "ADC": compute_adc_map(visit.diffusion, B_VALUES),
    }


def train_on_phantom(patient_count=10):
    regions = []
    for seed in range(patient_count):
        visit = simulate_patient(seed)[0]
        maps = compute_maps(visit)
        for label, tissue in enumerate(TISSUES, 1):
            voxels = sample_voxels(maps, get_square_indices(visit.find_deepest_point(label), maps["EF"]))
            regions.append(TrainingRegion(str(seed), tissue, voxels.clip_values()))
    return train_model(regions, CHANNELS, TISSUES)


def print_accuracy(model, patient_count=20, first_seed=500):
    methods = {
        "KDE": (model, 0),
        "KDE, smoothing 1": (model, 1),
        "KDE, equal priors": (model.model_copy(update={"novelty_prior": 1}), 0),
        "Thresholds": (ThresholdTree(), 0),
    }
    dice, errors, marked, novel = ({name: [] for name in methods} for _ in range(4))
    for number in range(patient_count):
        visits = simulate_patient(first_seed + number, unknown=number % 2 == 1)
        maps = [compute_maps(visit) for visit in visits]
        for name, (labeller, smoothing) in methods.items():
            volume_errors = []
            for visit, images in zip(visits, maps, strict=True):
                predicted = labeller.label(images, visit.mask, smoothing).array
                truth = visit.labels.array
                sizes = [
                    np.bincount(labels.ravel(), minlength=6)[1:5]
                    for labels in (predicted, truth, predicted * (predicted == truth))
                ]
                dice[name].append(2 * sizes[2] / (sizes[0] + sizes[1]))
                volume_errors.append(sizes[0] * visit.mask.grid.voxel_volume / 1000 - visit.volumes_ml[:4])
                if number % 2:
                    marked[name].append((predicted[truth == UNKNOWN] == UNKNOWN).mean())
                else:
                    novel[name].append((predicted[truth > 0] == UNKNOWN).mean())
            errors[name].append(np.abs(volume_errors[1] - volume_errors[0]) / visits[0].volumes_ml.sum())
    print(f"{patient_count} unseen patients, two visits each; classes in the order {', '.join(TISSUES)}")
    for name in methods:
        print(
            f"{name}: median Dice {np.median(dice[name], 0).round(3)}, least {np.min(dice[name], 0).round(3)}"
        )
        good = (np.reshape(dice[name], (patient_count, -1)) > 0.9).all(axis=1)
        print(f"  every Dice above 0.9 in {good.sum()} patients")
        print(f"  every volume change within 5% in {(np.max(errors[name], axis=1) < 0.05).sum()} patients")
        print(f"  largest error of a volume change: {np.max(errors[name]):.1%} of the tumour")
        print(f"  unknown tissue marked: median {np.median(marked[name]):.1%}, least {min(marked[name]):.1%}")
        print(f"  novelty in tumours without it: median {np.median(novel[name]):.1%}")


def print_speed(model):
    visits = [simulate_patient(seed, unknown=True)[0] for seed in range(600, 604)]
    pool = np.concatenate(
        [sample_mask_voxels(compute_maps(visit), visit.mask, CHANNELS).clip_values() for visit in visits]
    )
    values = np.random.default_rng(0).choice(pool, 100**3)
    geometry = {"spacing": (1, 1, 1), "axes": "zyx"}
    images = {
        name: Image.from_array(column.reshape(100, 100, 100).copy(), **geometry)
        for name, column in zip(CHANNELS, values.T, strict=True)
    }
    mask = Mask.from_array(np.ones((100, 100, 100), bool), **geometry)
    model.label(images, mask)
    labelling_seconds, labels = time_call(lambda: model.probabilities(values).argmax(axis=1), 3)
    total_seconds, _ = time_call(lambda: model.label(images, mask), 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    scaled = scale_to_unit_cube(values, model.ranges)
    kde = model.estimator
    estimates = [gaussian_kde(kde.vectors_[kde.labels_ == label].T, "silverman") for label in range(4)]
    scipy_seconds, scipy_densities = time_call(
        lambda: (
            np.array(
                [*(estimate(scaled.T) for estimate in estimates), np.full(len(scaled), model.novelty_prior)]
            ).T
        ),
        1,
    )
    print(f"A million voxels, {len(kde.vectors_)} training voxels: SciPy {scipy_seconds:.1f} s")
    for name, seconds in (("values to labels", labelling_seconds), ("images to label map", total_seconds)):
        print(f"  {name}: {seconds:.2f} s, {scipy_seconds / seconds:.0f} times faster")
    print(
        f"  same labels {(labels == scipy_densities.argmax(axis=1)).mean():.3%}; "
        f"the process peaked at {peak:.0f} MB"
    )
    for name, count in (("summed", 10_000), ("interpolated", len(scaled))):
        actual = kde.compute_densities(scaled[:count])[:, :4]
        expected = scipy_densities[:count, :4]
        relative_errors = np.abs(actual[expected > 0.1] / expected[expected > 0.1] - 1)
        print(
            f"  {name} densities over 0.1 differ by: median {np.median(relative_errors):.1e}, "
            f"most {relative_errors.max():.1e}"
        )


def time_call(function, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return np.median(seconds), result


if __name__ == "__main__":
    with threadpool_limits(1):
        kde_model = train_on_phantom()
        print_accuracy(kde_model, *map(int, sys.argv[1:]))
        if not sys.argv[1:]:
            print_speed(kde_model)
