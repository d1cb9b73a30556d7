"""Parameter maps, tissue classification and habitats of a cohort."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from radloom.batch.visits import ChannelDerivations, Visit, Visits, parse_channels
from radloom.cohort.derived_channels import find_arbitrary_unit_channels
from radloom.core.errors import RadloomError, format_list
from radloom.datasets import tissue_cohort
from radloom.io.outputs import Outputs
from radloom.io.tables.files import write_table
from radloom.report.document import Report
from radloom.report.pages.tissue import render_tissue_report
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, Stage, no_progress
from radloom.study.results.directory import REPORT, is_page_export, plan_report_outputs
from radloom.study.tissue import mapping, training
from radloom.study.tissue.mapping import TissueMaps
from radloom.study.tissue.training import TrainedTissue
from radloom.tissue.base import CHANNELS, Labeller
from radloom.tissue.comparison import REPEATS
from radloom.tissue.habitats import HabitatPlan
from radloom.tissue.serialization import load_tissue_model, save_labeller

MODEL = "tissue-model.json"
PROBLEMS = "problems.csv"
DEMO_MAPS = "tissue-maps"
DEMO_REPEATS = 30
_TRAINING_ORIGIN = "tissue-train"
_COMPARISON_FILES = ("classifiers.csv", "accuracies.csv", "tests.csv")


def parameter_maps(
    cohort: str | Path,
    output: str | Path,
    *,
    channels: Sequence[str] | ChannelDerivations = (),
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Write each visit's parameter maps, and a `cohort.csv` of them.

    Parameters
    ----------
    cohort
        A cohort file.
    output
        The output directory.
    channels
        Maps, optionally with their scans, as in "EF=T1,T1C". By default, all that the cohort allows.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    pd.DataFrame
        The problems.
    """
    visits = Visits.read(cohort, RunContext.from_keywords(jobs, progress))
    derivations = parse_channels(channels or list(visits.find_possible_maps()) or CHANNELS)
    visits.check(derivations)
    files = {visit: mapping.list_parameter_map_files(visit, derivations) for visit in visits.visits}
    names = [*(name for visit_files in files.values() for name in visit_files), PROBLEMS, "cohort.csv"]
    with Outputs(Path(output), names, "tissue-maps", visits.files, overwrite).stage() as staging_directory:
        rows = visits.map_visits(
            Stage.COMPUTE_PARAMETER_MAPS,
            partial(mapping.write_parameter_maps, derivations, staging_directory),
        )
        _remove_failed_visits(staging_directory, files, rows)
        write_table(
            pd.DataFrame([row for visit_rows in rows.values() for row in visit_rows]),
            staging_directory / "cohort.csv",
        )
        write_table(visits.problems, staging_directory / PROBLEMS)
    return visits.problems


