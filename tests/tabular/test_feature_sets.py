from pathlib import Path

from radloom.tabular.feature_sets import FeatureSets, build_feature_sets


def test_a_set_holds_only_its_channels_and_what_belongs_to_none():
    columns = [f"{channel}__stat_mean" for channel in ("T1", "T2", "DWI", "T1+T2__matrix", "T1+DWI__matrix")]
    config = FeatureSets(channels=("T1", "T2"))
    sets = build_feature_sets([*columns, "morph_volume"], config, Path("x.csv"))
    assert sets == {
        "T1": ({columns[0], "morph_volume"}, 1),
        "T2": ({columns[1], "morph_volume"}, 1),
        "T1+T2": ({columns[0], columns[1], columns[3], "morph_volume"}, 2),
    }
