import os
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from radloom.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The directory of real data. Under RADLOOM_REQUIRE_DATA, its absence is a failure and not a skip."""
    directory = os.environ.get("RADLOOM_REFERENCE_DATA")
    if directory and Path(directory).is_dir():
        return Path(directory).resolve()
    abort = pytest.fail if os.environ.get("RADLOOM_REQUIRE_DATA") else pytest.skip
    return abort("RADLOOM_REFERENCE_DATA does not name a directory")


@pytest.fixture(scope="session")
def dicom_data(reference_data, tmp_path_factory):
    """The DICOM examples, all unpacked in one directory."""
    directory = tmp_path_factory.mktemp("dicom")
    for archive in (reference_data / "dicom").glob("*.tar.xz"):
        with tarfile.open(archive) as tar:
            tar.extractall(directory, filter="data")
    (directory / "glioma_t2").mkdir()
    for file in (reference_data / "dicom/glioma_t2").iterdir():
        shutil.copyfile(file, directory / "glioma_t2" / file.name)
    return directory


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def command(capsys):
    """Run `radloom` in this process; gives its `status`, `out` and `err`."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code or 0, out=out, err=err)

    return run
