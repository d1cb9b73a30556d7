"""Writing a label map as 3D Slicer's `.seg.nrrd`, which carries each label's name and colour."""

from collections.abc import Sequence
from pathlib import Path

from radloom.core.volumes import Image
from radloom.io.atomic import replace_atomically
from radloom.io.images.files import to_itk
from radloom.io.images.itk_files import to_itk_path


def write_named_labels(labels: Image, names: Sequence[str], colours: Sequence[str], path: Path) -> None:
    """`names` and `colours`, as "#rrggbb", belong to the labels from 1 on."""
    import SimpleITK as sitk

    image = to_itk(labels)
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    image.SetMetaData("Segmentation_ContainedRepresentationNames", "Binary labelmap|")
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    for index, (name, colour) in enumerate(zip(names, colours, strict=True)):
        fields = {
            "ID": f"Segment_{index + 1}",
            "Name": " ".join(name.split()),
            "Color": " ".join(f"{level / 255:.4f}" for level in bytes.fromhex(colour[1:])),
            "LabelValue": str(index + 1),
            "Layer": "0",
            "Extent": " ".join(f"0 {size - 1}" for size in image.GetSize()),
        }
        for key, value in fields.items():
            image.SetMetaData(f"Segment{index}_{key}", value)
    with replace_atomically(path) as temporary_path:
        temporary_path.touch()
        sitk.WriteImage(image, to_itk_path(temporary_path), useCompression=True)
