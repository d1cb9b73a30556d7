"""The stored values of a DICOM file's frames."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.io.dicom import codecs
from radloom.io.dicom.files import DicomFile
from radloom.io.dicom.sequence_cache import END_OF_ITEMS, UNDEFINED_LENGTH
from radloom.io.errors import translate_read_errors

_DEFLATED_SYNTAX = "1.2.840.10008.1.2.1.99"


def is_lossy(file: DicomFile) -> bool:
    return file.syntax in codecs.ALWAYS_LOSSY or file.tags.get_text("LossyImageCompression") == "01"


def iter_stored_frames(file: DicomFile, indices: Sequence[int]) -> Iterator[NDArray]:
    """Decode the frames at `indices`, one at a time. A colour frame has a last axis of RGB samples."""
    with translate_read_errors(file.path):
        decoder = _get_file_decoder(file)
        data = _read_pixel_data(file)
    for index in indices:
        with translate_read_errors(file.path):
            if file.tags.get_integer("BitsAllocated") == 1 and decoder.is_native:
                frame = _unpack_binary_frame(file, data, index)
            else:
                frame = decoder.as_array(data, index=index, **_get_decoder_options(file))[0]
        yield frame


def _read_pixel_data(file: DicomFile) -> bytes:
    if file.syntax == _DEFLATED_SYNTAX:
        from pydicom import dcmread

        return dcmread(file.path)[str(file.pixel_keyword)].value
    with file.path.open("rb", buffering=0) as stream:
        stream.seek(file.pixel_offset - 4)
        byte_order: Any = "big" if file.syntax == "1.2.840.10008.1.2.2" else "little"
        length = int.from_bytes(stream.read(4), byte_order)
        data = stream.readall()[:length]
    # A JPEG decoder would silently fill in the missing part.
    if length == UNDEFINED_LENGTH and END_OF_ITEMS not in data:
        raise EOFError("its compressed pixels are cut short")
    return data


def _get_decoder_options(file: DicomFile) -> dict[str, Any]:
    tags = file.tags
    return {
        "rows": tags.get_integer("Rows"),
        "columns": tags.get_integer("Columns"),
        "number_of_frames": len(file.frames),
        "samples_per_pixel": tags.get_integer("SamplesPerPixel", 1),
        "planar_configuration": tags.get_integer("PlanarConfiguration"),
        "photometric_interpretation": tags.get_text("PhotometricInterpretation") or "MONOCHROME2",
        "bits_allocated": tags.get_integer("BitsAllocated"),
        "bits_stored": tags.get_integer("BitsStored", tags.get_integer("BitsAllocated")),
        "pixel_representation": tags.get_integer("PixelRepresentation"),
        "pixel_keyword": file.pixel_keyword,
        "pixel_vr": "OW" if tags.get_integer("BitsAllocated") > 8 else "OB",
        "apply_j2k_sign_correction": True,
        "apply_jls_sign_correction": True,
    }


def _unpack_binary_frame(file: DicomFile, data: bytes, index: int) -> NDArray:
    """A frame of single bits, which need not start on a byte."""
    rows, columns = file.tags.get_integer("Rows"), file.tags.get_integer("Columns")
    first_byte, first_bit = divmod(index * rows * columns, 8)
    packed = np.frombuffer(data, np.uint8, (first_bit + rows * columns + 7) // 8, first_byte)
    bits = np.unpackbits(packed, bitorder="little")
    return bits[first_bit : first_bit + rows * columns].reshape(rows, columns)


def _get_file_decoder(file: DicomFile) -> Any:
    try:
        return _get_syntax_decoder(file.syntax)
    except NotImplementedError:
        raise RadloomError(
            f"{file.path} is compressed in a way that Radloom cannot decode (transfer syntax "
            f"{file.syntax:.64}). Export it uncompressed, or as JPEG, JPEG-LS, JPEG 2000 or RLE."
        ) from None


@cache
def _get_syntax_decoder(syntax: str) -> Any:
    """Always the same decoder for a syntax, whatever else is installed, so that values never differ."""
    from pydicom.pixels import get_decoder
    from pydicom.pixels.decoders.base import Decoder
    from pydicom.uid import UID

    if not codecs.is_available(syntax):
        return get_decoder(syntax)
    decoder = Decoder(UID(syntax))
    decoder.add_plugin("imagecodecs", (codecs.__name__, "decode_frame"))
    return decoder