def train_tissue(
    cohort: str | Path,
    regions: str | Path,
    output: str | Path | None = None,
    *,
    channels: Sequence[str] | ChannelDerivations = (),
    classes: Sequence[str] = (),
    classifier: str = "kde",
    novelty_prior: float | None = None,
    compare: bool = False,
    repeats: int = REPEATS,
    split_patients: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> TrainedTissue:
    """Train a voxel classifier on regions of known tissue. The default channels are EF, FF and ADC.

    Parameters
    ----------
    cohort
        A cohort file.
    regions
        A table of patient_id with mask, or with class, x, y and z in LPS millimetres.
    output
        The output directory. None writes no files.
    channels
        Channels, or maps with their scans, as in "EF=T1,T1C". The first defines the grid.
    classes
        The names of the mask labels 1, 2 and so on.
    classifier
        "kde", "tuned_kde", "logistic", "rbf_svm", "forest", "knn" or "naive_bayes".
    novelty_prior
        The novelty class's prior, as a multiple of a tissue's. By default 0.001 for a KDE, else 1.
    compare
        Compare all classifiers on held-out regions.
    repeats
        The number of hold-out repetitions.
    split_patients
        Train on the other regions of held-out patients too.
    seed
        The random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    TrainedTissue
        The model, its training regions, and any comparison of classifiers.
    """
    visits = Visits.read(cohort, RunContext.from_keywords(jobs, progress))
    annotations = training.read_annotations(Path(regions), visits)
    names = [MODEL, PROBLEMS, "regions.csv", *_COMPARISON_FILES, REPORT]
    if output is not None:
        inputs = [*visits.files, Path(regions)]
        outputs = plan_report_outputs(Path(output), names, _TRAINING_ORIGIN, inputs, overwrite)
    derivations = parse_channels(channels or CHANNELS)
    result = training.train_tissue_model(
        visits,
        annotations,
        derivations,
        classes=classes,
        classifier=classifier,
        novelty_prior=novelty_prior,
        compare=compare,
        repeats=repeats,
        by_patient=not split_patients,
        seed=seed,
    )
    if output is not None:
        tables = {PROBLEMS: result.problems, "regions.csv": result.regions}
        with outputs.stage() as staging_directory:
            if comparison := result.comparison:
                tables |= zip(
                    _COMPARISON_FILES,
                    (comparison.summary, comparison.accuracies, comparison.tests),
                    strict=True,
                )
            _write_results(staging_directory, tables, render_tissue_report(result, None), result.model)
    return result


def apply_tissue(
    model: Labeller | str | Path,
    cohort: str | Path,
    output: str | Path | None = None,
    *,
    channels: Sequence[str] | ChannelDerivations = (),
    smoothing: float = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> TissueMaps:
    """Classify the tumour voxels of every visit.

    Parameters
    ----------
    model
        A trained model, a `ThresholdTree`, saved habitats, or the file of one.
    cohort
        A cohort file.
    output
        The output directory. None writes no files.
    channels
        Channels, or maps with their scans, as in "EF=T1,T1C". The first defines the grid.
    smoothing
        The strength of Markov random field smoothing of the labels. 0 disables it.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    TissueMaps
        The class volumes, their changes between time points, and the problems.
    """
    labeller = model if isinstance(model, Labeller) else load_tissue_model(model)
    derivations = parse_channels(channels)
    if unused := [name for name in derivations if name not in labeller.channels]:
        raise RadloomError(
            f"The model takes {format_list(labeller.channels)}, and not {format_list(unused)}."
        )
    derivations = dict.fromkeys(labeller.channels) | derivations
    model_file = None if isinstance(model, Labeller) else Path(model)
    visits = Visits.read(cohort, RunContext.from_keywords(jobs, progress))
    return _map_cohort(visits, labeller, derivations, smoothing, output, overwrite, model_file=model_file)


def find_habitats(
    cohort: str | Path,
    output: str | Path | None = None,
    *,
    channels: Sequence[str] | ChannelDerivations = (),
    count: int = 3,
    absolute: Collection[str] = (),
    smoothing: float = 0,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> TissueMaps:
    """Cluster the voxels of a cohort into habitats, and map every visit.

    Parameters
    ----------
    cohort
        A cohort file.
    output
        The output directory. None writes no files.
    channels
        Channels, or maps with their scans, as in "EF=T1,T1C". The first defines the grid.
    count
        The number of habitats.
    absolute
        Channels in arbitrary units that are not to be z-scored within each tumour.
    smoothing
        The strength of Markov random field smoothing of the labels. 0 disables it.
    seed
        The random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    TissueMaps
        The class volumes, their changes between time points, and the problems.
    """
    visits = Visits.read(cohort, RunContext.from_keywords(jobs, progress))
    derivations = parse_channels(channels or visits.get_default_channels())
    visits.check(derivations)
    if unused := [name for name in absolute if name not in derivations]:
        raise RadloomError(
            f"--absolute names {format_list(unused)}, but the channels are {format_list(derivations)}."
        )
    relative = [name for name in find_arbitrary_unit_channels(list(derivations)) if name not in absolute]
    options = {"channels": list(derivations), "count": count, "relative": relative, "seed": seed}
    habitats = mapping.fit_cohort_habitats(visits, HabitatPlan.parse(options, "The habitats"), derivations)
    return _map_cohort(visits, habitats, derivations, smoothing, output, overwrite)


def demo_tissue(
    output: str | Path = "radloom-demo",
    *,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> TissueMaps:
    """Generate synthetic patients, train a voxel classifier on some, and map the others.

    Parameters
    ----------
    output
        The directory for the cohort. The maps go to its subdirectory `tissue-maps`.
    seed
        The random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    TissueMaps
        The class volumes, their changes between time points, and the problems.
    """
    output_directory = Path(output)
    tissue_cohort.write_phantom_cohort(output_directory, seed=seed, overwrite=overwrite)
    trained = train_tissue(
        output_directory / tissue_cohort.TRAINING,
        output_directory / tissue_cohort.POINTS,
        output_directory / "tissue-model",
        compare=True,
        repeats=DEMO_REPEATS,
        seed=seed,
        overwrite=overwrite,
        jobs=jobs,
        progress=progress,
    )
    with plan_report_outputs(
        output_directory / "tissue-model", [REPORT], _TRAINING_ORIGIN, (), overwrite
    ).stage() as staging_directory:
        render_tissue_report(trained, None, synthetic=True).write(staging_directory / REPORT)
    visits = Visits.read(output_directory / tissue_cohort.TREATED, RunContext.from_keywords(jobs, progress))
    return _map_cohort(
        visits, trained.model, dict.fromkeys(CHANNELS), 0, output_directory / DEMO_MAPS, overwrite, trained
    )


def _map_cohort(
    visits: Visits,
    model: Labeller,
    channels: ChannelDerivations,
    smoothing: float,
    output: str | Path | None,
    overwrite: bool,
    demo_training: TrainedTissue | None = None,
    model_file: Path | None = None,
) -> TissueMaps:
    model.check_smoothing(smoothing)
    visits.check(channels)
    if output is None:
        return mapping.map_cohort(visits, model, smoothing, channels, None)
    files = {visit: mapping.list_tissue_map_files(visit, model) for visit in visits.visits}
    names = [
        *(name for visit_files in files.values() for name in visit_files),
        MODEL,
        PROBLEMS,
        "volumes.csv",
        "changes.csv",
    ]
    # An earlier model's classes would pass for this one's.
    probability_prefixes = tuple(f"maps/{visit.name}/probability_" for visit in files)
    outputs = Outputs(
        Path(output),
        [*names, REPORT],
        "tissue-apply",
        [*visits.files, model_file],
        overwrite,
        lambda name: is_page_export(REPORT, name) or name.startswith(probability_prefixes),
    )
    with outputs.stage() as staging_directory:
        result = mapping.map_cohort(visits, model, smoothing, channels, staging_directory)
        _remove_failed_visits(staging_directory, files, result.views)
        tables = {PROBLEMS: result.problems, "volumes.csv": result.volumes, "changes.csv": result.changes}
        _write_results(
            staging_directory,
            tables,
            render_tissue_report(demo_training, result, synthetic=demo_training is not None),
            model,
        )
    return result


def _write_results(
    directory: Path, tables: Mapping[str, pd.DataFrame], report: Report, model: Labeller
) -> None:
    for name, table in tables.items():
        write_table(table, directory / name)
    report.write(directory / REPORT)
    save_labeller(model, directory / MODEL)


def _remove_failed_visits(
    directory: Path, files: Mapping[Visit, list[str]], finished: Collection[Visit]
) -> None:
    """A visit may have failed after it wrote some of its files."""
    for visit in files.keys() - finished:
        for name in files[visit]:
            (directory / name).unlink(missing_ok=True)
