"""A pydicom plugin that decodes the JPEG family with imagecodecs, whose licences are all permissive."""

from typing import Any

_JPEG = "1.2.840.10008.1.2.4."
_CODECS = {
    **{_JPEG + ending: "jpeg" for ending in ("50", "51", "57", "70")},
    **{_JPEG + ending: "jpegls" for ending in ("80", "81")},
    **{_JPEG + ending: "jpeg2k" for ending in ("90", "91", "201", "202", "203")},
}
ALWAYS_LOSSY = {_JPEG + ending for ending in ("50", "51", "81")}
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(uid: str) -> bool:
    return uid in _CODECS


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    import imagecodecs

    codec = _CODECS[runner.transfer_syntax]
    frame = getattr(imagecodecs, f"{codec}_decode")(encoded)
    if frame.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("its compressed pixels have another size than its header gives")
    if frame.ndim == 3:
        runner.set_option("planar_configuration", 0)
        runner.set_option("photometric_interpretation", "RGB")
    return frame.astype(f"<{frame.dtype.kind}{runner.bits_allocated // 8}", copy=False).tobytes()
