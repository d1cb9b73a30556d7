"""The names of files that a service writes next to its main output."""

from pathlib import Path

from radloom.io.images.files import is_image_file


def get_sibling_path(image: Path, suffix: str) -> Path:
    """Return `image` with `suffix` in place of its suffixes."""
    return image.parent / f"{Path(image.name.removesuffix('.gz')).stem}{suffix}"


def is_image_source(path: Path) -> bool:
    """Whether `path` is an image file or a DICOM directory, and so not a table."""
    return path.is_dir() or is_image_file(path)
