"""Time reading a DICOM series, by Radloom and by SimpleITK's series reader, in turn.

    python benchmarks/reading.py [FOLDER]...

Without folders, it reads series from the reference data in RADLOOM_REFERENCE_DATA.
"""

import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import SimpleITK as sitk

import radloom
from radloom.io.dicom.files import clear_header_cache

ARCHIVES = ("sts_001_pet", "sts_001_mr_t1", "prostate_adc")
ROUNDS = 7


def read_with_radloom(directory, suv="bw"):
    clear_header_cache()
    return radloom.read_image(directory, suv=suv)


def read_with_itk(directory):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))


def compare(directory):
    image = read_with_radloom(directory, "none")
    expected = radloom.read_image(read_with_itk(directory))
    np.testing.assert_allclose(image.array, expected.array, rtol=1e-6)
    np.testing.assert_allclose(image.grid.affine, expected.grid.affine, atol=0.01)
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory))
    readers = (read_with_radloom, read_with_itk, lambda _: sitk.ReadImage(names))
    seconds = [[] for _ in readers]
    for _ in range(ROUNDS):
        for read, times in zip(readers, seconds, strict=True):
            start = time.process_time()
            read(directory)
            times.append(time.process_time() - start)
    radloom_seconds, itk_seconds, presorted_seconds = map(median, seconds)
    size = " × ".join(map(str, image.grid.shape[::-1]))
    print(
        f"| {image.modality}, {size} | {radloom_seconds:.3f} | {itk_seconds:.3f} | "
        f"{itk_seconds / radloom_seconds:.1f}× | "
        f"{presorted_seconds:.3f} | {presorted_seconds / radloom_seconds:.1f}× |"
    )


def main():
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    print("| Series | Radloom, s | SimpleITK, s | Ratio | SimpleITK given sorted names, s | Ratio |")
    print("|---|---|---|---|---|---|")
    for directory in sys.argv[1:]:
        compare(Path(directory))
    for name in () if sys.argv[1:] else ARCHIVES:
        archive_path = Path(os.environ["RADLOOM_REFERENCE_DATA"]) / "dicom" / f"{name}.tar.xz"
        with tempfile.TemporaryDirectory() as temporary_path, tarfile.open(archive_path) as archive:
            archive.extractall(temporary_path, filter="data")
            compare(Path(temporary_path) / name / "image")


if __name__ == "__main__":
    main()
