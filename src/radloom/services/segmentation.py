"""Segmenting one lesion, or those in a table of points."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.core.diagnostics import Diagnostic, emit_diagnostic
from radloom.core.errors import RadloomError, format_list
from radloom.imaging.segmentation.region_growing import GrownLesion, grow_lesion
from radloom.io.images.files import ImageSource, read_image
from radloom.io.output_manifest import make_origin
from radloom.io.outputs import Outputs
from radloom.io.tables.files import find_column, read_table, write_table
from radloom.io.tables.number_parsing import to_numbers
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, Stage, no_progress
from radloom.runtime.mapping import Failure, map_items
from radloom.services.paths import get_sibling_path

_COLUMNS = ("patient_id", "image", "x", "y", "z", "diameter")


@dataclass(frozen=True)
class Point:
    """A row of a table of points. `lesion` counts those of its patient, modality and time point from 1."""

    patient_id: str
    lesion: int
    image: Path
    seed: tuple[float, ...]
    diameter: float
    other_columns: dict[str, str]
    series: str | None = None


@dataclass(frozen=True, eq=False)
class SegmentedLesions:
    """`table` has a row for each point, and is saved at `path`. A failed row has a `problem`."""

    table: pd.DataFrame
    path: Path

    @property
    def failure_count(self) -> int:
        return int((self.table["problem"] != "").sum())


def segment(image: ImageSource, seed: Sequence[float], diameter: float) -> GrownLesion:
    """Segment a lesion by region growing from a seed point.

    Parameters
    ----------
    image
        An image, its file or its DICOM directory.
    seed
        A point near the lesion's centre: x, y and z in LPS millimetres.
    diameter
        The lesion's longest diameter on the seed's slice, in millimetres.

    Returns
    -------
    GrownLesion
        The `mask`, and the `stops` that say why growth ended.
    """
    return grow_lesion(read_image(image), [float(value) for value in seed], diameter)


def read_points(path: Path) -> list[Point]:
    """The rows of a table of points. Its images' paths are relative to its directory."""
    table = read_table(path)
    columns = {name: find_column(table, name) for name in _COLUMNS}
    if missing := [name for name, column in columns.items() if column is None]:
        raise RadloomError(
            f"{path} lacks {format_list(missing)}. A table of points has {format_list(_COLUMNS)}."
        )
    numbers = to_numbers(table[[columns[name] for name in _COLUMNS[2:]]], path)[0].to_numpy()
    series_column = find_column(table, "image_series")
    points: list[Point] = []
    lesion_counts: Counter[tuple[str, ...]] = Counter()
    visit_columns = [
        name
        for name in (find_column(table, "modality", "channel", "sequence"), find_column(table, "timepoint"))
        if name
    ]
    for number, (_, row) in enumerate(table.iterrows(), 1):
        patient, image, *cells = (row.pop(column) for column in columns.values())
        if not patient or not image:
            raise RadloomError(f"Point {number} of {path} has no patient_id or no image. Fill in both.")
        *seed, diameter = values = numbers[number - 1].tolist()
        if not np.isfinite(values).all():
            raise RadloomError(
                f"Point {number} of {path} has {format_list(cells)} as x, y, z and diameter. Give four "
                "numbers."
            )
        visit = (patient, *row[visit_columns])
        lesion_counts[visit] += 1
        series = (row[series_column] or None) if series_column else None
        points.append(
            Point(
                patient, lesion_counts[visit], path.parent / image, tuple(seed), diameter, dict(row), series
            )
        )
    if not points:
        raise RadloomError(f"{path} has no points. Add a row for each lesion.")
    return points


