"""The demonstration study on a synthetic cohort."""

from collections.abc import Callable
from pathlib import Path

from radloom.io.atomic import write_text
from radloom.io.outputs import Outputs
from radloom.runtime.events import Progress, no_progress, say_nothing
from radloom.services.studies import run
from radloom.study.config import Study
from radloom.study.recipes import render_recipe
from radloom.study.runner import StudyResult

DEMO_RESULTS = "results"


def demo(
    output: str | Path = "radloom-demo",
    *,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
    announce: Callable[[str], None] = say_nothing,
) -> StudyResult:
    """Generate a synthetic cohort, and run the `basic` recipe on it.

    Parameters
    ----------
    output
        The directory for the cohort. The results go to its subdirectory `results`.
    seed
        The random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.
    announce
        Called with each message, such as the size and expected duration of a search.

    Returns
    -------
    StudyResult
        The performance estimates, the predictions and the final model.
    """
    from radloom.datasets.texture_cohort import COHORT, OUTCOMES, TARGET, write_synthetic_cohort

    output_directory = Path(output)
    outputs = Outputs.from_paths([output_directory / "study.yaml"], "demo", overwrite=overwrite)
    write_synthetic_cohort(output_directory, seed=seed, overwrite=overwrite)
    study = Study(
        data=output_directory / COHORT, outcomes=output_directory / OUTCOMES, target=TARGET, seed=seed
    )
    with outputs.stage() as staging_directory:
        write_text(staging_directory / "study.yaml", render_recipe("basic", study, output_directory))
    return run(
        output_directory / "study.yaml",
        output_directory / DEMO_RESULTS,
        overwrite=overwrite,
        jobs=jobs,
        progress=progress,
        announce=announce,
    )
