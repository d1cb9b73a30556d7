"""Rules that answer checklist items. The column `rule` of `data/*.csv` names a method of `Evidence`."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from radloom.features.catalogue import find_feature
from radloom.models.search.pipeline import NONE
from radloom.report.methods.extraction import get_extraction_settings
from radloom.report.methods.modelling import get_final_pipelines
from radloom.report.methods.text import join_sentences, join_words, remove_citations
from radloom.study.runner import StudyResult

_REDUNDANCY_STEPS = {"pcc", "pca", "mrmr", "cfs", "lasso", "l1_logistic", "lasso_regression", "lasso_cox"}
_UNKNOWN_PROVENANCE = "The feature table does not record how its features were extracted."


class Status(StrEnum):
    SHOWN = "shown by this run"
    NOT_MET = "not met"
    NOT_APPLICABLE = "not applicable"
    OPEN = "open for the author"


class Answer(NamedTuple):
    status: Status
    evidence: str = ""


class Evidence:
    """A rule is a method name followed by its arguments: mostly topics, whose sentences are quoted."""

    def __init__(self, result: StudyResult, topics: dict[str, str]) -> None:
        self._result = result
        self._topics = topics
        self._metadata = result.facts
        self._summary = result.summary
        self._method = result.study.validation.method
        self._may_be_external = self._method == "sites" or bool(result.study.validation.test_ids)
        self._settings = list(get_extraction_settings(result.facts).values())
        self._features = [*map(find_feature, result.facts.features)]
        scans = result.facts.acquisition
        self._modalities = dict(scans.loc[scans["key"] == "modality", ["channel", "value"]].to_numpy())

    def apply_rule(self, rule: str, modality: str = "") -> Answer:
        """An item of one `modality` is not applicable only if every scan is known to be of another."""
        modalities = set(self._modalities.values())
        if modality and modalities and modalities <= {"CT", "MR", "PET"} - {modality}:
            return Answer(Status.NOT_APPLICABLE, f"No {modality} scan was used.")
        name, *arguments = rule.split() or ["mark_open"]
        method: Callable[..., Answer] = getattr(self, name)
        return method(modality, *arguments) if name.startswith("check_acquisition") else method(*arguments)

    def _quote_topics(self, *topics: str) -> str:
        return remove_citations(join_sentences(*(self._topics[topic] for topic in topics)))

    def mark_open(self, *topics: str) -> Answer:
        return Answer(Status.OPEN, self._quote_topics(*topics))

    def mark_shown(self, *topics: str) -> Answer:
        return Answer(Status.SHOWN, self._quote_topics(*topics))

    def mark_not_applicable(self, *topics: str) -> Answer:
        return Answer(Status.NOT_APPLICABLE, self._quote_topics(*topics))

    def require_topic(self, topic: str) -> Answer:
        return self.mark_shown(topic) if self._topics[topic] else Answer(Status.NOT_MET, "None in this run.")

    def check_optional_step(self, topic: str) -> Answer:
        """Check a step that may have been applied before the images were given to Radloom."""
        if self._topics[topic]:
            return self.mark_shown(topic)
        return Answer(Status.OPEN, "None in this run. State whether it was applied beforehand.")

    def apply_if_categorical(self, *rule: str) -> Answer:
        has_classes = self._summary["kind"] in ("binary", "multiclass")
        return (
            self.apply_rule(" ".join(rule))
            if has_classes
            else Answer(Status.NOT_APPLICABLE, "The outcome is not categorical.")
        )

    def apply_if_clinical(self, *rule: str) -> Answer:
        if self._summary["clinical"]:
            return self.apply_rule(" ".join(rule))
        if self._settings and all(self._features):
            return Answer(Status.NOT_APPLICABLE, "No clinical variables were used.")
        return Answer(Status.OPEN, "No clinical variable was specified, but the table may contain some.")

    def apply_if_sites(self, *rule: str) -> Answer:
        if self._summary["sites"]:
            return self.apply_rule(" ".join(rule))
        return Answer(Status.OPEN, "No site column was specified. For a multicentre study, give --site.")

    def apply_if_test_set(self, *rule: str) -> Answer:
        if self._method in ("holdout", "sites"):
            return self.apply_rule(" ".join(rule))
        return Answer(
            Status.NOT_APPLICABLE, "Development and evaluation used the same patients, by resampling."
        )

    def check_acquisition(self, modality: str, *keys: str) -> Answer:
        scans = self._metadata.acquisition
        channels = [
            name for name, channel_modality in self._modalities.items() if modality in channel_modality
        ]
        rows = scans[scans["key"].isin(keys) & scans["channel"].isin(channels)]
        recorded = rows[rows["n_known"] > 0]
        sentences = []
        for row in recorded.itertuples():
            prefix = f"{row.channel}: " if row.channel else ""
            coverage = f", for {row.n_known} of {row.n_scans} scans" if row.n_known < row.n_scans else ""
            sentences.append(f"{prefix}{row.parameter}: {row.value}{coverage}.")
        text = join_sentences(*sentences)
        other_modalities = {
            channel_modality for name, channel_modality in self._modalities.items() if name not in channels
        }
        is_complete = len(recorded) == len(channels) * len(keys) > 0 and recorded["n_known"].equals(
            recorded["n_scans"]
        )
        is_shown = is_complete and other_modalities <= {"CT", "MR", "PET"}
        return Answer(Status.SHOWN if is_shown else Status.OPEN, text or "Unknown.")

    def check_acquisition_partly(self, modality: str, *keys: str) -> Answer:
        return self.check_acquisition(modality, *keys)._replace(status=Status.OPEN)

    def check_reconstruction(self, key: str) -> Answer:
        """Only DICOM is evidence: a converted file may have been resampled."""
        scans = self._metadata.acquisition
        is_original = (scans.loc[scans["key"] == "format", "value"] == "DICOM").all()
        return self.check_acquisition("", key) if is_original else self.check_acquisition_partly("", key)

    def check_extraction(self, *topics: str) -> Answer:
        if not self._settings:
            return Answer(Status.OPEN, _UNKNOWN_PROVENANCE)
        if not all(self._features) and not self._metadata.from_scans:
            return Answer(
                Status.OPEN, join_sentences(self._quote_topics(*topics), "The table has other columns too.")
            )
        return (
            self.mark_shown(*topics)
            if self._quote_topics(*topics)
            else Answer(Status.NOT_APPLICABLE, "Not used.")
        )

    def _check_extraction_if(self, applies: bool, *topics: str) -> Answer:
        return self.check_extraction(*topics) if applies else self.check_extraction()

    def check_resampling(self, topic: str) -> Answer:
        steps = [settings.resample for settings in self._settings if settings.resample]
        if topic.startswith("grid_") and any(step.grid == "corner" for step in steps):
            return Answer(Status.OPEN, "As in PyRadiomics.")
        return self._check_extraction_if(bool(steps), topic)

    def check_fixed_bin_size(self) -> Answer:
        return self._check_extraction_if(
            any(settings.discretise.width for settings in self._settings), "discretise"
        )

    def check_texture(self, *families: str) -> Answer:
        return self._check_extraction_if(
            any(feature and feature.family in families for feature in self._features), "texture"
        )

    def check_normalisation(self) -> Answer:
        is_done = any(settings.normalise for settings in self._metadata.settings.values())
        return self.mark_shown("normalise") if is_done else self.mark_open("normalise")

    def check_adc(self) -> Answer:
        maps = [config for config in self._metadata.protocol.maps.values() if config.kind == "adc"]
        return (
            self.mark_shown("maps") if maps and not any(config.ready for config in maps) else self.mark_open()
        )

    def check_software(self) -> Answer:
        return self.mark_shown("software") if self._metadata.from_scans else self.mark_open("record")

    def check_definitions(self) -> Answer:
        return (
            self.mark_open("families")
            if any(settings.uses_extensions for settings in self._settings)
            else self.check_extraction("families")
        )

    def check_standardisation(self) -> Answer:
        if not self._metadata.from_scans:
            return self.mark_open("record")
        if any(settings.pyradiomics or settings.uses_extensions for settings in self._settings):
            return Answer(
                Status.OPEN,
                "PyRadiomics’ conventions or custom code were used, which the IBSI’s reference values do "
                "not cover.",
            )
        return self.mark_shown("conformance")

    def check_robustness(self, rule: str = "mark_shown") -> Answer:
        if self._topics["robustness"]:
            return self.apply_rule(f"{rule} robustness")
        status = Status.NOT_MET if self._metadata.from_scans else Status.OPEN
        return Answer(status, "Feature robustness was not assessed. Use the key robustness, or --retest.")

    def check_redundancy(self) -> Answer:
        pipelines = get_final_pipelines(self._result)
        filtered_count = sum(
            bool({pipeline.reduce.kind, pipeline.select.kind, pipeline.classify.kind} & _REDUNDANCY_STEPS)
            for pipeline in pipelines
        )
        if filtered_count == len(pipelines):
            status = Status.SHOWN
        elif filtered_count or not self._metadata.from_scans:
            status = Status.OPEN
        else:
            status = Status.NOT_MET
        return Answer(
            status,
            f"Of the final model’s pipelines, {filtered_count} of {len(pipelines)} removed redundant "
            f"features: {join_words(pipelines)}.",
        )

    def check_class_balance(self) -> Answer:
        grid = self._result.study.grid
        is_used = any(step != NONE for block in (grid, *grid.also) for step in block.balance)
        return self.mark_open("balancing", "output") if is_used else self.mark_not_applicable("balancing")

    def check_sample_size(self) -> Answer:
        is_sufficient = self._metadata.sample_size.query("features != 'effective'")["enough"]
        if is_sufficient.iloc[0]:
            return self.mark_shown("size")
        return Answer(Status.OPEN if is_sufficient.any() else Status.NOT_MET, self._quote_topics("size"))

    def check_partitioning(self) -> Answer:
        if not self._metadata.has_ids:
            return Answer(Status.OPEN, "The table has no patient IDs. Confirm that no patient has two rows.")
        if self._metadata.from_scans:
            return self.mark_shown("splits")
        return Answer(
            Status.OPEN,
            f"{self._quote_topics('splits')} Confirm that no scaling or feature selection preceded "
            "the splits.",
        )

    def check_single_channel(self) -> Answer:
        channels = self._metadata.settings
        # Only a cohort shows that a channel is one scan a patient, and not several time points.
        if len(channels) == 1 and self._metadata.acquisition["n_scans"].max() <= self._summary["n_patients"]:
            return Answer(Status.SHOWN, "Every feature came from one channel.")
        if len(self._result.analysis.space.sets) > 1:
            return Answer(
                Status.OPEN,
                "Feature sets were compared by paired tests. Assess whether a single channel performs worse.",
            )
        if len(channels) > 1:
            return Answer(
                Status.NOT_MET,
                f"{join_words(channels)} were not evaluated separately. Use the key feature_sets.",
            )
        return Answer(Status.OPEN, "" if channels else _UNKNOWN_PROVENANCE)

    def check_clinical_comparison(self, rule: str = "mark_open") -> Answer:
        if self._summary["clinical"]:
            return self.apply_rule(f"{rule} clinical comparisons")
        return Answer(Status.NOT_MET, "No clinical variable was specified. Give --clinical.")

    def check_baseline_comparison(self) -> Answer:
        if self._summary["baseline"]:
            return self.mark_shown("comparisons")
        return Answer(Status.NOT_MET, "There is no volume column for a baseline model. Give --volume.")

    def check_validation_type(self) -> Answer:
        return (
            self.mark_open("validation")
            if self._may_be_external
            else self.mark_shown("validation", "internal")
        )

    def check_internal_testing(self) -> Answer:
        if self._method in ("bbc", "632+"):
            return Answer(
                Status.NOT_MET,
                "Bootstrap validation has no separate test set. Use nested or hold-out validation.",
            )
        return self.mark_open("validation") if self._may_be_external else self.mark_shown("validation")

    def check_external_testing(self) -> Answer:
        if self._may_be_external:
            return Answer(
                Status.OPEN,
                f"{self._quote_topics('validation')} This is external validation if the test patients are "
                "from another institution.",
            )
        return Answer(
            Status.NOT_MET,
            "No external validation in this run. Use --validation sites, or predict --outcomes.",
        )
