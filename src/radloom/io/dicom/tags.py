"""The DICOM attributes that Radloom reads, as one flat mapping of built-in values."""

from functools import cache
from math import isfinite
from typing import Any

import numpy as np

from radloom.io.dicom.private import BLOCK_MASK, DEFAULT_BLOCK, PRIVATE_ATTRIBUTES, identify_vendor

_KEYWORDS = """
    SOPClassUID SOPInstanceUID StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID Modality
    PatientID PatientName PatientBirthDate PatientSex PatientWeight PatientSize
    IssuerOfPatientID OtherPatientNames PatientBirthName
    StudyDate StudyTime SeriesDate SeriesTime AcquisitionDate AcquisitionTime AcquisitionDateTime
    ContentDate ContentTime FrameAcquisitionDateTime
    SeriesNumber SeriesDescription ProtocolName AcquisitionNumber InstanceNumber ImageType FrameType
    ImagePositionPatient ImageOrientationPatient PixelSpacing ImagerPixelSpacing SliceThickness
    SpacingBetweenSlices GridFrameOffsetVector
    Rows Columns NumberOfFrames SamplesPerPixel PlanarConfiguration PhotometricInterpretation BitsAllocated
    BitsStored PixelRepresentation PixelPaddingValue LossyImageCompression LUTDescriptor
    RescaleSlope RescaleIntercept RescaleType DoseGridScaling RealWorldValueSlope RealWorldValueIntercept
    EchoTime EffectiveEchoTime InversionTime DiffusionBValue DiffusionGradientOrientation StackID
    TemporalPositionIdentifier TemporalPositionIndex TriggerTime
    Units SUVType CorrectedImage DecayCorrection DecayCorrectionDateTime FrameReferenceTime
    ActualFrameDuration Radiopharmaceutical RadiopharmaceuticalStartTime RadiopharmaceuticalStartDateTime
    RadionuclideTotalDose RadionuclideHalfLife
    SegmentationType SegmentationFractionalType MaximumFractionalValue ReferencedSegmentNumber
    Manufacturer ManufacturerModelName SoftwareVersions InstitutionName ContrastBolusAgent KVP
    XRayTubeCurrent Exposure SpiralPitchFactor ConvolutionKernel ReconstructionMethod MagneticFieldStrength
    RepetitionTime FlipAngle ScanningSequence EchoTrainLength NumberOfAverages ReceiveCoilName
    TimezoneOffsetFromUTC FrameReferenceDateTime FrameAcquisitionDuration DecayCorrected AttenuationCorrected
    SeriesType RadiopharmaceuticalAgentNumber FrameAcquisitionNumber
    PixelPaddingRangeLimit FloatPixelPaddingValue FloatPixelPaddingRangeLimit DoubleFloatPixelPaddingValue
    DoubleFloatPixelPaddingRangeLimit DoseUnits CodeValue LongCodeValue RealWorldValueFirstValueMapped
    RealWorldValueLastValueMapped RealWorldValueLUTData
    PixelSpacingCalibrationType EstimatedRadiographicMagnificationFactor DistanceSourceToDetector
    DistanceSourceToPatient ObjectPixelSpacingInCenterOfBeam NominalScannedPixelSpacing PixelAspectRatio
    ImagePlanePixelSpacing RTImageSID RadiationMachineSAD RegionSpatialFormat PhysicalUnitsXDirection
    PhysicalUnitsYDirection PhysicalDeltaX PhysicalDeltaY
    RegionLocationMinX0 RegionLocationMinY0 RegionLocationMaxX1 RegionLocationMaxY1
    FrameTime FrameTimeVector TimeSliceVector AngularViewVector
    SliceVector EnergyWindowVector DetectorVector TotalPixelMatrixRows
    DiffusionDirectionality ComplexImageComponent SequenceName ImageComments
"""
# The first item of each of these is merged into the enclosing dataset.
_FLATTENED_SEQUENCES = """
    SharedFunctionalGroupsSequence PlanePositionSequence PlaneOrientationSequence PixelMeasuresSequence
    PixelValueTransformationSequence MeasurementUnitsCodeSequence FrameContentSequence ModalityLUTSequence
    SegmentIdentificationSequence MREchoSequence MRDiffusionSequence DiffusionGradientDirectionSequence
    MRImageFrameTypeSequence MRTimingAndRelatedParametersSequence MRAveragesSequence MRReceiveCoilSequence
    CTImageFrameTypeSequence CTReconstructionSequence CTXRayDetailsSequence DetectorInformationSequence
    UnassignedSharedConvertedAttributesSequence UnassignedPerFrameConvertedAttributesSequence
    RadiopharmaceuticalInformationSequence RadiopharmaceuticalUsageSequence PETFrameTypeSequence
    ParametricMapFrameTypeSequence FramePixelDataPropertiesSequence ProjectionPixelCalibrationSequence
"""
# Every item of each of these is kept, as a list of `Tags` under the sequence's keyword.
_LISTED_SEQUENCES = (
    "RealWorldValueMappingSequence SequenceOfUltrasoundRegions RadiopharmaceuticalInformationSequence"
)
_FLATTENED_KEYWORDS = frozenset(_FLATTENED_SEQUENCES.split())
_LISTED_KEYWORDS = frozenset(_LISTED_SEQUENCES.split())
_NUMERIC_TEXT_VRS = ("DS", "IS")
_BINARY_DTYPES = {"US": "u2", "SS": "i2", "UL": "u4", "SL": "i4", "FL": "f4", "FD": "f8"}


