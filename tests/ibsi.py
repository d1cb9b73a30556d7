"""Compares Radloom with the IBSI's reference values."""

import csv
import warnings
from math import floor, log10

import numpy as np

import radloom

PRESETS = {"digital_phantom": "ibsi-digital"} | {f"config_{c}": f"ibsi-{c.lower()}" for c in "ABCDE"}


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def is_within_tolerance(value, reference, tolerance):
    """References are printed to three digits, or more; with no tolerance, those digits must match."""
    expected = float(reference)
    if float(tolerance) > 0:
        return abs(value - expected) <= float(tolerance) * (1 + 1e-9)
    if expected == 0:
        return abs(value) < 1e-12
    digits = len(reference.lower().partition("e")[0].replace("-", "").replace(".", "").strip("0"))
    last_digit_value = 10 ** (floor(log10(abs(expected))) - max(digits, 3) + 1)
    return abs(value - expected) <= last_digit_value / 2 * (1 + 1e-9)


def compare_features(data, dataset):
    """The reference rows of one IBSI 1 data set, each with `ours` and `agrees` added."""
    directory = data / "ibsi1" / ("digital_phantom" if dataset == "digital_phantom" else "ct_phantom")
    with warnings.catch_warnings(action="ignore", category=radloom.RadloomWarning):
        values = radloom.extract(directory / "image.nii.gz", directory / "mask.nii.gz", PRESETS[dataset])
    return [
        row
        | {
            "ours": values[row["tag"]],
            "agrees": is_within_tolerance(values[row["tag"]], row["value"], row["tolerance"]),
        }
        for row in read_rows(data / "ibsi1" / "reference_values.csv")
        if row["dataset"] == dataset and row["kind"] == "feature" and row["value"]
    ]


def build_filter_settings(row):
    """A row of IBSI 2's test tables as one of our filters."""
    common = {"in_plane": row["dimensionality"] == "2D", "boundary": row["padding"]}
    pooling = {"max": "max", "average": "mean", "": None}[row["pooling"]]
    match row["filter"].split("_"):
        case ["mean"]:
            return common | {"kind": "mean", "size": row["support_voxels"]}
        case ["log"]:
            return common | {"kind": "log", "sigma": row["sigma_mm"], "cutoff": row["cutoff_sigmas"]}
        case ["laws"]:
            energy = row["energy_distance_voxels"] or None
            return common | {"kind": "laws", "kernel": row["kernel"], "pooling": pooling, "energy": energy}
        case ["gabor"]:
            return common | {
                "kind": "gabor",
                "in_plane": not row["orthogonal_planes"],
                "sigma": row["sigma_mm"],
                "wavelength": row["lambda_mm"],
                "gamma": row["gamma"],
                "theta": row.get("theta_deg") or 0,
                "theta_step": row["theta_step_deg"] or None,
            }
        case ["separable", "wavelet"]:
            bands = {"wavelet": row["wavelet"], "level": row["level"], "bands": [row["kernel"]]}
            return common | bands | {"kind": "wavelet", "pooling": pooling}
        case ["simoncelli"]:
            return common | {"kind": "simoncelli", "level": row["level"]}
        case ["riesz", inner]:
            of = build_filter_settings(row | {"filter": inner})
            return common | {"kind": "riesz", "order": row["riesz_order"].split(), "of": of}
    raise ValueError(row["filter"])


def compute_response_map_error(data, row):
    """The largest difference from a phase 1 reference map, as a fraction of that map's range."""
    directory = data / "ibsi2"
    image = radloom.read_image(directory / "phantoms" / f"{row['phantom']}.nii.gz")
    full_mask = radloom.Mask(np.ones(image.grid.shape, bool), image.grid)
    settings = {"filters": [build_filter_settings(row) | {"name": "response"}]}
    response = radloom.prepared_images(image, full_mask, settings)
    (actual,) = (volume.array for name, volume in response.items() if name.startswith("response"))
    reference = radloom.read_image(directory / row["response_map"]).array
    return np.abs(actual - reference).max() / np.ptp(reference)


def compare_filtered_features(data, test, simoncelli_border="periodic"):
    """The reference rows of one phase 2 test, each with `ours` and `agrees` added.

    The table gives Simoncelli's filter a mirrored border, but its references fit only the periodic one.
    """
    settings = {"resegment": {"range": [-1000, 400]}, "families": ["stat"]}
    if test["configuration"] == "B":
        settings["resample"] = {"spacing": 1, "interpolation": "cubic", "round": True}
    if test["filter"] == "simoncelli":
        test = test | {"padding": simoncelli_border}
    if test["filter"] != "none":
        settings |= {"filters": [build_filter_settings(test)], "unfiltered": False}
    directory = data / "ibsi1" / "ct_phantom"
    features = radloom.extract(directory / "image.nii.gz", directory / "mask.nii.gz", settings)
    values = {name.rpartition("__")[2]: value for name, value in features.items()}
    return [
        row
        | {
            "ours": values[row["tag"]],
            "agrees": is_within_tolerance(values[row["tag"]], row["value"], row["tolerance"]),
        }
        for row in read_rows(data / "ibsi2" / "phase2_reference_values.csv")
        if row["test_id"] == test["test_id"] and row["value"]
    ]
