"""The command that shows Radloom at work on synthetic patients."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from radloom.cli.commands.study import print_study_result
from radloom.cli.commands.tissue import print_tissue_result
from radloom.cli.console import (
    Jobs,
    OutputDirectory,
    Scheduler,
    Seed,
    activate_run_context,
    print_message,
)
from radloom.cli.options import Overwrite


class Topic(StrEnum):
    STUDY = "study"
    TISSUE = "tissue"


def demo(
    topic: Annotated[Topic, typer.Argument(help="What to show.")] = Topic.STUDY,
    output: OutputDirectory = Path("radloom-demo"),
    seed: Seed = 0,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Make a small synthetic cohort, and run a study on it or map its tissues."""
    if topic == Topic.TISSUE:
        from radloom.services.tissue import DEMO_MAPS, demo_tissue

        print_message(
            f"Making synthetic sarcomas in {output}: some to train on, and others before and after treatment."
        )
        with activate_run_context(jobs):
            maps = demo_tissue(output, seed=seed, overwrite=overwrite)
        print_tissue_result(maps.problems, output / DEMO_MAPS / "report.html")
        return
    from radloom.services import demo as demo_service

    print_message(
        f"Making a synthetic cohort in {output}. Its outcome shows in the lesions' texture, not their size."
    )
    with activate_run_context(jobs):
        result = demo_service.demo(output, seed=seed, overwrite=overwrite)
    print_study_result(result, output / demo_service.DEMO_RESULTS)
