"""Times each path from files to files on awkward synthetic inputs, and at ten times their size.

python benchmarks/inputs.py [--commands] [WORD]...

Gives the CPU seconds of a Python call once compiled, or with `--commands` those of the whole command.
Words choose among the inputs.
"""

import multiprocessing
import os
import sys
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from peers import build_radloom_command, measure_cost, print_header, print_row

MAPPED = "cm_contrast_3D_avg"
MAX_MAPPED_VOXELS = 1_200_000


@dataclass(frozen=True)
class Input:
    """`blur` is in voxels, and `shape` runs z, y, x."""

    region: str = "ball"
    shape: tuple[int, int, int] = (128, 128, 128)
    blur: float = 0
    bins: int = 32
    stored: str = ".nii.gz"


SMALL = (62, 62, 62)
WHOLE_BODY = (300, 512, 512)
INPUTS = {
    "noisy, 8 levels": Input(bins=8),
    "noisy, 256 levels": Input(bins=256),
    "smooth, 8 levels": Input(blur=6, bins=8),
    "smooth, 256 levels": Input(blur=6, bins=256),
    "thin, oblique sheet": Input("sheet"),
    "hollow ball": Input("shell"),
    "scattered voxels": Input("scattered"),
    "two far lesions, whole body": Input("far", WHOLE_BODY),
    "small lesion, whole body": Input("lesion", WHOLE_BODY),
    "small lesion, whole body, DICOM": Input("lesion", WHOLE_BODY, stored=""),
    "10 labels": Input("10 labels", (100, 256, 256)),
    "100 labels": Input("100 labels", (100, 256, 256)),
    "growth: 0.1M voxels": Input(shape=SMALL, blur=1),
    "growth: 1M voxels": Input(blur=1),
    "growth: 10M voxels": Input(shape=(272, 272, 272), blur=1),
}


def make_labels(scenario, random):
    z, y, x = np.ogrid[tuple(slice(-1, 1, size * 1j) for size in scenario.shape)]
    labels = np.zeros(scenario.shape, np.uint8)
    match scenario.region.split():
        case ["ball"]:
            labels[z**2 + y**2 + x**2 < 0.96] = 1
        case ["shell"]:
            labels[abs(z**2 + y**2 + x**2 - 0.92) < 0.04] = 1
        case ["sheet"]:
            labels[abs(z + y + x) < 0.03] = 1
        case ["scattered"]:
            labels[random.random(scenario.shape) < 0.01] = 1
        case ["lesion"]:
            labels[140:155, 200:220, 300:320] = 1
        case ["far"]:
            labels[40:55, 200:220, 150:170] = labels[240:255, 300:320, 330:350] = 1
        case [count, "labels"]:
            for label in range(int(count)):
                corner = np.multiply(np.unravel_index(label, (4, 5, 5)), (24, 50, 50))
                labels[tuple(slice(start + 2, start + 18) for start in corner)] = label + 1
    return labels


def write_series(image, directory):
    import SimpleITK as sitk

    directory.mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for index in range(image.GetDepth()):
        image_slice = image[:, :, index]
        tags = {"0008|0060": "CT", "0010|0020": "P1", "0020|000e": "2.25.1", "0020|0052": "2.25.2"}
        tags |= {"0020|0032": f"0\\0\\{index}", "0020|0037": "1\\0\\0\\0\\1\\0", "0020|000d": "2.25.3"}
        for tag, value in tags.items():
            image_slice.SetMetaData(tag, value)
        writer.SetFileName(str(directory / f"{index}.dcm"))
        writer.Execute(image_slice)


def get_paths(directory, scenario):
    return directory / f"scans/P1/CT{scenario.stored}", directory / "scans/P1/CT_mask.nii.gz"


