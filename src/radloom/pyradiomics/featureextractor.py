"""`RadiomicsFeatureExtractor`, with the names and arguments that PyRadiomics gives it."""

import json
import os
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from radloom.core.errors import RadloomError, suggest_name
from radloom.core.volumes import Image
from radloom.extraction.extractor import extract
from radloom.extraction.feature_maps import feature_maps
from radloom.extraction.filtered_images import read_pair
from radloom.extraction.pyradiomics_parameters import (
    FEATURE_CLASSES,
    IMAGE_TYPES,
    ParameterFile,
    Parameters,
    to_settings,
)
from radloom.extraction.settings import Settings
from radloom.io.images.files import ImageSource, check_image_file, read_image, to_itk
from radloom.io.yaml_files import read_yaml
from radloom.pyradiomics.diagnostics import build_diagnostics

_DEFAULT_SETTING_NAMES = (
    "minimumROIDimensions minimumROISize normalize normalizeScale removeOutliers resampledPixelSpacing "
    "interpolator preCrop padDistance distances force2D force2Ddimension resegmentRange label additionalInfo"
)
_SOURCE = "The extractor's settings"


class RadiomicsFeatureExtractor:
    """Takes a parameter file, a dictionary of the same form, or neither; keywords override its settings."""

    def __init__(
        self, parameters: str | os.PathLike[str] | Mapping[str, Any] | None = None, /, **settings: Any
    ) -> None:
        self.featureClassNames = list(FEATURE_CLASSES)
        self._translated: tuple[str, Parameters, Settings] | None = None
        if isinstance(parameters, str | os.PathLike):
            self.loadParams(parameters)
        else:
            self._apply(parameters or {}, _SOURCE)
        if parameters is None:
            del self.enabledFeatures["shape2D"]
        validated = Parameters.parse(self.settings | settings, _SOURCE).model_dump(include=set(settings))
        self.settings |= {
            key: list(value) if isinstance(value, tuple) else value for key, value in validated.items()
        }

    def loadParams(self, paramsFile: str | os.PathLike[str]) -> None:
        self._apply(read_yaml(Path(paramsFile)), paramsFile)

    def loadJSONParams(self, JSON_configuration: str) -> None:
        self._apply(json.loads(JSON_configuration), _SOURCE)

    def _apply(self, document: Mapping[str, Any], source: object) -> None:
        file = ParameterFile.parse(dict(document), source)
        to_settings(Parameters.parse(file.settings, source), file.image_types, file.classes, 3, source)
        defaults = Parameters().model_dump(mode="json")
        self.settings: dict[str, Any] = {
            key: defaults[key] for key in _DEFAULT_SETTING_NAMES.split()
        } | file.settings
        self.enabledImagetypes: dict[str, Any] = file.image_types
        self.enabledFeatures: dict[str, Any] = file.classes

    def addProvenance(self, provenance_on: bool = True) -> None:
        self.settings["additionalInfo"] = provenance_on

    def enableAllImageTypes(self) -> None:
        self.enabledImagetypes.update({name: {} for name in IMAGE_TYPES})

    def disableAllImageTypes(self) -> None:
        self.enabledImagetypes = {}

    def enableImageTypeByName(self, imageType: str, enabled: bool = True, customArgs: Any = None) -> None:
        _set_enabled(self.enabledImagetypes, imageType, (customArgs or {}) if enabled else None, IMAGE_TYPES)

    def enableImageTypes(self, **enabledImagetypes: Any) -> None:
        self.enabledImagetypes.update(enabledImagetypes)

    def enableAllFeatures(self) -> None:
        self.enabledFeatures.update({name: [] for name in FEATURE_CLASSES})

    def disableAllFeatures(self) -> None:
        self.enabledFeatures = {}

    def enableFeatureClassByName(self, featureClass: str, enabled: bool = True) -> None:
        _set_enabled(self.enabledFeatures, featureClass, [] if enabled else None, FEATURE_CLASSES)

    def enableFeaturesByName(self, **enabledFeatures: Any) -> None:
        self.enabledFeatures.update(enabledFeatures)

    def execute(
        self,
        imageFilepath: ImageSource,
        maskFilepath: ImageSource,
        label: int | None = None,
        label_channel: int | None = None,
        voxelBased: bool = False,
    ) -> OrderedDict[str, Any]:
        """Diagnostics, then each feature: an array of no dimensions or, if `voxelBased`, an ITK image."""
        overrides = {"label": label, "label_channel": label_channel}
        raw_settings = self.settings | {key: value for key, value in overrides.items() if value is not None}
        image = read_image(imageFilepath, as_itk=True)
        dimensions = _get_dimension_count(imageFilepath, image)
        parameters, settings = self._translate(raw_settings, dimensions)
        _, mask = read_pair(image, _select_channel(maskFilepath, parameters.label_channel), settings, None)
        result: OrderedDict[str, Any] = OrderedDict()
        if parameters.additionalInfo:
            result.update(
                build_diagnostics(image, mask, settings, raw_settings, self.enabledImagetypes, dimensions)
            )
        if not voxelBased:
            result.update((name, np.array(value)) for name, value in extract(image, mask, settings).items())
            return result
        for name, values in feature_maps(image, mask, settings).items():
            result[name] = to_itk(
                replace(values, array=np.nan_to_num(values.array, nan=parameters.initValue))
            )
        return result

    def _translate(self, raw_settings: dict[str, Any], dimensions: int) -> tuple[Parameters, Settings]:
        # Users change the three dictionaries directly, so only their content can tell that nothing changed.
        content = repr((raw_settings, self.enabledImagetypes, self.enabledFeatures, dimensions))
        if self._translated is None or self._translated[0] != content:
            parameters = Parameters.parse(raw_settings, _SOURCE)
            settings = to_settings(
                parameters, self.enabledImagetypes, self.enabledFeatures, dimensions, _SOURCE
            )
            self._translated = content, parameters, settings
        return self._translated[1:]


def _set_enabled(enabled: dict[str, Any], name: str, value: Any, valid_names: tuple[str, ...]) -> None:
    if name not in valid_names:
        raise RadloomError(f"There is no {name!r}. {suggest_name(name, valid_names)}")
    if value is None:
        enabled.pop(name, None)
    else:
        enabled[name] = value


def _get_dimension_count(source: ImageSource, image: Image) -> int:
    """A single slice may be stored with two dimensions or with three, and PyRadiomics tells them apart."""
    if image.grid.shape[0] > 1:
        return 3
    import SimpleITK as sitk

    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        source = sitk.ReadImage(Path(source))
    return source.GetDimension() if isinstance(source, sitk.Image) else 3


def _select_channel(source: ImageSource, channel: int) -> ImageSource:
    """One layer of a mask that has several."""
    import SimpleITK as sitk

    if isinstance(source, str | os.PathLike) and str(source).lower().endswith(".seg.nrrd"):
        check_image_file(Path(source))
        source = sitk.ReadImage(Path(source))
    layers = source.GetNumberOfComponentsPerPixel() if isinstance(source, sitk.Image) else 1
    if not 0 <= channel < layers:
        raise RadloomError(f"label_channel is {channel}, but the mask has {layers} layers, counted from 0.")
    return sitk.VectorIndexSelectionCast(source, channel) if layers > 1 else source
