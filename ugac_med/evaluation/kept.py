"""The volumes behind the scores, for a user to look at."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from ugac_med.errors import writing_to
from ugac_med.evaluation.pairs import Pair
from ugac_med.io.nifti import write_nifti
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.volume import Volume

MAPS_FOLDER = "maps"
DESCRIPTION = f"{OUTPUT_MARK} evaluation, for research only"


@dataclass
class KeptMaps:
    """All lie on the grid of the scores, scaled as they were scored, and are 0 where nothing was.

    Attributes:
        files: relative to `output_dir`, which holds the results until they are whole.
    """

    output_dir: Path
    files: list[str] = field(default_factory=list)

    def add(self, subject: str, pair: Pair, outputs: Mapping[str, Mapping[str, Volume]]) -> None:
        """`outputs` has the volumes by model and kind."""
        self._write(subject, "real", pair, pair.real)
        for model, own in outputs.items():
            volumes = pair.on_grid(own)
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
        with writing_to(self.output_dir.parent):
            write_nifti(pair.uncut(values * pair.head), path, DESCRIPTION)
        self.files.append(f"{stem}.nii.gz")


def _as_name(text: str) -> str:
    return re.sub(r"^\W|[^\w.+-]", "_", text)