def write_segmentation(
    image: str | Path,
    seed: Sequence[float],
    diameter: float,
    output: str | Path,
    *,
    series: str | None = None,
    overwrite: bool = False,
) -> GrownLesion:
    """Write the mask that `segment` grows, and an overlay for visual review.

    Parameters
    ----------
    image
        An image file or DICOM directory.
    seed
        A point near the lesion's centre: x, y and z in LPS millimetres.
    diameter
        The lesion's longest diameter on the seed's slice, in millimetres.
    output
        The mask file. The overlay goes beside it, as PNG.
    series
        The series, if the DICOM directory has several.
    overwrite
        Replace files that were edited, or that this call did not write.

    Returns
    -------
    GrownLesion
        As from `segment`.
    """
    image = Path(image)
    output = Path(output)
    origin = make_origin("segment", image, series)
    outputs = Outputs.from_paths([output, get_sibling_path(output, ".png")], origin, [image], overwrite)
    with outputs.stage() as staging_directory:
        return _segment_to_file(image, series, seed, diameter, staging_directory / output.name)


def segment_points(
    table: str | Path,
    output: str | Path,
    *,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> SegmentedLesions:
    """Segment each lesion in a table of points. A lesion that fails does not stop the others.

    Parameters
    ----------
    table
        A file with the columns patient_id, image, x, y, z and diameter.
    output
        The directory for the masks, their overlays and lesions.csv.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    SegmentedLesions
        The table of lesions, which is also a cohort file.
    """
    context = RunContext.from_keywords(jobs, progress)
    table = Path(table)
    output_directory = Path(output)
    points = read_points(table)
    lesions_path = output_directory / "lesions.csv"
    # The row number distinguishes patients whose ids give the same file name.
    mask_paths = [
        output_directory / "{}_{}.nii.gz".format(number, re.sub(r"[^\w-]", "_", point.patient_id))
        for number, point in enumerate(points, 1)
    ]
    overlay_paths = [get_sibling_path(path, ".png") for path in mask_paths]
    images = [point.image for point in points]
    outputs = Outputs.from_paths(
        [*mask_paths, *overlay_paths, lesions_path],
        make_origin("segment", table),
        [table, *images],
        overwrite,
    )
    rows: list[dict[str, object]] = [
        {"patient_id": point.patient_id, "lesion": point.lesion, **point.other_columns}
        | {"image": os.path.relpath(point.image.resolve(), output_directory.resolve())}
        | {"mask": "", "volume_ml": None, "stopped": "", "problem": ""}
        for point in points
    ]
    with outputs.stage() as staging_directory:
        tasks = [
            (point, staging_directory / path.name) for point, path in zip(points, mask_paths, strict=True)
        ]
        for index, cells, diagnostics in map_items(_segment_point, tasks, context, Stage.SEGMENT, images):
            point, staged_mask = tasks[index]
            patient_id = point.patient_id
            for diagnostic in diagnostics:
                emit_diagnostic(
                    replace(diagnostic, message=f"{patient_id}: {diagnostic.message}", patient_id=patient_id)
                )
            if isinstance(cells, Failure):
                staged_mask.unlink(missing_ok=True)
                rows[index]["problem"] = cells.message
                emit_diagnostic(
                    Diagnostic("error", "lesion_failed", f"{patient_id}: {cells.message}", patient_id)
                )
            else:
                rows[index] |= cells
        lesions = pd.DataFrame(rows)
        write_table(lesions, staging_directory / lesions_path.name)
    return SegmentedLesions(lesions, lesions_path)


def _segment_to_file(
    source: Path, series: str | None, seed: Sequence[float], diameter: float, output: Path
) -> GrownLesion:
    from radloom.imaging.mask_export import write_mask
    from radloom.io.images.volume_listing import choose_volume
    from radloom.report.figures.segmentation import draw_lesion

    image = read_image(source, series=series)
    lesion = segment(image, seed, diameter)
    like = choose_volume(source, series, None) if output.suffix.lower() == ".dcm" else image
    write_mask(lesion.mask, output, like=like)
    draw_lesion(image, lesion, get_sibling_path(output, ".png"))
    return lesion


def _segment_point(task: tuple[Point, Path]) -> dict[str, object]:
    """A point's cells of the table of lesions."""
    point, mask = task
    lesion = _segment_to_file(point.image, point.series, point.seed, point.diameter, mask)
    return {"mask": mask.name, "volume_ml": lesion.volume_ml, "stopped": lesion.describe_stops()}
