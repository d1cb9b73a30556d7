"""Loading, registering and intensity-correcting one patient's channels."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from radloom.batch.protocol import ExtractionProtocol
from radloom.cohort.cases import Case
from radloom.cohort.derived_channels import compute_derived_image
from radloom.core.diagnostics import Diagnostic, collect_diagnostics, emit_diagnostic
from radloom.core.errors import RadloomError
from radloom.core.volumes import Image, Mask
from radloom.extraction.settings import Settings
from radloom.imaging.intensity.units import ImageProfile, compute_profile
from radloom.imaging.preparation import compute_nyul_percentiles, prepare_intensities
from radloom.imaging.registration.alignment import Alignment, find_alignment
from radloom.imaging.subregions import to_image_grid
from radloom.io.masks.files import Segmentation

ChannelCache = dict[tuple[str, Case], tuple[Any, list[Diagnostic]]]


@dataclass(frozen=True, eq=False)
class Channel:
    """An image with its mask and its extraction settings."""

    image: Image
    mask: Mask
    settings: Settings
    neighbours: tuple[Mask, ...] = ()
    """The patient's other lesions in this image, which a peritumoral ring excludes."""


def list_required_channels(
    names: Iterable[str], settings: Mapping[str, Settings], protocol: ExtractionProtocol
) -> list[str]:
    """Return `names` and, transitively, the channels needed to derive, register or normalise them."""
    required = list(dict.fromkeys(names))
    for name in required:
        normalise = settings[name].normalise if name in settings else None
        partners = [normalise.partner] if normalise and normalise.partner else []
        required += [
            dependency
            for dependency in dict.fromkeys(partners + protocol.get_dependencies(name))
            if dependency not in required
        ]
    return required


@dataclass(frozen=True, eq=False)
class _Scan:
    """A channel's image as it was read or computed, and the transform that registers it."""

    case: Case
    settings: Settings
    image: Image
    load_regions: Callable[[Case], Segmentation]
    alignment: Alignment | None = None

    @property
    def aligned(self) -> Image:
        return self.alignment.move_image(self.image) if self.alignment else self.image

    def load_mask(self, roi: str | None = None) -> Mask:
        mask = self.load_regions(self.case).mask(roi or self.case.roi or self.settings.default_roi)
        return self.alignment.move_mask(mask) if self.alignment else mask

    @property
    def reference_tissue(self) -> Mask | None:
        label = self.settings.normalise and self.settings.normalise.tissue
        return self.load_mask(label) if label else None


@dataclass(frozen=True, eq=False)
class ChannelLoader:
    """Loads channels lazily. `cache` holds what was read or computed, and one patient's tasks share it."""

    cases: Mapping[str, Case]
    settings: Mapping[str, Settings]
    protocol: ExtractionProtocol
    cache: ChannelCache = field(default_factory=dict)

    def __getitem__(self, name: str) -> Channel:
        """The channel with its intensities corrected, which is done once for all its regions."""
        return self._load_once(self._load_corrected, name)

    def get_preview_inputs(self, name: str) -> tuple[Image, Mask]:
        """Return the image and its mask or, to show the fit of a registration, its target's mask."""
        channel = self[name]
        registration = self.protocol.registration.get(name)
        if registration and registration.to and self.cases[registration.to].mask:
            with suppress(RadloomError):  # They do not overlap, and the case already has a warning.
                target = self._load_once(self._load_aligned_scan, registration.to).load_mask()
                return channel.image, to_image_grid(channel.image, target)
        return channel.image, channel.mask

    def compute_percentiles(self, name: str) -> tuple[float, ...]:
        """Return this patient's percentiles, from which Nyúl's landmarks are fitted."""
        scan = self._load_once(self._load_aligned_scan, name)
        return compute_nyul_percentiles(
            scan.aligned, scan.load_mask(), scan.settings, tissue=scan.reference_tissue
        )

    def get_profile(self, name: str) -> ImageProfile:
        return self._load_once(self._compute_profile, name)

    def _compute_profile(self, name: str) -> ImageProfile:
        return compute_profile(self._load_once(self._load_aligned_scan, name).image)

    def get_tissue_inputs(self) -> tuple[dict[str, Image], Mask]:
        """Return the uncorrected images and the mask, which `radloom tissue` also classifies."""
        assert self.protocol.tissue is not None
        scans = {
            name: self._load_once(self._load_aligned_scan, name) for name in self.protocol.tissue.channels
        }
        return {name: scan.aligned for name, scan in scans.items()}, next(iter(scans.values())).load_mask()

    def get_tissue_labels(self) -> Image:
        assert self.protocol.tissue is not None
        return self._load_once(self._label_tissue, self.protocol.tissue.channels[0])

    def _load_once[Value](self, compute: Callable[[str], Value], name: str) -> Value:
        return self._get_cached((compute.__name__, self.cases[name]), partial(compute, name))

    def _get_cached[Value](self, key: tuple[str, Case], compute: Callable[[], Value]) -> Value:
        if key not in self.cache:
            with collect_diagnostics() as diagnostics:
                value = compute()
            self.cache[key] = value, diagnostics
        value, diagnostics = self.cache[key]
        for diagnostic in diagnostics:
            emit_diagnostic(diagnostic)
        return value

    def _label_tissue(self, _: str) -> Image:
        tissue = self.protocol.tissue
        assert tissue is not None
        return tissue.labeller.label(*self.get_tissue_inputs(), tissue.smoothing)

    def _load_corrected(self, name: str) -> Channel:
        """Return the intensity-corrected channel. The robustness analysis overrides this to perturb it."""
        scan = self._load_once(self._load_aligned_scan, name)
        settings = scan.settings
        mask = scan.load_mask()
        partner_name = settings.normalise and settings.normalise.partner
        partner = self._load_once(self._load_aligned_scan, partner_name).aligned if partner_name else None
        image = prepare_intensities(
            scan.aligned, mask, settings, tissue=scan.reference_tissue, partner=partner
        )
        neighbours = tuple(replace(scan, case=case).load_mask() for case in scan.case.neighbours)
        return Channel(image, mask, settings.after_intensities(), neighbours)

    def _load_aligned_scan(self, name: str) -> _Scan:
        scan = self._load_unaligned_scan(name)
        if (registration := self.protocol.registration.get(name)) is None:
            return scan
        assert registration.to is not None
        fixed = self._load_once(self._load_aligned_scan, registration.to)
        fixed_mask = fixed.load_mask() if fixed.case.mask else None
        moving_mask = scan.load_mask() if scan.case.mask else None
        via = self._load_unaligned_scan(registration.via).image if registration.via else None
        alignment = find_alignment(
            fixed.image, scan.image, registration, fixed_mask=fixed_mask, moving_mask=moving_mask, via=via
        )
        return replace(scan, alignment=alignment)

    def _load_unaligned_scan(self, name: str) -> _Scan:
        case = self.cases[name]
        settings = self.settings[name]
        derived = self.protocol.maps.get(name)
        if derived is None:
            image = self._get_cached(("image", case.without_roi), partial(case.read_image, settings))
        else:
            image = compute_derived_image(derived, [self.cases[source] for source in derived.sources])

        def load_regions(mask_case: Case) -> Segmentation:
            return self._get_cached(
                ("regions", mask_case.without_roi), partial(mask_case.read_regions, image, settings)
            )

        return _Scan(case, settings, image, load_regions)
