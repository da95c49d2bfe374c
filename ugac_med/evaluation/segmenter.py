"""Whether a user's own segmenter finds the same structures in a synthetic scan as in the real."""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import nibabel as nib
import numpy as np

from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation.measure import Scores
from ugac_med.evaluation.pairs import Pair, resampled
from ugac_med.evaluation.regions import labels_of
from ugac_med.io.nifti import READ_ERRORS, write_nifti
from ugac_med.volume import Volume

PLACES = ("{input}", "{output}")


class Segmenter:
    """A command that reads a NIfTI file and writes one of labels. No shell sees it."""

    def __init__(self, command: str) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise UserError(f"--segmenter cannot be split into words: {error}.") from error
        if not all(place in command for place in PLACES):
            raise UserError("--segmenter needs {input} and {output}, where its two files go.")
        if not shutil.which(self._words[0]):
            raise UserError(f"--segmenter names {self._words[0]}, which is no program here.")
        self._has_worked = False

    def compare(self, pair: Pair, translations: Sequence[Volume]) -> list[dict[str, Scores]]:
        """For each, the scores by label. All are segmented on the real scan's own grid.

        Raises ScanError, or UserError if the command fails at its first try.
        """
        real, given = pair.moved_target, pair.given
        reached = resampled(given.with_voxels(np.ones_like(given.voxels)), real, 0).voxels > 0
        try:
            truth = labels_of(self._segment(real))[reached]
        except ScanError as error:
            kind = ScanError if self._has_worked else UserError
            raise kind(f"The segmenter gave no labels for a real scan. {error}") from error
        self._has_worked = True
        results = []
        for translation in translations:
            voxels = resampled(translation, real, order=3).voxels
            labels = self._segment(real.with_voxels(np.where(reached, voxels, voxels.min())))
            results.append(_by_label(np.rint(labels[reached]), truth, real.spacing.prod() / 1000))
        return results

    def _segment(self, volume: Volume) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            scan, labels = Path(folder, "scan.nii.gz"), Path(folder, "labels.nii.gz")
            write_nifti(volume, scan)
            words = [
                word.replace(PLACES[0], str(scan)).replace(PLACES[1], str(labels))
                for word in self._words
            ]
            try:
                subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=True)
                image: Any = nib.squeeze_image(nib.load(labels))
                found = Volume(image.get_fdata(dtype=np.float32), image.affine)
            except subprocess.CalledProcessError as error:
                *_, said = (
                    (error.stderr or error.stdout).decode(errors="replace").strip().split("\n")
                )
                raise ScanError(f"It ended with status {error.returncode}: {said}") from error
            except (*READ_ERRORS, nib.filebasedimages.ImageFileError) as error:
                raise ScanError(f"It left no NIfTI file at {PLACES[1]}: {error}") from error
        if found.voxels.ndim != 3:
            raise ScanError("Its output is not one volume of labels.")
        return resampled(found, volume, order=0).voxels


def overall(structures: Mapping[str, Scores]) -> Scores:
    """Each structure counts the same."""
    rows = structures.values()
    return (
        {
            "dice": fmean(row["dice"] for row in rows),
            "volume_error": fmean(abs(row["volume_bias"]) for row in rows),
        }
        if rows
        else {}
    )


def _by_label(found: np.ndarray, truth: np.ndarray, voxel_ml: float) -> dict[str, Scores]:
    real, made, shared = (
        dict(zip(*np.unique(labels, return_counts=True), strict=True))
        for labels in (truth[truth != 0], found, truth[truth == found])
    )
    return {
        str(label): {
            "volume_ml": float(count * voxel_ml),
            "dice": float(2 * shared.get(label, 0) / (count + made.get(label, 0))),
            "volume_bias": float(made.get(label, 0) / count - 1),
        }
        for label, count in real.items()
    }