def write_inputs(scenario, directory):
    """The scan, its mask, settings, and a cohort with a row for each label. Gives the region's voxels."""
    import nibabel
    import SimpleITK as sitk
    from scipy.ndimage import gaussian_filter

    random = np.random.default_rng(0)
    (image, mask) = get_paths(directory, scenario)
    values = gaussian_filter(random.standard_normal(scenario.shape, np.float32), scenario.blur)
    values = (values * (200 / values.std())).astype(np.int16)
    labels = make_labels(scenario, random)
    image.parent.mkdir(parents=True)
    save = lambda array, path: nibabel.save(nibabel.Nifti1Image(array.T, np.diag([-1, -1, 1, 1])), path)  # noqa: E731
    save(labels, mask)
    if scenario.stored:
        save(values, image)
    else:
        write_series(sitk.GetImageFromArray(values), image)
    (directory / "settings.yaml").write_text(f"discretise: {{bins: {scenario.bins}}}")
    rows = [f"P1,CT,{image},{mask},{label + 1}" for label in range(labels.max())]
    (directory / "cohort.csv").write_text("\n".join(["patient_id,modality,image,mask,roi", *rows]))
    return np.count_nonzero(labels)


def build_commands(scenario, directory):
    """Each path's arguments. `extract` takes every label, and `map` and `prepare` the first."""
    pair = get_paths(directory, scenario)
    settings = ("--settings", directory / "settings.yaml")
    cohort = directory / "cohort.csv", *settings, "--jobs", 1
    return {
        "extract": ("extract", *pair, *settings, "-o", directory / "row.csv"),
        "extract, cohort": ("extract", *cohort, "-o", directory / "table.csv"),
        "map": ("map", *pair, *settings, "--roi", 1, "--feature", MAPPED, "-o", directory / "maps"),
        "prepare": ("prepare", *pair, *settings, "--roi", 1, "-o", directory / "prepared"),
        "scan": ("scan", directory / "scans", "--jobs", 1, "-o", directory / "scanned.csv"),
        "check": ("check", *cohort, "-o", directory / "check.html"),
    }


def build_calls(scenario, directory):
    import radloom

    (image, mask) = get_paths(directory, scenario)
    settings = directory / "settings.yaml"
    cohort = directory / "cohort.csv"

    def extract():
        scan = radloom.read_image(image)
        return [radloom.extract(scan, region, settings) for region in radloom.Segmentation(mask, like=scan)]

    def save(compute_images):
        for name, volume in compute_images(image, mask, settings, roi=1).items():
            radloom.write_image(volume, directory / f"{name}.nii.gz")

    return {
        "extract": extract,
        "extract, cohort": partial(radloom.extract_cohort, cohort, settings, jobs=1),
        "map": partial(save, partial(radloom.feature_maps, features=MAPPED)),
        "prepare": partial(save, radloom.prepared_images),
        "scan": partial(radloom.scan, directory / "scans", jobs=1),
        "check": partial(radloom.check, cohort, settings, jobs=1),
    }


def time_call(call):
    from radloom.io.dicom.files import clear_header_cache

    clear_header_cache()
    start = time.process_time()
    call()
    return time.process_time() - start


def trace_peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def measure(scenario, as_commands, pool):
    """The region's voxels, each path's seconds, and the peak memory of `extract`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["RADLOOM_CACHE"] = str(directory / "cache")
        voxels = pool.apply(write_inputs, (scenario, directory))
        paths = (build_commands if as_commands else build_calls)(scenario, directory)
        if voxels > MAX_MAPPED_VOXELS:
            del paths["map"]
        if as_commands:
            costs = {
                path: measure_cost(build_radloom_command(*arguments)) for path, arguments in paths.items()
            }
            return (
                voxels,
                {path: cost.cpu_seconds for path, cost in costs.items()},
                costs["extract"].megabytes,
            )
        seconds = {path: time_call(call) for path, call in paths.items()}
        return voxels, seconds, trace_peak_megabytes(paths["extract"])


def main(words, as_commands):
    warnings.simplefilter("ignore")
    # Another process makes the inputs, so that its memory does not count.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        _, paths, _ = measure(Input(shape=(16, 16, 16)), as_commands, pool)
        if not as_commands:
            measure(Input(shape=(16, 16, 16), stored=""), as_commands, pool)
        memory = "`extract`, peak MB" if as_commands else "`extract`, peak MB allocated"
        print_header("Synthetic input", "Region, voxels", *(f"{path}, s" for path in paths), memory)
        for title, scenario in INPUTS.items():
            if not words or any(word in title for word in words):
                voxels, seconds, megabytes = measure(scenario, as_commands, pool)
                cells = (f"{seconds[path]:.2f}" if path in seconds else "" for path in paths)
                print_row(title, f"{voxels:,}", *cells, f"{megabytes:.0f}")


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--commands"], "--commands" in sys.argv)
