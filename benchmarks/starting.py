"""Times whole processes beside pictologics: the first call, a later one, peak memory, and `--help`.

RADLOOM_REFERENCE_DATA=... python benchmarks/starting.py [--warm-up]

Pictologics compiles all its loops when imported, which takes five minutes the first time. That is switched
off, in its favour, unless `--warm-up` is given.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from extraction import check_agreement, get_case_files
from peers import build_radloom_command, build_tool_command, measure_cost, print_header, print_row

TOOLS = ("pictologics", "radloom")
ROUNDS = 5


def compare(title, case, figure, rounds, target, directory, variables):
    costs = {tool: [] for tool in TOOLS}
    for _ in range(rounds):
        for tool, tool_costs in costs.items():
            command = build_tool_command(
                tool, "W1", [get_case_files(case, directory)], directory / f"{tool}.json"
            )
            tool_costs.append(measure_cost(command, NUMBA_CACHE_DIR=directory / tool, **variables))
    (peer_values,), (radloom_values,) = (
        json.loads((directory / f"{tool}.json").read_text()) for tool in TOOLS
    )
    peer_cost, radloom_cost = (
        median(getattr(cost, figure) for cost in tool_costs) for tool_costs in costs.values()
    )
    figures = f"{peer_cost:.4g}", f"{radloom_cost:.3g}", f"{peer_cost / radloom_cost:.1f}×", f"{target}×"
    print_row(title, *figures, check_agreement("pictologics", radloom_values, peer_values))


def main(warm_up):
    variables = {"PICTOLOGICS_DISABLE_WARMUP": int(not warm_up)}
    peer = "Pictologics" if warm_up else "Pictologics without its warm-up"
    print_header("Process, for W1", peer, "Radloom", "Ratio", "Target", "Values")
    with tempfile.TemporaryDirectory() as temporary_path:
        common_arguments = Path(temporary_path), variables
        compare("First call after installing, s", "brain1", "seconds", 1, 15, *common_arguments)
        compare("A later process, s", "brain1", "seconds", ROUNDS, 3, *common_arguments)
        compare("Peak memory at 1M voxels, MB", "CT phantom, 0.7 mm", "megabytes", 3, 2, *common_arguments)
    seconds = median(measure_cost(build_radloom_command("--help")).seconds for _ in range(ROUNDS))
    print_row("`radloom --help`, s", "", f"{seconds:.2f}", "", "0.3 s", "")


if __name__ == "__main__":
    main("--warm-up" in sys.argv[1:])
