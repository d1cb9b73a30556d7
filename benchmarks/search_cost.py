"""The CPU time of a candidate in the exhaustive grid, whole process counted, on 80 rows of a table.

    python benchmarks/search_cost.py TABLES/lgg_1p19q.csv.gz BASELINE.py

`BASELINE.py TABLE.csv` is run first on the same rows, to print what a peer takes for one candidate.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd


def measure_cpu_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2])


def main(table, baseline):
    with tempfile.TemporaryDirectory() as directory:
        rows = Path(directory, "rows.csv")
        results = Path(directory, "results")
        pd.read_csv(table).sample(80, random_state=0).to_csv(rows, index=False)
        measure_cpu_seconds(baseline, rows)
        options = "--id", "ID", "--target", "Target", "--grid", "exhaustive", "--jobs", "1"
        seconds = measure_cpu_seconds("-m", "radloom", "model", rows, *options, "-o", results)
        count = json.loads((results / "summary.json").read_text())["n_candidates"]
    print(f"Radloom: {seconds:.1f} CPU s for {count:,} candidates, {seconds / count:.5f} s each")


if __name__ == "__main__":
    main(*sys.argv[1:])
