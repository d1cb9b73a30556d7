"""Writing masks as a binary DICOM SEG."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloom import __version__
from radloom.core.geometry import Grid
from radloom.io.atomic import replace_atomically
from radloom.io.dicom.series import Frame, Stack, get_position

_SEGMENTATION_STORAGE_UID = "1.2.840.10008.5.1.4.1.1.66.4"
_COPIED_KEYWORDS = ("PatientID", "StudyInstanceUID", "StudyDate", "StudyTime", "FrameOfReferenceUID")
_EMPTY_KEYWORDS = (
    *("PatientName", "PatientBirthDate", "PatientSex", "ReferringPhysicianName", "StudyID"),
    *("AccessionNumber", "PositionReferenceIndicator", "ContentDescription", "ContentCreatorName"),
)


def write_segments(regions: Sequence[tuple[str, NDArray]], grid: Grid, stack: Stack, path: Path) -> None:
    """Write named arrays on `grid`, which is that of `stack`. Omits the patient's name and birth date."""
    from pydicom.dataset import FileMetaDataset
    from pydicom.uid import ExplicitVRLittleEndian, generate_uid

    now = datetime.now()
    organisation_uid = generate_uid()
    planes = [
        (number, slice_index)
        for number, (_, inside) in enumerate(regions, 1)
        for slice_index in np.flatnonzero(inside.any(axis=(1, 2))).tolist()
    ]
    corners = np.array([get_position(frame) for frame in stack.frames])
    slice_indices = np.linalg.solve(grid.affine[:3, :3], (corners - grid.affine[:3, 3]).T)[0]
    sources = dict(zip(slice_indices.round().astype(int).tolist(), stack.frames, strict=True))
    slice_spacing = _format_decimals([grid.voxel_volume / grid.spacing[1:].prod()])
    dataset = _build_dataset(
        SpecificCharacterSet="ISO_IR 192",
        **{keyword: stack.tags.get_text(keyword) for keyword in _COPIED_KEYWORDS},
        **dict.fromkeys(_EMPTY_KEYWORDS, ""),
        SOPClassUID=_SEGMENTATION_STORAGE_UID,
        SOPInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        Modality="SEG",
        SeriesNumber=1000,
        InstanceNumber=1,
        SeriesDescription="Segmentation",
        ContentLabel="SEGMENTATION",
        ContentDate=f"{now:%Y%m%d}",
        ContentTime=f"{now:%H%M%S}",
        Manufacturer="Radloom",
        ManufacturerModelName="Radloom",
        DeviceSerialNumber="0",
        SoftwareVersions=__version__,
        ImageType=["DERIVED", "PRIMARY"],
        SegmentationType="BINARY",
        SegmentsOverlap="UNDEFINED",
        SegmentSequence=[_build_segment_item(number, name) for number, (name, _) in enumerate(regions, 1)],
        ReferencedSeriesSequence=[
            _build_dataset(
                SeriesInstanceUID=stack.tags.get_text("SeriesInstanceUID"),
                ReferencedInstanceSequence=[
                    _build_dataset(**_build_reference(file.tags)) for file in stack.files
                ],
            )
        ],
        DimensionOrganizationSequence=[_build_dataset(DimensionOrganizationUID=organisation_uid)],
        DimensionIndexSequence=[
            _build_dataset(
                DimensionOrganizationUID=organisation_uid,
                DimensionIndexPointer=tag,
                FunctionalGroupPointer=group,
            )
            for tag, group in ((0x0062000B, 0x0062000A), (0x00200032, 0x00209113))  # Segment, then position.
        ],
        SharedFunctionalGroupsSequence=[
            _build_dataset(
                PlaneOrientationSequence=[
                    _build_dataset(ImageOrientationPatient=_format_decimals(grid.directions.T[:0:-1]))
                ],
                PixelMeasuresSequence=[
                    _build_dataset(
                        PixelSpacing=_format_decimals(grid.spacing[1:]),
                        SliceThickness=slice_spacing,
                        SpacingBetweenSlices=slice_spacing,
                    )
                ],
            )
        ],
        PerFrameFunctionalGroupsSequence=[
            _build_frame_item(number, slice_index, grid, sources.get(slice_index))
            for number, slice_index in planes
        ],
        **_build_pixel_attributes(
            np.array([regions[number - 1][1][slice_index] for number, slice_index in planes])
        ),
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    with replace_atomically(path) as temporary_path:
        dataset.save_as(temporary_path, enforce_file_format=True)


def _build_pixel_attributes(frames: NDArray) -> dict[str, Any]:
    packed = np.packbits(frames, bitorder="little").tobytes()
    return {
        **dict(zip(("NumberOfFrames", "Rows", "Columns"), frames.shape, strict=True)),
        **dict.fromkeys(("SamplesPerPixel", "BitsAllocated", "BitsStored"), 1),
        **dict.fromkeys(("HighBit", "PixelRepresentation"), 0),
        "PhotometricInterpretation": "MONOCHROME2",
        "LossyImageCompression": "00",
        "PixelData": packed + b"\0" * (len(packed) % 2),
    }


def _build_dataset(**attributes: Any) -> Any:
    from pydicom import Dataset

    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _format_decimals(values: Any) -> list[str]:
    return [f"{value:.9g}" for value in np.ravel(values)]


def _build_code_sequence(value: str, scheme: str, description: str) -> list[Any]:
    return [_build_dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=description)]


def _build_reference(tags: Any) -> dict[str, str]:
    return {f"Referenced{keyword}": tags.get_text(keyword) for keyword in ("SOPClassUID", "SOPInstanceUID")}


def _build_segment_item(number: int, name: str) -> Any:
    return _build_dataset(
        SegmentNumber=number,
        SegmentLabel=name.replace("\\", "/")[:64],
        SegmentAlgorithmType="SEMIAUTOMATIC",
        SegmentAlgorithmName="Radloom",
        SegmentedPropertyCategoryCodeSequence=_build_code_sequence("85756007", "SCT", "Tissue"),
        SegmentedPropertyTypeCodeSequence=_build_code_sequence("85756007", "SCT", "Tissue"),
    )


def _build_frame_item(number: int, slice_index: int, grid: Grid, source: Frame | None) -> Any:
    derivations = []
    if source is not None:
        image = _build_dataset(
            **_build_reference(source.tags),
            PurposeOfReferenceCodeSequence=_build_code_sequence(
                "121322", "DCM", "Source image for image processing operation"
            ),
            SpatialLocationsPreserved="YES",
        )
        if len(source.file.frames) > 1:
            image.ReferencedFrameNumber = source.number + 1
        derivation = _build_code_sequence("113076", "DCM", "Segmentation")
        derivations.append(_build_dataset(SourceImageSequence=[image], DerivationCodeSequence=derivation))
    return _build_dataset(
        DerivationImageSequence=derivations,
        FrameContentSequence=[_build_dataset(DimensionIndexValues=[number, slice_index + 1])],
        PlanePositionSequence=[
            _build_dataset(ImagePositionPatient=_format_decimals((grid.affine @ (slice_index, 0, 0, 1))[:3]))
        ],
        SegmentIdentificationSequence=[_build_dataset(ReferencedSegmentNumber=number)],
    )
