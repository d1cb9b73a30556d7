"""A trained model. `serialization` reads and writes its file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError
from radloom.core.repr_html import render_notebook_html
from radloom.core.row_hashes import compute_row_hashes
from radloom.models.combat import ComBat
from radloom.models.outcomes import OUTCOMES, SurvivalCalibrator
from radloom.models.search.fitting import FittedPipeline
from radloom.models.search.pipeline import KINDS
from radloom.models.trained.applicability import ApplicabilityDomain
from radloom.models.trained.card import ComBatInputs, ModelCard
from radloom.models.trained.serialization import ModelArchive, translate_read_errors, write_model_file

__all__ = ["ComBatInputs", "Model", "ModelCard", "load_model"]

_CHUNK_CELL_COUNT = 1_000_000


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model, as `load_model` returns it and `StudyResult.model` holds it.

    Parameters
    ----------
    card : ModelCard
        The target, input columns, calibrator and extraction settings.
    members : sequence of FittedPipeline
        The pipelines whose mean is the raw score.
    combat : ComBat, optional
        The harmonisation of the `measured` features.
    domain : ApplicabilityDomain, optional
        The training range of each of the `features`.
    """

    card: ModelCard
    members: Sequence[FittedPipeline]
    """The pipelines whose mean is the raw score."""
    combat: ComBat | None = None
    """The harmonisation of the `measured` features."""
    domain: ApplicabilityDomain | None = None

    def __repr__(self) -> str:
        return f"<Model of {self.card.target!r} from {len(self.features)} features>"

    def _repr_html_(self) -> str:
        steps = "; ".join(" > ".join(kind for kind, _ in member.steps) for member in self.members)
        description = f"A {self.card.outcome} model of {self.card.target}: {steps}."
        return render_notebook_html(description, {"features": pd.DataFrame({"feature": self.features})})

    @cached_property
    def _used(self) -> np.ndarray:
        return np.unique(np.concatenate([member.used for member in self.members]))

    @property
    def features(self) -> list[str]:
        """The columns that the score depends on."""
        return [self.card.columns[position] for position in self._used]

    @cached_property
    def measured(self) -> list[str]:
        """The `features` that are extracted from images."""
        return [name for name in self.features if self.card.get_variable(name) not in self.card.clinical]

    @property
    def variables(self) -> list[str]:
        """The other numeric columns that the model reads: clinical variables, and ComBat's covariates."""
        measured = set(self.measured)
        covariates = self.card.combat.covariates if self.card.combat else ()
        return list(dict.fromkeys([*(name for name in self.features if name not in measured), *covariates]))

    def inputs(self, table: pd.DataFrame) -> np.ndarray:
        """Return the `features` as the pipelines receive them, after any ComBat harmonisation.

        Parameters
        ----------
        table : DataFrame
            Has the columns `measured` and `variables`, and the site column if the model uses ComBat.

        Returns
        -------
        ndarray
            Rows × `features`.
        """
        values = np.array(table[self.features].to_numpy(dtype=float))
        if self.combat and (combat_inputs := self.card.combat):
            indices = pd.Index(self.features).get_indexer(pd.Index(self.measured))
            values[:, indices] = self.combat.apply(
                values[:, indices], table[combat_inputs.site], table[list(combat_inputs.covariates)]
            )
        return values

    def fingerprints(self, table: pd.DataFrame) -> np.ndarray:
        """Hash each row's `measured` features, to recognise rows that were used in training.

        Parameters
        ----------
        table : DataFrame
            Has the columns `measured`.

        Returns
        -------
        ndarray
            One hash per row.
        """
        return compute_row_hashes(table[self.measured].to_numpy(dtype=float))

    @property
    def can_save(self) -> bool:
        """Whether every step is built in. Others could be stored only as a pickle."""
        return all(kind in KINDS for member in self.members for kind, _ in member.steps)

    @property
    def holds_training_rows(self) -> bool:
        """Whether a step, such as `knn` or `rbf_svm`, stores training patients' features and outcomes."""
        steps = (step for member in self.members for _, step in member.steps)
        return any("rows" in dimensions for step in steps for dimensions in step.arrays.values())

    def split_rows(self, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Yield consecutive chunks of `table`, each small enough for temporary arrays of every column.

        Parameters
        ----------
        table : DataFrame
            The rows to divide.

        Yields
        ------
        DataFrame
            The next rows. An empty `table` yields one empty chunk.
        """
        chunk_size = max(_CHUNK_CELL_COUNT // len(self.card.columns), 1)
        for start in range(0, max(len(table), 1), chunk_size):
            yield table.iloc[start : start + chunk_size]

    def raw_score(self, table: pd.DataFrame) -> np.ndarray:
        """Return each row's score before calibration.

        Parameters
        ----------
        table : DataFrame
            Has the columns `measured` and `variables`, and the site column if the model uses ComBat.

        Returns
        -------
        ndarray
            One score per row, or rows × classes for a multiclass outcome.
        """
        return np.concatenate([self._score_chunk(chunk) for chunk in self.split_rows(table)])

    def _score_chunk(self, table: pd.DataFrame) -> np.ndarray:
        values = np.zeros((len(table), len(self.card.columns)))
        values[:, self._used] = self.inputs(table)
        extract_scores = OUTCOMES[self.card.outcome].extract_scores
        return np.mean([extract_scores(member.apply(values)) for member in self.members], axis=0)

    def score(self, table: pd.DataFrame) -> np.ndarray:
        """Return each row's calibrated probability, predicted value or log hazard ratio.

        Parameters
        ----------
        table : DataFrame
            Has the columns `measured` and `variables`, and the site column if the model uses ComBat.

        Returns
        -------
        ndarray
            One score per row, or rows × classes for a multiclass outcome.
        """
        return self.card.decision.score(self.raw_score(table))

    def columns(self, raw: np.ndarray, horizons: Sequence[float] = ()) -> dict[str, np.ndarray]:
        """Convert raw scores to the columns of a table of predictions.

        Parameters
        ----------
        raw : ndarray
            Scores from `raw_score`.
        horizons : sequence of float, optional
            For a survival model, the times of the survival probabilities. By default, the study's horizon.

        Returns
        -------
        dict of str to ndarray
            The columns by name, `score` first.
        """
        calibrator = self.card.decision
        default_horizons = [self.card.horizon] if self.card.horizon else []
        if isinstance(calibrator, SurvivalCalibrator):
            # A hold-out may have supplied the patients who were followed to the study's horizon.
            return calibrator.to_columns(
                raw, horizons or [min(time, calibrator.follow_up) for time in default_horizons]
            )
        if horizons:
            raise RadloomError(
                f"The model of {self.card.target!r} predicts no time to an event. Remove --horizon."
            )
        return calibrator.to_columns(raw)

    def save(self, path: str | Path) -> None:
        """Write the model to a file that `load_model` reads. It requires `can_save`.

        Parameters
        ----------
        path : str or Path
            The file to write. An existing file is replaced atomically.
        """
        if not self.can_save:
            raise RadloomError(
                "Only a model of Radloom's own steps can be saved. Take the others out of the grid."
            )
        write_model_file(Path(path), self.card, self.members, self.combat, self.domain)


def load_model(path: str | Path) -> Model:
    """Read a `model.radloom` file. The file is treated as untrusted: it is validated, and runs no code.

    Parameters
    ----------
    path : str or Path
        A file written by `Model.save`, such as the `model.radloom` of a result directory.

    Returns
    -------
    Model
        The trained model.

    Raises
    ------
    RadloomError
        If the file is unreadable, corrupt, too large or of a newer format.
    """
    with translate_read_errors(path):
        archive = ModelArchive.read(path)
        model = Model(archive.card, archive.restore_members())
        combat = archive.restore_combat(len(model.measured))
        domain = archive.restore_domain(len(model.features))
        return replace(model, combat=combat, domain=domain)
