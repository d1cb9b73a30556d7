"""The `fusion` recipe on the sarcoma cohort, as the tables of docs/recipes/fusion.md.

    python benchmarks/fusion_paper.py STS_FOLDER WORK_FOLDER

A study scores its hold-out for the chosen model alone. To stand beside the paper's Table 3, each feature set
is here run as a study of its own on the paper's split.
"""

import sys
import time
import warnings
from pathlib import Path

import pandas as pd

import radloom
from radloom.io.yaml_files import read_yaml, to_yaml

HOLD_OUT = {
    "method": "holdout",
    "test_ids": [f"STS_{number:03}" for number in range(39, 52)],
    "inner_folds": 4,
}


def main(data, output_directory):
    warnings.simplefilter("ignore", radloom.RadloomWarning)
    output_directory.mkdir(parents=True, exist_ok=True)
    path = output_directory / "fusion.yaml"
    start = time.perf_counter()
    radloom.init("fusion", data / "manifest.csv", "recurrence_or_mets", path, outcomes=data / "outcomes.csv")
    result = radloom.run(path, output_directory / "results")
    print(
        f"{time.perf_counter() - start:.0f} s. {result.sentence} Volume alone: {result.summary['baseline']}"
    )

    def run_on_split(**changes):
        study = read_yaml(path) | {"validation": HOLD_OUT, "describe": None} | changes
        (output_directory / "split.yaml").write_text(to_yaml(study))
        summary = radloom.run(output_directory / "split.yaml").summary
        interval = "{estimate:.2f} ({low:.2f}–{high:.2f})".format(**summary)
        return interval, summary["chosen_pipelines"][0]["feature_set"]

    print("On the split:", *run_on_split())
    description = result.description
    named = read_yaml(path)["feature_sets"]["named"]
    table = description.by_set[["n_significant", "auc_mean"]].join(description.correlated)
    table["split"] = [run_on_split(feature_sets={"named": {name: named[name]}})[0] for name in table.index]
    table["folds"] = pd.Series(
        {signature.feature_set: signature.held_out.value for signature in description.signatures}
    )
    print(table.round(2).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
