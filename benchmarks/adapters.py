"""How each tool does each workload. Runs in that tool's environment, and answers `peers.Worker`.

An adapter takes a workload and an image and mask in memory. It returns `inputs`, which makes fresh
objects and is not timed, and `run`, which turns them into a mapping of values.
"""

import json
import logging
import multiprocessing
import re
import sys
import time
import warnings
from functools import lru_cache, partial
from itertools import product, starmap
from pathlib import Path

import numpy as np
import SimpleITK as sitk

MAPS = ("W5", "W5n")
COMMON_SETTINGS = {
    "families": ["morph", "stat", "ih", "cm", "rlm", "szm", "ngt", "ngl"],
    "aggregations": ["3D_comb"],
    "exclude": ["morph_moran_i", "morph_geary_c"],
}
GLCM = re.findall(
    r"\w+",
    """Autocorrelation ClusterProminence ClusterShade ClusterTendency Contrast Correlation DifferenceAverage
    DifferenceEntropy DifferenceVariance Id Idm Idmn Idn Imc1 Imc2 InverseVariance JointAverage JointEnergy
    JointEntropy MaximumProbability SumAverage SumEntropy SumSquares""",
)


def compute_first_bin_edge(image, mask):
    """Where bins of width 25 start: at a multiple of 25, as in PyRadiomics."""
    return float(sitk.GetArrayViewFromImage(image)[sitk.GetArrayViewFromImage(mask) == 1].min() // 25 * 25)


def configure_extractor(extractor_class, workload, image, mask):
    """Its own 107 or 851 features, or its GLCM maps: all 24, or those without the maximal correlation."""
    extractor = extractor_class(
        additionalInfo=False, **({"binWidth": 25} if workload == "P107" else {"binCount": 32})
    )
    if workload == "P851":
        extractor.enableImageTypeByName("Wavelet")
    if workload in MAPS:
        extractor.settings.update(kernelRadius=1, maskedKernel=True)
        extractor.disableAllFeatures()
        extractor.enableFeaturesByName(glcm=[*GLCM, "MCC"] if workload == "W5" else [*GLCM])
    return extractor, lambda: (image + 0, mask + 0)


def build_pyradiomics_adapter(workload, image, mask):
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    extractor, inputs = configure_extractor(RadiomicsFeatureExtractor, workload, image, mask)
    return inputs, extractor.execute


def build_flash_adapter(workload, image, mask):
    """The two halves of its `execute`, without the HDF5 file that it would write."""
    from flash_radiomics import RadiomicsFeatureExtractor

    extractor_class = partial(RadiomicsFeatureExtractor, backend="cpu", num_threads=1)
    extractor, inputs = configure_extractor(extractor_class, workload, image, mask)
    return inputs, lambda *pair: extractor.extract_from_preprocessed(
        extractor.preprocess_case(*pair, spatialMode=True)
    )


def build_radloom_adapter(workload, image, mask):
    import radloom

    if workload in ("P107", "P851", *MAPS):
        from radloom.pyradiomics.featureextractor import RadiomicsFeatureExtractor

        extractor, inputs = configure_extractor(RadiomicsFeatureExtractor, workload, image, mask)
        return inputs, partial(extractor.execute, voxelBased=workload in MAPS)

    settings = radloom.load_settings(
        {
            "W1": COMMON_SETTINGS
            | {"discretise": {"width": 25, "origin": compute_first_bin_edge(image, mask)}},
            "W2": COMMON_SETTINGS | {"filters": [{"kind": "wavelet", "boundary": "periodic"}]},
            "W3x": {"preset": "ibsi-c", "aggregations": ["3D_comb"]},
        }[workload]
    )

    def inputs():
        geometry = {"spacing": image.GetSpacing(), "axes": "zyx"}
        return (
            radloom.Image.from_array(sitk.GetArrayFromImage(image), **geometry),
            radloom.Mask.from_array(sitk.GetArrayFromImage(mask) == 1, **geometry),
        )

    return inputs, lambda *pair: radloom.extract(*pair, settings)


def build_pictologics_adapter(workload, image, mask):
    from pictologics import Image, RadiomicsPipeline

    common_families = ["intensity", "histogram", "glcm", "glrlm", "glszm", "ngtdm", "ngldm"]
    all_features = {
        "families": ["intensity", "morphology", "texture", "histogram", "ivh"],
        "include_spatial_intensity": True,
        "include_local_intensity": True,
        "ivh_discretisation": {"method": "FBS", "bin_width": 2.5},
        "ivh_params": {"target_range_min": -1000, "target_range_max": 400},
    }
    to_2mm = {"new_spacing": (2, 2, 2), "interpolation": "linear", "mask_interpolation": "linear"}
    bins = {"discretise": {"method": "FBN", "n_bins": 32}}
    wavelet = {"type": "wavelet", "wavelet": "coif1", "level": 1, "boundary": "periodic"}
    bands = {
        f"wavelet-{band}": {
            "filter": wavelet | {"decomposition": band},
            **bins,
            "extract_features": {"families": common_families},
        }
        for band in map("".join, product("LH", repeat=3))
    }
    unfiltered = {"": bins | {"extract_features": {"families": [*common_families, "morphology"]}}}
    configurations = {
        "W1n": unfiltered,
        "W2": unfiltered | bands,
        "W1": {
            "": {
                "discretise": {
                    "method": "FBS",
                    "bin_width": 25,
                    "min_val": compute_first_bin_edge(image, mask),
                },
                "extract_features": {"families": [*common_families, "morphology"]},
            }
        },
        "W3x": {
            "": {
                "resample": to_2mm | {"mask_threshold": 0.5, "round_intensities": True},
                "resegment": {"range_min": -1000, "range_max": 400, "apply_to": "intensity"},
                "discretise": {"method": "FBS", "bin_width": 25},
                "extract_features": all_features,
            }
        },
    }[workload]
    pipeline = RadiomicsPipeline(load_standard=False)
    for prefix, steps in configurations.items():
        pipeline.add_config(
            f"{prefix}|", [{"step": step, "params": parameters} for step, parameters in steps.items()]
        )

    def inputs():
        arrays = sitk.GetArrayFromImage(image).T.astype(float, "C"), sitk.GetArrayFromImage(mask).T.copy()
        return [Image(array, image.GetSpacing(), (0.0, 0.0, 0.0)) for array in arrays]

    def run(*pair):
        results = pipeline.run(*pair, config_names=[f"{prefix}|" for prefix in configurations])
        return {prefix + name: value for prefix, row in results.items() for name, value in row.items()}

    return inputs, run


ADAPTERS = {
    "pyradiomics": build_pyradiomics_adapter,
    "flash": build_flash_adapter,
    "radloom": build_radloom_adapter,
    "pictologics": build_pictologics_adapter,
}


@lru_cache(maxsize=1)
def load_adapter(tool, workload, image, mask):
    return ADAPTERS[tool](workload, sitk.ReadImage(image), sitk.Cast(sitk.ReadImage(mask), sitk.sitkUInt8))


def as_array(value, mask_file):
    """A number, or a map's values at the voxels of the region."""
    if not isinstance(value, sitk.Image):
        return np.asarray(value, float)
    mask = sitk.ReadImage(mask_file)
    resampled = sitk.Resample(value, mask, interpolator=sitk.sitkNearestNeighbor)
    return sitk.GetArrayFromImage(resampled)[sitk.GetArrayViewFromImage(mask) == 1].astype(float)


def suppress_warnings():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")


def measure(tool, workload, image, mask):
    inputs, run = load_adapter(tool, workload, image, mask)
    return {name: float(value) for name, value in run(*inputs()).items()}


def measure_all(tool, workload, pairs, values_file, jobs):
    """From files to a row for each pair."""
    tasks = [(tool, workload, *pair) for pair in pairs]
    if jobs == 1:
        rows = list(starmap(measure, tasks))
    else:
        with multiprocessing.get_context("spawn").Pool(jobs, suppress_warnings) as pool:
            rows = pool.starmap(measure, tasks, chunksize=1)
    Path(values_file).write_text(json.dumps(rows))


def serve(tool):
    replies = sys.stdout
    sys.stdout = sys.stderr
    for line in sys.stdin:
        *request, seconds, values_file = json.loads(line)
        inputs, run = load_adapter(tool, *request)
        times = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            arguments = inputs()
            start = time.perf_counter()
            values = run(*arguments)
            times.append(time.perf_counter() - start)
        if values_file:
            np.savez(values_file, **{name: as_array(value, request[2]) for name, value in values.items()})
        print(json.dumps(times), file=replies, flush=True)


if __name__ == "__main__":
    suppress_warnings()
    if len(sys.argv) > 2:
        measure_all(sys.argv[1], *json.loads(sys.argv[2]))
    else:
        serve(sys.argv[1])
