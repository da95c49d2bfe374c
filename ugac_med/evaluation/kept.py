"""The volumes behind the scores, for a user to look at."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import nibabel as nib
import numpy as np

from ugac_med.errors import UserError, writing_to
from ugac_med.evaluation.pairs import Pair
from ugac_med.io.nifti import READ_ERRORS, write_nifti
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.volume import Volume

MAPS_FOLDER = "maps"
DESCRIPTION = f"{OUTPUT_MARK} evaluation, for research only"


@dataclass
class KeptMaps:
    """All lie on the input's grid, scaled as they were scored, and are 0 where nothing was.

    Attributes:
        files: relative to `output_dir`.
    """

    output_dir: Path
    files: list[str] = field(default_factory=list)

    def check_folder(self) -> None:
        """Before the long job: the maps of an evaluation may be replaced, but nothing else."""
        if not all(map(_is_kept_map, _volumes_in(self.output_dir))):
            folder = self.output_dir / MAPS_FOLDER
            raise UserError(f"{folder} holds volumes that may be replaced. Choose another folder.")

    def add(self, subject: str, pair: Pair, outputs: Mapping[str, Mapping[str, Volume]]) -> None:
        """`outputs` has the volumes by model and kind."""
        self._write(subject, "real", pair, pair.real)
        for model, volumes in outputs.items():
            image, unit = pair.scaled(volumes["translation"])
            maps = {"translation": image, "error": image - pair.real}
            if "uncertainty" in volumes:
                maps["uncertainty"] = pair.cut(volumes["uncertainty"]) / unit
            for kind, values in maps.items():
                self._write(subject, f"{model}_{kind}", pair, values)

    def _write(self, subject: str, kind: str, pair: Pair, values: np.ndarray) -> None:
        stem = str(PurePosixPath(MAPS_FOLDER, _as_name(subject), _as_name(kind)))
        taken = {file.lower() for file in self.files}
        while f"{stem}.nii.gz".lower() in taken:
            stem += "_"
        path = self.output_dir / f"{stem}.nii.gz"
        with writing_to(self.output_dir):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_nifti(pair.uncut(values * pair.head), path, DESCRIPTION)
        self.files.append(f"{stem}.nii.gz")


def remove_earlier_maps(output_dir: Path, own: list[str]) -> None:
    """They would pass for those of this evaluation."""
    for path in _volumes_in(output_dir) - {output_dir / file for file in own}:
        if _is_kept_map(path):
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()


def _volumes_in(output_dir: Path) -> set[Path]:
    return set(output_dir.glob(f"{MAPS_FOLDER}/*/*.nii.gz"))


def _is_kept_map(path: Path) -> bool:
    try:
        header: Any = nib.load(path).header
        return bool(header["descrip"] == DESCRIPTION.encode())
    except (*READ_ERRORS, nib.filebasedimages.ImageFileError):
        return False


def _as_name(text: str) -> str:
    return re.sub(r"^\W|[^\w.+-]", "_", text)
