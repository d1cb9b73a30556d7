"""Times the sarcoma cohort from files to a table: beside each peer on two cores, and on two against one.

RADLOOM_REFERENCE_DATA=... python benchmarks/cohort.py [pictologics | pyradiomics | cores]...

Each time is that of a whole process with its loops compiled before, and no result in any cache.
"""

import csv
import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from adapters import COMMON_SETTINGS
from extraction import DATA, check_agreement
from peers import build_radloom_command, build_tool_command, measure_cost, print_header, print_row

MANIFEST = DATA / "sts/manifest.csv"
PERCENTILES = re.compile(r"_(p10|p90|iqr|qcod|rmad)$")
ROUNDS = 3
TIME_BUDGET_SECONDS = 30

# The workload, our settings for it, and the ratio that we aim for.
PEERS = {
    "pictologics": ("W1n", COMMON_SETTINGS, 2),
    "pyradiomics": ("P107n", {"setting": {"binCount": 32, "additionalInfo": False}}, 25),
}
# One spacing and every feature, as a study would have them.
STUDY = {"resample": {"spacing": 2}, "filters": [{"kind": "wavelet"}]}


def read_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def time_radloom(settings, jobs, directory):
    (directory / "settings.yaml").write_text(json.dumps(settings))
    options = "--settings", directory / "settings.yaml", "-o", directory / f"{jobs}.csv", "--jobs", jobs
    with tempfile.TemporaryDirectory() as cache:
        return measure_cost(
            build_radloom_command("extract", MANIFEST, *options), jobs, RADLOOM_CACHE=cache
        ).seconds


def time_interleaved(*runs):
    times = [[] for _ in runs]
    for _ in range(ROUNDS):
        for run, run_times in zip(runs, times, strict=True):
            if sum(run_times) < TIME_BUDGET_SECONDS:
                run_times.append(run())
    return [median(run_times) for run_times in times]


def report(title, baseline_seconds, radloom_seconds, target, verdict):
    print_row(
        title,
        f"{baseline_seconds:.1f}",
        f"{radloom_seconds:.2f}",
        f"{baseline_seconds / radloom_seconds:.1f}×",
        f"{target}×",
        verdict,
    )


def compare_with_peer(peer, directory):
    workload, settings, target = PEERS[peer]
    cases = read_rows(MANIFEST)
    pairs = [[MANIFEST.parent / case[part] for part in ("image", "mask")] for case in cases]

    def time_peer(selected_pairs=pairs):
        command = build_tool_command(peer, workload, selected_pairs, directory / "theirs.json", jobs=2)
        return measure_cost(command, 2, PICTOLOGICS_DISABLE_WARMUP=1).seconds

    time_peer(pairs[:2])
    time_radloom(settings, 2, directory)
    times = time_interleaved(time_peer, lambda: time_radloom(settings, 2, directory))
    peer_rows = json.loads((directory / "theirs.json").read_text())
    peer_columns = {name: np.array([row[name] for row in peer_rows]) for name in peer_rows[0]}
    patients = {row["patient_id"]: row for row in read_rows(directory / "2.csv")}
    radloom_columns = {}
    for case in cases:
        for column, cell in patients[case["patient_id"]].items():
            if column.startswith(prefix := f"{case['modality']}__"):
                radloom_columns.setdefault(column.removeprefix(prefix), []).append(float(cell or "nan"))
    # Pictologics takes percentiles by nearest rank, which in the smallest lesions is several percent away.
    skipped = [name for name in radloom_columns if peer == "pictologics" and PERCENTILES.search(name)]
    compared = {name: np.array(values) for name, values in radloom_columns.items() if name not in skipped}
    verdict = f"{check_agreement(peer, compared, peer_columns)} in all {len(cases)} cases"
    if skipped:
        verdict += f"; {len(skipped)} percentile features not compared"
    report(f"{peer} on two cores, {workload}", *times, target, verdict)


def compare_core_counts(directory):
    time_radloom(STUDY, 2, directory)
    times = time_interleaved(
        lambda: time_radloom(STUDY, 1, directory), lambda: time_radloom(STUDY, 2, directory)
    )
    if read_rows(directory / "1.csv") != read_rows(directory / "2.csv"):
        raise SystemExit("One core and two give different tables.")
    report("Radloom on one core, 2 mm with wavelets", *times, 1.8, "the same table")


def main(names):
    print_header("Against", "That, s", "Radloom on two cores, s", "Ratio", "Target", "Values")
    with tempfile.TemporaryDirectory() as temporary_path:
        for name in names or (*PEERS, "cores"):
            if name == "cores":
                compare_core_counts(Path(temporary_path))
            else:
                compare_with_peer(name, Path(temporary_path))


if __name__ == "__main__":
    main(sys.argv[1:])
