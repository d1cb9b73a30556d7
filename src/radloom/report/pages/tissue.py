"""The report on a tissue model, on a cohort's tissue maps, or on both."""

import pandas as pd

from radloom.imaging.parameter_maps import ADC, find_quantity
from radloom.io.dicom.series import group_by
from radloom.report.document import Report
from radloom.report.figures import tissue
from radloom.report.rendering import build_report
from radloom.study.tissue.mapping import TissueMaps
from radloom.study.tissue.training import TrainedTissue
from radloom.tissue.base import UNMEASURED, get_class_colours
from radloom.tissue.comparison import TRAINING_VOXELS
from radloom.tissue.model import METHODS


def render_tissue_report(
    trained: TrainedTissue | None, maps: TissueMaps | None, synthetic: bool = False
) -> Report:
    result = maps or trained
    assert result is not None
    model = result.model
    classes = [*model.classes, UNMEASURED]
    colours = dict(zip(classes, get_class_colours(classes), strict=True))
    measured = next((name for name in model.channels if find_quantity(name) is ADC), model.channels[0])
    relative = getattr(model, "relative", ())
    comparison = trained.comparison if trained else None
    return build_report(
        "tissue.html.jinja",
        # Export the per-tumour tables as one table each, with their patient ids.
        {"volumes": maps.volumes, "changes": maps.changes} if maps else {},
        synthetic=synthetic,
        model=model,
        trained=trained,
        maps=maps,
        colours=colours,
        titles={name: method.title for name, method in METHODS.items()},
        render_labels=lambda labels: tissue.render_label_map(labels, list(colours.values())),
        channel_title=tissue.format_channel_title,
        measured=measured,
        tumours=_group_by_tumour(maps) if maps else [],
        change_figures=[
            tissue.plot_changes(maps.changes, measure, title, colours)
            for measure, title in (
                ("volume_ml", "Volume (ml)"),
                (f"{measured}_median", f"Median {tissue.format_channel_title(measured)}"),
            )
            if maps and len(maps.changes)
        ],
        planes=[
            tissue.plot_decision_plane(plane, list(colours.values()), relative) for plane in result.planes
        ],
        comparison=comparison,
        accuracy_figure=comparison and tissue.plot_accuracies(comparison.summary),
        training_voxels=TRAINING_VOXELS,
        problems=pd.concat([source.problems for source in (trained, maps) if source]).to_dict("records"),
    )


def _group_by_tumour(maps: TissueMaps) -> list[dict[str, object]]:
    def group_rows(table: pd.DataFrame, time_column: str) -> dict[tuple[str, ...], list[dict]]:
        parts = table.groupby(["patient_id", "lesion", time_column], sort=False)
        return {key: rows.to_dict("records") for key, rows in parts}

    volumes = group_rows(maps.volumes, "timepoint")
    changes = group_rows(maps.changes, "after")
    tumours: list[dict[str, object]] = []
    for visits in group_by(maps.views, lambda visit: (visit.patient_id, visit.lesion)):
        keys = [tuple(visit.key.values()) for visit in visits]
        tumours.append(
            {
                "title": " · ".join(filter(None, keys[0][:2])),
                "side": max(max(maps.views[visit].size) for visit in visits),
                "visits": [
                    (visit.timepoint, maps.views[visit], volumes[key])
                    for visit, key in zip(visits, keys, strict=True)
                ],
                "changes": [changes[key] for key in keys if key in changes],
            }
        )
    return tumours