class Tags(dict[str, Any]):
    """Values by DICOM keyword: text, a tuple of numbers, or a list of items. An empty attribute is absent."""

    def get_text(self, *keywords: str) -> str:
        """The first of `keywords` that has a value, or ""."""
        value = next((self[keyword] for keyword in keywords if keyword in self), "")
        return value if isinstance(value, str) else "\\".join(f"{number:.10g}" for number in value)

    def get_numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        value = self.get(keyword)
        return value if isinstance(value, tuple) and len(value) == count else None

    def get_number(self, *keywords: str) -> float | None:
        for keyword in keywords:
            if isinstance(value := self.get(keyword), tuple):
                return value[0]
        return None

    def get_integer(self, keyword: str, default: int = 0) -> int:
        return default if (value := self.get_number(keyword)) is None else int(value)

    def get_stored_value(self, keyword: str, image: Tags) -> float | None:
        """A "US or SS" attribute with the sign of `image`'s pixels, which implicit VR does not record."""
        value = self.get_number(keyword)
        if value is None or image.get_integer("BitsAllocated") > 16:
            return value
        value %= 2**16
        return value - 2**16 if image.get_integer("PixelRepresentation") and value >= 2**15 else value

    @property
    def vendor(self) -> str:
        return identify_vendor(self.get_text("Manufacturer"))

    def __repr__(self) -> str:
        return f"<{len(self)} DICOM attributes>"  # They include the patient's name.


@cache
def get_tag_dictionary() -> dict[int, tuple[str, str]]:
    from pydicom.datadict import dictionary_VR, tag_for_keyword

    keywords = (_KEYWORDS + _FLATTENED_SEQUENCES + _LISTED_SEQUENCES).split()
    return {tag_for_keyword(keyword) or 0: (keyword, dictionary_VR(keyword)[:2]) for keyword in keywords}


def flatten_dataset(dataset: Any, vendor: str = "") -> Tags:
    """The required attributes of a pydicom dataset, decoded from raw bytes, which is several times faster.

    `vendor` is that of the enclosing dataset, if `dataset` is an item of a sequence.
    """
    tags = Tags()
    public_attributes = get_tag_dictionary()
    for element in list(dataset.values()):
        tag = int(element.tag)
        attribute = public_attributes.get(tag)
        if attribute is None and tag & BLOCK_MASK in PRIVATE_ATTRIBUTES:
            attribute = _identify_private_attribute(dataset, tag, tags.vendor or vendor)
        if attribute is None:
            continue
        keyword, representation = attribute
        if representation == "SQ":
            _add_sequence(tags, keyword, dataset, tag, tags.vendor or vendor)
        elif value := _decode_value(dataset, element, representation):
            tags[keyword] = value
    return tags


def _identify_private_attribute(dataset: Any, tag: int, vendor: str) -> tuple[str, str] | None:
    """The keyword and value representation of `tag`, if the expected creator reserves its block."""
    attribute = PRIVATE_ATTRIBUTES[tag & BLOCK_MASK]
    block = (tag >> 8) & 0xFF
    if block < DEFAULT_BLOCK:
        return None
    element = dataset.get_item((attribute.group << 16) | block)
    if creator := element is not None and _decode_value(dataset, element, "LO"):
        is_match = str(creator).upper() == attribute.creator
    else:
        # Some anonymisers remove the creator but keep its elements.
        is_match = block == DEFAULT_BLOCK and vendor == attribute.vendor
    return (attribute.keyword, attribute.value_representation) if is_match else None


def _add_sequence(tags: Tags, keyword: str, dataset: Any, tag: int, vendor: str) -> None:
    if keyword == "PhilipsFrameSequence":
        # A classic file has the scale slope at its top level. The item's other attributes conflict
        # with the public ones: its position differs by half a voxel.
        if "SOPClassUID" not in tags and dataset[tag].VR == "SQ" and dataset[tag].value:
            private_tags = flatten_dataset(dataset[tag].value[0], vendor)
            tags.update({key: private_tags[key] for key in private_tags.keys() & {"PhilipsScaleSlope"}})
        return
    items = dataset[tag].value
    if items and keyword in _LISTED_KEYWORDS:
        tags[keyword] = [flatten_dataset(item, vendor) for item in items]
    if items and keyword in _FLATTENED_KEYWORDS:
        tags.update(flatten_dataset(items[0], vendor))


def _decode_value(dataset: Any, element: Any, representation: str) -> str | tuple[float, ...] | None:
    raw = element.value
    if not raw:
        return None
    if not element.is_raw:
        return (float(raw),) if isinstance(raw, int | float) else str(raw)
    if (representation in _BINARY_DTYPES or representation in _NUMERIC_TEXT_VRS) and (
        element.VR in _BINARY_DTYPES or element.VR in _NUMERIC_TEXT_VRS
    ):
        representation = element.VR  # An explicit value representation overrides the dictionary's.
    if representation in _BINARY_DTYPES:
        dtype = np.dtype(("<" if element.is_little_endian else ">") + _BINARY_DTYPES[representation])
        return tuple(np.frombuffer(raw, dtype, len(raw) // dtype.itemsize).tolist())
    raw = raw.strip(b" \0")
    if representation in _NUMERIC_TEXT_VRS:
        try:
            numbers = tuple(map(float, raw.split(b"\\")))
            if all(map(isfinite, numbers)):
                return numbers
        except ValueError:
            pass  # It stays text, so that callers can distinguish a malformed value from a missing one.
    elif not raw.isascii() or b"\x1b" in raw:
        return str(dataset[element.tag].value)
    return raw.decode("latin-1")
