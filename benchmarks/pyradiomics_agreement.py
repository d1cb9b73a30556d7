"""Compares Radloom with a live PyRadiomics 3.0.1 on the sarcoma scans: the same columns, and values to 1e-6.

    RADLOOM_REFERENCE_DATA=... python benchmarks/pyradiomics_agreement.py [PATIENT]...

The same file runs on both sides; only the import differs.
"""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import SimpleITK as sitk

DATA = Path(os.environ["RADLOOM_REFERENCE_DATA"])
TOLERANCE = 1e-6
# Columns in which PyRadiomics' own rounding shows, and how far it goes. docs/pyradiomics.md has the causes.
ROUNDED = {r"lbp-3D-k_": 1e-4, r"lbp-3D-m2_firstorder_RobustMean": 1e-2}
POINTWISE = ["Square", "SquareRoot", "Logarithm", "Exponential"]
EVERY_TYPE = {name: {} for name in ["Original", "Wavelet", *POINTWISE, "Gradient", "LBP2D", "LBP3D"]}
EVERY_TYPE["LoG"] = {"sigma": [2, 3.5]}

# Parameters, and the number of feature columns that they must give.
FILES = {
    "Params": 100,
    "exampleCT": 1218,
    "exampleMR_3mm": 1132,
    "exampleMR_5mm": 960,
    "exampleMR_NoResampling": 702,
    "MR_2D_extraction": 828,
    "example_allShape": 17,
    "exampleVoxel": 1,
}
RUNS = {name: (str(DATA / f"pyradiomics/params/{name}.yaml"), count) for name, count in FILES.items()} | {
    "every image type": ({"imageType": EVERY_TYPE}, 14 + 20 * 93),
    "bin count, levels, distances": (
        {
            "imageType": {"Original": {}, "Wavelet": {"wavelet": "db2", "level": 2, "binCount": 16}},
            "setting": {"binCount": 32, "distances": [1, 2], "gldm_a": 1},
        },
        14 + 16 * 93,
    ),
    "texture maps": (
        {
            "featureClass": {name: [] for name in ("glcm", "glrlm", "glszm", "gldm", "ngtdm")},
            "setting": {"binCount": 8, "resampledPixelSpacing": [7, 7, 7]},
            "voxelSetting": {"maskedKernel": False},
        },
        75,
    ),
    "weighted, re-segmented": (
        {
            "setting": {
                "binCount": 20,
                "weightingNorm": "euclidean",
                "resampledPixelSpacing": [2, 2, 2.5],
                "interpolator": "sitkLinear",
                "resegmentRange": [0.3],
                "resegmentMode": "relative",
            }
        },
        107,
    ),
}


def keep_largest_slice(mask):
    """shape2D needs a mask of one slice."""
    array = sitk.GetArrayFromImage(mask)
    array[np.arange(len(array)) != array.sum(axis=(1, 2)).argmax()] = 0
    single = sitk.GetImageFromArray(array)
    single.CopyInformation(mask)
    return single


def measure(featureextractor, run, scan):
    image, mask = (str(DATA / f"sts/{scan}_{part}.nii.gz") for part in ("image", "mask"))
    if run in ("MR_2D_extraction", "exampleVoxel"):
        mask = keep_largest_slice(sitk.ReadImage(mask))
    extractor = featureextractor.RadiomicsFeatureExtractor(RUNS[run][0])
    features = extractor.execute(image, mask, voxelBased=run in ("exampleVoxel", "texture maps"))
    return {
        name: np.asarray(sitk.GetArrayFromImage(value) if isinstance(value, sitk.Image) else value)
        for name, value in features.items()
        if not name.startswith(("diagnostics_Versions", "diagnostics_Configuration"))
    }


def run_peer(scan, directory):
    from radiomics import featureextractor

    logging.disable(logging.CRITICAL)
    for number, run in enumerate(RUNS):
        np.savez(Path(directory) / f"{number}.npz", **measure(featureextractor, run, scan))


def iter_differences(actual, expected):
    """Each column that differs, with both values. A value that is rounding noise about zero has no digits."""
    for name, value in expected.items():
        if value.dtype.kind == "U":
            is_equal = value == actual[name]
        else:
            is_equal = np.allclose(actual[name], value, rtol=TOLERANCE, atol=1e-12, equal_nan=True)
        if not is_equal:
            yield (
                name,
                actual[name].tolist() if value.ndim < 2 else "map",
                value.tolist() if value.ndim < 2 else "map",
            )


def main(patients):
    from peers import get_interpreter

    from radloom.pyradiomics import featureextractor

    compared = different = unexplained = 0
    for scan in (f"{patient}/{channel}" for patient in patients for channel in ("PET", "MR_T1", "CT")):
        with tempfile.TemporaryDirectory() as directory:
            subprocess.run([get_interpreter("pyradiomics"), __file__, "--peer", scan, directory], check=True)
            for number, (run, (_, count)) in enumerate(RUNS.items()):
                actual = measure(featureextractor, run, scan)
                expected = dict(np.load(Path(directory) / f"{number}.npz"))
                assert list(actual) == list(expected), (
                    f"{run}: the columns differ: {set(actual) ^ set(expected)}"
                )
                assert sum(not name.startswith("diagnostics") for name in expected) == count, run
                differences = list(iter_differences(actual, expected))
                compared = compared + count
                different = different + len(differences)
                print(f"{scan}, {run}: {count} columns, {len(differences)} differ", flush=True)
                for name, *pair in differences:
                    bounds = [bound for pattern, bound in ROUNDED.items() if re.search(pattern, name)]
                    unexplained += not (bounds and np.isclose(*pair, rtol=max(bounds), atol=0))
                    print("   ", json.dumps([name, *pair]))
    print(f"{compared} values compared: {different} differ by over {TOLERANCE}, {unexplained} unexplained.")
    return unexplained


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--peer"]:
        run_peer(*sys.argv[2:])
    else:
        sys.exit(bool(main(sys.argv[1:] or ["STS_003", "STS_006", "STS_008"])))
