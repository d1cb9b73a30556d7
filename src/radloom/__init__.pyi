"""The public names. `lazy_loader` reads this file at run time, and type checkers read it too."""

import typing

# The guard makes mypy check these modules in their own dependency order.
if typing.TYPE_CHECKING:
    from .batch.fusion import fuse as fuse
    from .batch.runner import extract_cohort as extract_cohort
    from .core.errors import RadloomError as RadloomError
    from .core.errors import RadloomWarning as RadloomWarning
    from .core.geometry import Grid as Grid
    from .core.volumes import Image as Image
    from .core.volumes import Mask as Mask
    from .extraction.extractor import extract as extract
    from .extraction.feature_maps import feature_maps as feature_maps
    from .extraction.feature_maps import prepared_images as prepared_images
    from .extraction.plugins import register_feature as register_feature
    from .extraction.plugins import register_filter as register_filter
    from .extraction.presets import load_settings as load_settings
    from .extraction.settings import Settings as Settings
    from .imaging.mask_export import write_mask as write_mask
    from .imaging.preparation import prepare_intensities as prepare_intensities
    from .io.images.files import read_image as read_image
    from .io.images.files import write_image as write_image
    from .io.images.volume_listing import list_volumes as list_volumes
    from .io.masks.files import Segmentation as Segmentation
    from .io.masks.files import read_mask as read_mask
    from .models.trained.model import Model as Model
    from .models.trained.model import load_model as load_model
    from .runtime.tasks import cluster as cluster
    from .services.associations import associate as associate
    from .services.catalogue import list_features as list_features
    from .services.checking import check as check
    from .services.demo import demo as demo
    from .services.extraction import extract_regions as extract_regions
    from .services.extraction import write_cohort_features as write_cohort_features
    from .services.images import write_feature_maps as write_feature_maps
    from .services.images import write_fused_image as write_fused_image
    from .services.images import write_prepared_images as write_prepared_images
    from .services.prediction import evaluate as evaluate
    from .services.prediction import predict as predict
    from .services.prediction import write_predictions as write_predictions
    from .services.pyradiomics_batch import extract_pyradiomics as extract_pyradiomics
    from .services.registration import register as register
    from .services.registration import write_registration as write_registration
    from .services.scanning import scan as scan
    from .services.schemas import export_schema as export_schema
    from .services.segmentation import segment as segment
    from .services.segmentation import segment_points as segment_points
    from .services.segmentation import write_segmentation as write_segmentation
    from .services.studies import init as init
    from .services.studies import model as model
    from .services.studies import run as run
    from .services.tissue import apply_tissue as apply_tissue
    from .services.tissue import demo_tissue as demo_tissue
    from .services.tissue import find_habitats as find_habitats
    from .services.tissue import parameter_maps as parameter_maps
    from .services.tissue import train_tissue as train_tissue
    from .study.runner import StudyResult as StudyResult
    from .tissue.serialization import load_tissue_model as load_tissue_model
    from .tissue.thresholds import ThresholdTree as ThresholdTree

__version__: str
