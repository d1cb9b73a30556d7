from radloom.io.yaml_files import read_yaml


def test_integers_are_decimal(tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text("width: 025\nlow: -0100\nratio: 1:30\nsize: 1_000\n")
    assert read_yaml(path) == {"width": 25, "low": -100, "ratio": "1:30", "size": 1000}
