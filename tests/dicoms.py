"""Small synthetic DICOM files for tests, written with pydicom alone."""

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid

AXIAL = (1, 0, 0, 0, 1, 0)
FRAME = "1.2.3.4"
_CLASSES = {
    "CT": "2",
    "MR": "4",
    "PT": "128",
    "DX": "1.1",
    "SEG": "66.4",
    "RTSTRUCT": "481.3",
    "NM": "20",
    "US": "6.1",
    "RTDOSE": "481.2",
    "RTIMAGE": "481.1",
}


def build_dataset(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def format_decimals(values):
    return [f"{value:.9g}" for value in np.ravel(values)]


def build_private_block(group, creator, elements, block=0x10):
    """Entries for `private`. `elements` maps an offset in the block to its VR and value."""
    start = (group << 16) | (block << 8)
    return [((group << 16) | block, "LO", creator), *((start | key, *elements[key]) for key in elements)]


def build_real_world_mapping(unit, slope=None, intercept=0, limits=None, table=None):
    code = build_dataset(
        **{"CodeValue" if len(unit) <= 16 else "LongCodeValue": unit}, CodingSchemeDesignator="UCUM"
    )
    mapping = build_dataset(MeasurementUnitsCodeSequence=[code], RealWorldValueLUTData=table)
    if slope is not None:
        mapping.RealWorldValueSlope = slope
        mapping.RealWorldValueIntercept = intercept
    if limits:
        representation = "SS" if limits[0] < 0 else "US"
        mapping.add_new("RealWorldValueFirstValueMapped", representation, limits[0])
        mapping.add_new("RealWorldValueLastValueMapped", representation, limits[1])
    return mapping


def save(path, pixels=None, syntax=ExplicitVRLittleEndian, private=(), **attributes):
    modality = attributes.setdefault("Modality", "CT")
    defaults = {
        "SOPClassUID": UID(f"1.2.840.10008.5.1.4.1.1.{_CLASSES[modality]}"),
        "SOPInstanceUID": generate_uid(),
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": FRAME,
        "PatientID": "P1",
    }
    if pixels is not None:
        defaults |= {
            "Rows": pixels.shape[-2],
            "Columns": pixels.shape[-1],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 8 * pixels.itemsize,
            "BitsStored": 8 * pixels.itemsize,
            "HighBit": 8 * pixels.itemsize - 1,
            "PixelRepresentation": int(pixels.dtype.kind == "i"),
            "PixelData": pixels.tobytes(),
        }
    dataset = build_dataset(**defaults | attributes)
    for tag, representation, value in private:
        dataset.add_new(tag, representation, value)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_series(directory, array=None, positions=None, orientation=AXIAL, each=None, name="", **attributes):
    """`positions` are points or heights. `each` has, for some keywords, a value for each slice."""
    positions = range(len(array)) if positions is None else positions
    array = np.full((len(positions), 4, 4), 9) if array is None else array
    attributes = {"SeriesInstanceUID": generate_uid(), "PixelSpacing": [1, 1]} | attributes
    # File names run against the positions, as they may in an export.
    for index, (pixels, position) in enumerate(zip(array, positions, strict=True)):
        slice_attributes = {
            "InstanceNumber": index + 1,
            "ImagePositionPatient": format_decimals((0, 0, position) if np.isscalar(position) else position),
            "ImageOrientationPatient": format_decimals(orientation),
        } | {keyword: values[index] for keyword, values in (each or {}).items()}
        save(directory / f"{name}{99 - index}", pixels.astype(np.int16), **attributes | slice_attributes)
    return directory


def build_square(low, high, z=0):
    return np.array([(low, low, z), (high, low, z), (high, high, z), (low, high, z)], float)


def save_contours(path, structures, frame=FRAME, series=None, closed_type="CLOSED_PLANAR", **attributes):
    """`structures` maps a name to its contours. Their numbers, and the order of the lists, are shuffled."""
    numbers = {name: 10 - index for index, name in enumerate(structures)}
    study = build_dataset(RTReferencedSeriesSequence=[build_dataset(SeriesInstanceUID=series)])

    def build_contour(points):
        kind = "POINT" if len(points) == 1 else closed_type
        return build_dataset(
            ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=format_decimals(points)
        )

    return save(
        path,
        Modality="RTSTRUCT",
        FrameOfReferenceUID=None,
        ReferencedFrameOfReferenceSequence=[
            build_dataset(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            build_dataset(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for name, number in numbers.items()
        ],
        ROIContourSequence=[
            build_dataset(
                ReferencedROINumber=numbers[name], ContourSequence=[*map(build_contour, contours)] or None
            )
            for name, contours in reversed(structures.items())
        ],
        **attributes,
    )


def save_frames(path, pixels, positions, orientation=AXIAL, each=None, **attributes):
    """One multi-frame file. `each` has further functional groups for each frame."""
    shared = build_dataset(
        PlaneOrientationSequence=[build_dataset(ImageOrientationPatient=format_decimals(orientation))],
        PixelMeasuresSequence=[
            build_dataset(PixelSpacing=[1, 1], SliceThickness=attributes.pop("thickness", 1))
        ],
    )
    frames = [
        build_dataset(
            PlanePositionSequence=[build_dataset(ImagePositionPatient=format_decimals(position))], **groups
        )
        for position, groups in zip(positions, each or [{}] * len(positions), strict=True)
    ]
    return save(
        path,
        pixels,
        NumberOfFrames=len(frames),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
        **attributes,
    )


def save_segments(path, pixels, positions, names=("one",), **attributes):
    """A fractional SEG whose frames all belong to the first segment."""
    segment_reference = {"SegmentIdentificationSequence": [build_dataset(ReferencedSegmentNumber=1)]}
    return save_frames(
        path,
        pixels.astype(np.uint8) * np.uint8(255),
        positions,
        each=[segment_reference] * len(positions),
        Modality="SEG",
        SegmentationType="FRACTIONAL",
        MaximumFractionalValue=255,
        SegmentSequence=[
            build_dataset(SegmentNumber=number, SegmentLabel=name) for number, name in enumerate(names, 1)
        ],
        **attributes,
    )
