"""How much of each class a tumour holds, and how that changed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from radloom.imaging.parameter_maps import ADC
from radloom.tissue.base import UNMEASURED, TissueMap

VISIT_COLUMNS = ["patient_id", "lesion", "timepoint"]


def compute_composition(tissue_map: TissueMap) -> pd.DataFrame:
    """A row for each class, and one for unmeasured voxels, with each channel's unclipped mean and median.

    Fatty voxels have no ADC. A class in which most voxels lack a channel has no mean or median of it.
    """
    voxels = tissue_map.voxels
    values = voxels.values.copy()
    if (adc := voxels.find_column(ADC)) is not None:
        values[voxels.find_fat(), adc] = np.nan
    rows = []
    for label, name in (*enumerate(tissue_map.classes, 1), (0, UNMEASURED)):
        class_values = values[tissue_map.labels == label]
        row = {
            "class": name,
            "label": label,
            "voxels": len(class_values),
            "volume_ml": len(class_values) * voxels.reference.grid.voxel_volume / 1000,
            "share": len(class_values) / len(values),
        }
        for channel, column in zip(voxels.channels, class_values.T, strict=True):
            measured = column[~np.isnan(column)]
            is_mostly_measured = 2 * len(measured) > len(column)
            row[f"{channel}_mean"] = measured.mean() if is_mostly_measured else np.nan
            row[f"{channel}_median"] = np.median(measured) if is_mostly_measured else np.nan
        rows.append(row)
    return pd.DataFrame(rows)


def compute_changes(volumes: pd.DataFrame, pairs: Sequence[tuple[str, str, str, str]]) -> pd.DataFrame:
    """For each patient, lesion, earlier and later time point in `pairs`, every class's change."""
    keys = [*VISIT_COLUMNS[:2], "class"]
    measures = [name for name in volumes.columns if name not in (*VISIT_COLUMNS, "class", "label", "voxels")]
    requested = pd.DataFrame(pairs, columns=[*VISIT_COLUMNS[:2], "before", "after"], dtype=str)
    before, after = (
        volumes.rename(columns={"timepoint": visit} | {name: f"{name}_{visit}" for name in measures})
        for visit in ("before", "after")
    )
    merged = requested.merge(before).merge(after, on=[*keys, "after"])
    table = merged[[*requested.columns, "class"]].copy()
    for name in measures:
        table[f"{name}_before"], table[f"{name}_after"] = merged[f"{name}_before"], merged[f"{name}_after"]
        table[f"{name}_change"] = merged[f"{name}_after"] - merged[f"{name}_before"]
    return table
