"""Times `model` and `predict` from files to files, at the usual size of a table and at ten times that.

    python benchmarks/tables.py [KIND]...

The tables are synthetic: blocks of 20 correlated features, of which three carry the signal.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from peers import build_radloom_command, measure_cost, print_header, print_row

SIZES = ((200, 2000), (200, 20_000), (2000, 2000))
OPTIONS = {
    "binary": ("--target", "positive"),
    "multiclass": ("--target", "group"),
    "continuous": ("--target", "level"),
    "survival": ("--target", "event", "--time", "days"),
}


def write_table(path, row_count, feature_count):
    random = np.random.default_rng(0)
    blocks = random.normal(size=(row_count, feature_count // 20))
    values = blocks.repeat(20, axis=1) + random.normal(size=(row_count, feature_count))
    level = blocks[:, :3].sum(axis=1) + 2 * random.normal(size=row_count)
    outcomes = {
        "patient_id": [f"SYN_{number}" for number in range(row_count)],
        "positive": (level > 0).astype(int),
        "group": pd.qcut(level, 3, ["low", "middle", "high"]),
        "level": level,
        "days": np.ceil(random.exponential(500 * np.exp(-level / 3))),
        "event": (random.random(row_count) < 0.7).astype(int),
    }
    features = pd.DataFrame(values).add_prefix("C").add_suffix("__stat_mean")
    pd.concat([pd.DataFrame(outcomes), features], axis=1).to_csv(path, index=False, float_format="%.6g")


def main(kinds):
    print_header("Outcome", "Rows × features", "`model`, s", "MB", "`predict`, s", "MB")
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)

        def measure_costs(kind, table):
            output = directory / f"{kind}-{table.stem}"
            model = build_radloom_command("model", table, *OPTIONS[kind], "--jobs", 1, "-o", output)
            predict = build_radloom_command(
                "predict", output / "model.radloom", table, "-o", output / "scores.csv"
            )
            return [measure_cost(command) for command in (model, predict)]

        for size in ((60, 100), *SIZES):
            write_table(table := directory / "{}x{}.csv".format(*size), *size)
            for kind in kinds:
                command_costs = measure_costs(kind, table)
                if size in SIZES:  # The first size only compiles.
                    figures = (
                        f"{x:.{digits}f}"
                        for cost in command_costs
                        for x, digits in ((cost.seconds, 1), (cost.megabytes, 0))
                    )
                    print_row(kind, "{:,} × {:,}".format(*size), *figures)


if __name__ == "__main__":
    main(sys.argv[1:] or list(OPTIONS))
