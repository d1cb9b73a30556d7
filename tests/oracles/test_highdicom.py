"""The DICOM SEG files that Radloom writes, read by highdicom."""

import highdicom
import numpy as np
from dicoms import save_series

import radloom


def test_highdicom_reads_overlapping_segments_on_a_coronal_series(tmp_path):
    arrays = np.zeros((2, 12, 11, 9), bool)
    arrays[0, 1:4, 1:4, 1:4] = True
    arrays[1, 2:6, 2:6, 2:6] = True
    positions = [(3, 4 + 2 * index, 5) for index in range(12)]
    series = save_series(tmp_path / "ct", arrays[0], positions, (0, 0, 1, 1, 0, 0), PixelSpacing=[1, 3])
    grid = radloom.read_image(series).grid
    masks = [
        radloom.Mask(arrays[0], grid, name="Ödem").upright(),
        radloom.Mask(arrays[1], grid, name="rim"),
    ]
    radloom.write_mask(masks, tmp_path / "seg.dcm", like=series)

    uids = [file.tags["SOPInstanceUID"] for file in radloom.list_volumes(series)[0].stack.files]
    segmentation = highdicom.seg.segread(tmp_path / "seg.dcm")
    pixels = segmentation.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    np.testing.assert_array_equal(np.moveaxis(pixels, -1, 0), arrays)
