"""Times feature extraction beside each peer, checks that the values agree, and prints the ratios.

RADLOOM_REFERENCE_DATA=... python benchmarks/extraction.py [WORKLOAD]...
"""

import os
import re
import statistics
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from peers import Worker, print_header, print_row

from radloom.features.catalogue import find_feature

DATA = Path(os.environ["RADLOOM_REFERENCE_DATA"])
ROUNDS = 5
SECONDS_PER_ROUND = 0.4
TIME_BUDGET_SECONDS = 8

# Workload, case, peer and the ratio that we aim for.
ROWS = [
    *(("W1", case, "pictologics", 2) for case in ("brain1", "CT phantom", "CT phantom, 0.7 mm")),
    *(("W2", case, "pictologics", 2) for case in ("brain1", "CT phantom")),
    ("W3x", "CT phantom", "pictologics", 2),
    ("W5n", "CT phantom, 2.6 mm", "flash", 2),
    ("W5", "CT phantom, 2.6 mm", "flash", 10),
    *(("P107", case, "pyradiomics", 25) for case in ("brain1", "CT phantom", "CT phantom, 0.7 mm")),
    *(("P851", case, "pyradiomics", 25) for case in ("brain1", "CT phantom")),
]


@cache
def get_case_files(case, directory):
    if case == "brain1":
        return [DATA / f"pyradiomics/images/brain1_{part}.nrrd" for part in ("image", "label")]
    originals = [DATA / f"ibsi1/ct_phantom/{part}.nii.gz" for part in ("image", "mask")]
    if case == "CT phantom":
        return originals
    spacing = float(case.split()[-2])
    paths = [directory / f"{spacing}-{original.name}" for original in originals]
    for original, path, method in zip(
        originals, paths, (sitk.sitkLinear, sitk.sitkNearestNeighbor), strict=True
    ):
        image = sitk.ReadImage(original)
        size = [int(n * old / spacing) for n, old in zip(image.GetSize(), image.GetSpacing(), strict=True)]
        geometry = image.GetOrigin(), [spacing] * 3, image.GetDirection()
        sitk.WriteImage(sitk.Resample(image, size, sitk.Transform(), method, *geometry), path)
    return paths


def iter_pictologics_pairs(radloom_values, peer_values):
    """Its names hold IBSI codes. The volume histogram shares some, and two percentiles have others."""
    by_code = {}
    for name in peer_values:
        prefix, _, rest = name.partition("|")
        for word in rest.split("_"):
            by_code.setdefault((prefix, word), []).append(name)
    for column in radloom_values:
        feature = find_feature(column)
        code = {"ih_p10": "1PR", "ih_p90": "GPMT"}.get(feature.tag, feature.code)
        names = by_code[column.rpartition("__")[0], code]
        (name,) = [name for name in names if len(names) == 1 or name.endswith(feature.tag[-2:])]
        yield column, name


# Pictologics takes percentiles by nearest rank, counts empty levels up to a re-segmentation bound, and
# filters in single precision.
OTHER_METHOD = re.compile(r"_(p10|p90|iqr|qcod|rmad)$|_norm_3D_comb$|^wavelet-...__")


def check_agreement(peer, radloom_values, peer_values):
    """Return a summary of the values' agreement. Exit at a difference that no known method explains."""
    assert peer == "pictologics" or radloom_values.keys() == peer_values.keys(), (
        radloom_values.keys() ^ peer_values.keys()
    )
    verdicts = Counter()
    for column, name in (
        iter_pictologics_pairs(radloom_values, peer_values)
        if peer == "pictologics"
        else zip(radloom_values, radloom_values, strict=True)
    ):
        is_close = np.isclose(radloom_values[column], peer_values[name], rtol=1e-6, atol=1e-9, equal_nan=True)
        if is_close.all():
            verdicts["equal"] += 1
        elif OTHER_METHOD.search(column) and np.allclose(
            radloom_values[column], peer_values[name], rtol=0.02
        ):
            verdicts["within 2%"] += 1
        elif (peer, column) == ("flash", "original_glcm_MCC") and is_close.mean() > 0.5:
            # Where a direction holds one level, it counts 1. We count 0, as PyRadiomics does.
            verdicts[f"equal at {is_close.mean():.0%} of voxels"] += 1
        else:
            raise SystemExit(f"{column} is {radloom_values[column]}, but {peer} has {peer_values[name]}.")
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())


def main(workloads):
    get_worker = cache(Worker)
    rows = [row for row in ROWS if not workloads or row[0] in workloads]
    print_header("Workload", "Case", "Peer", "Peer, ms", "Radloom, ms", "Ratio", "Target", "Values")
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        for workload, case, peer, target in rows:
            request = (workload, *get_case_files(case, directory))
            times = {"radloom": [], peer: []}
            for tool in times:
                get_worker(tool).run(*request, values_file=directory / f"{tool}.npz")
            verdict = check_agreement(peer, *(dict(np.load(directory / f"{tool}.npz")) for tool in times))
            for _ in range(ROUNDS):
                for tool, tool_times in times.items():
                    if sum(tool_times) < TIME_BUDGET_SECONDS:
                        tool_times += get_worker(tool).run(*request, seconds=SECONDS_PER_ROUND)
            radloom_ms, peer_ms = (1000 * statistics.median(tool_times) for tool_times in times.values())
            figures = f"{peer_ms:.1f}", f"{radloom_ms:.1f}", f"{peer_ms / radloom_ms:.1f}×", f"{target}×"
            print_row(workload, case, peer, *figures, verdict)
    for tool in {"radloom", *(row[2] for row in rows)}:
        get_worker(tool).close()


if __name__ == "__main__":
    main(sys.argv[1:])
