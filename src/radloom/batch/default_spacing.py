"""Fitting a default preset's voxel spacing to scans that are much finer, such as micro-CT."""

from collections.abc import Sequence
from statistics import geometric_mean, median_high

from radloom.cohort.cases import Case, Cohort
from radloom.core.diagnostics import suppress_diagnostics
from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid
from radloom.extraction.presets import get_default_settings
from radloom.extraction.settings import Settings
from radloom.imaging.resample import format_spacing
from radloom.io.dicom.stacks import compute_layout
from radloom.io.errors import translate_read_errors
from radloom.io.images.formats import read_geometry
from radloom.io.images.volume_listing import is_dicom_source, list_volumes

Spacing = Sequence[float | None]
"""Millimetres along x, y and z. `None` for an axis of one voxel."""

_MAX_TYPICAL_RATIO = 3.001
"""Presets coarsen clinical scans by up to this much along an axis, as a geometric mean."""
_MAX_CASE_RATIO = 4.001
_SCREENING_COUNT = 5
_SAMPLE_COUNT = 51


def fit_default_settings(settings: Settings, cohort: Cohort, channel: str) -> Settings:
    """Fit the spacing of a default preset to the channel's scans. Return other `settings` unchanged."""
    if settings.selection != "default" or settings.resample is None:
        return settings
    resample = settings.resample
    assert not isinstance(resample.spacing, tuple)
    spacing = choose_spacing(resample.spacing, cohort, channel)
    fitted = settings.model_copy(update={"resample": resample.model_copy(update={"spacing": spacing})})
    return fitted.with_selection("fitted")


def choose_spacing(
    default: float, cohort: Cohort, channel: str
) -> float | tuple[float | None, float | None, float | None]:
    """Return `default` if it suits the channel's scans, and otherwise their median spacing."""
    cases = _list_scans(cohort, channel)
    # Reading every header would delay the start of a large cohort.
    if not any(_is_too_fine(grid, default) for grid in _read_grids(cases, _SCREENING_COUNT)):
        return default
    grids = _read_grids(cases, _SAMPLE_COUNT)
    if 2 * sum(_is_too_fine(grid, default) for grid in grids) <= len(grids):
        return default
    if len({grid.slice_axis for grid in grids}) > 1:
        return _round_spacing(median_high(geometric_mean(filter(None, _get_spacing(grid))) for grid in grids))
    x, y, z = (_round_spacing(median_high(grid.spacing[axis] for grid in grids)) for axis in (2, 1, 0))
    return x if x == y == z else (x, y, z)


def is_preset_suitable(cohort: Cohort, channel: str) -> bool:
    """Whether the channel's default preset suits every one of its scans unchanged."""
    resample = get_default_settings(channel).resample
    if resample is None:
        return True
    assert not isinstance(resample.spacing, tuple)
    cases = _list_scans(cohort, channel)
    return choose_spacing(resample.spacing, cohort, channel) == resample.spacing and all(
        _compute_ratio(resample.spacing, _get_spacing(grid)) <= _MAX_CASE_RATIO
        for grid in _read_grids(cases, len(cases))
    )


def describe_spacing_conflict(settings: Settings, spacing: Spacing) -> str | None:
    """Why an image is too fine for its channel's default preset, if it is."""
    if settings.selection == "requested" or settings.resample is None:
        return None
    target = settings.resample.spacing
    if _compute_ratio(target, spacing) <= _MAX_CASE_RATIO:
        return None
    return (
        f"has voxels of {format_spacing(spacing)} mm, and resampling to its channel's "
        f"{format_spacing(target)} mm would discard most of its resolution. Choose the spacing with "
        "--settings (`settings` in a study), or give it a channel of its own."
    )


def _compute_ratio(target: float | Spacing, spacing: Spacing) -> float:
    targets = target if isinstance(target, Sequence) else [target] * 3
    ratios = [
        target_step / step for target_step, step in zip(targets, spacing, strict=True) if target_step and step
    ]
    return geometric_mean(ratios or [1])


def _is_too_fine(grid: Grid, target: float) -> bool:
    if grid.in_pixels:
        return True  # The pixel size is unknown, so a spacing in millimetres does not apply.
    return _compute_ratio(target, _get_spacing(grid)) > _MAX_TYPICAL_RATIO


def _get_spacing(grid: Grid) -> Spacing:
    return [step if size > 1 else None for step, size in zip(grid.spacing, grid.shape, strict=True)][::-1]


def _round_spacing(step: float) -> float:
    """Round `step` to the single precision of image headers."""
    return float(f"{step:.7g}")


def _list_scans(cohort: Cohort, channel: str) -> list[Case]:
    """One case for each image, in an order that does not depend on that of the cohort's rows."""
    scans = {
        (str(case.image), case.image_series or ""): case
        for case in cohort.cases
        if case.channel == channel and case.image
    }
    return [scans[key] for key in sorted(scans)]


def _read_grids(cases: Sequence[Case], max_count: int) -> list[Grid]:
    """Return the canonical grids of up to `max_count` evenly spaced cases, skipping unreadable ones."""
    count = min(len(cases), max_count)
    grids = []
    for index in range(count):
        case = cases[index * len(cases) // count]
        try:
            with suppress_diagnostics(), translate_read_errors(case.image):
                grid = _read_grid(case)
        except RadloomError:  # The case reports it when it is measured.
            continue
        if max(grid.shape) > 1:
            grids.append(grid if grid.in_pixels else grid.upright())
    return grids


def _read_grid(case: Case) -> Grid:
    path = case.get_path("image")
    if not is_dicom_source(path):
        return read_geometry(path)[0]
    volume = list_volumes(path, case.image_series)[0]
    assert volume.stack is not None
    return compute_layout(volume.stack, volume.source, fill_gaps=True).grid
