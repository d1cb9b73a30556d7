import subprocess
import sys
import time

import numpy as np
import pandas as pd


def test_a_killed_search_resumes_to_the_undisturbed_result(tmp_path, command):
    values = np.random.default_rng(0).normal(size=(50, 20))
    table = pd.DataFrame(values).add_prefix("f").assign(id=range(50), label=np.arange(50) % 2)
    table.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["model", tmp_path / "table.csv", "--target", "label", "--grid", "exhaustive", "--jobs", "1"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    with subprocess.Popen([sys.executable, "-m", "radloom", *arguments, "-o", killed]) as run:
        while run.poll() is None and len(list(killed.glob(".checkpoints/*.npz"))) < 3:
            time.sleep(0.01)
        run.kill()
    assert not (killed / "summary.json").exists()
    assert "Resuming" in command(*arguments, "-o", killed).err
    assert command(*arguments, "-o", whole).status == 0
    for name in ("leaderboard.csv", "predictions.csv"):
        assert (killed / name).read_bytes() == (whole / name).read_bytes()
