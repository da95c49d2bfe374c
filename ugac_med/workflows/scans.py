"""The scans that a translation reads, as a MONAI dataset."""

from functools import cached_property
from typing import Any

import torch
from monai.data import Dataset, MetaTensor
from monai.utils import ensure_tuple

from ugac_med.batch.selection import check_input
from ugac_med.errors import UserError
from ugac_med.inference.translator import Translator
from ugac_med.io.images import as_volume
from ugac_med.io.scan import Scan
from ugac_med.workflows.settings import TranslateSettings
from ugac_med.workflows.translate import translator_for


class Scans(Dataset):
    """Those under `dataset_dir` that the command would choose, or the paths in `data`.

    An item's `image` is what the inferer takes: (planes, Z, Y, X), on the model's grid and scale.
    Its `scans` are the inputs as they were read.

    Args:
        data: items such as {"image": "t1.nii.gz"}, or with a list of one path for each source.
    """

    def __init__(
        self, settings: TranslateSettings, data: list[dict[str, Any]] | None = None
    ) -> None:
        self.settings, self.data = settings, data or []

    def __len__(self) -> int:
        return len(self._inputs)

    def _transform(self, index: int) -> dict[str, Any]:
        sources = zip(self._inputs[index], self._translator.sources, strict=True)
        volumes = [s.read() if isinstance(s, Scan) else as_volume(s, domain=d) for s, d in sources]
        inputs = self._translator.prepare(*volumes)
        planes = inputs.planes(self._translator.network)
        affine = torch.tensor(inputs.affine[:, [2, 1, 0, 3]])
        return {"image": MetaTensor(planes, affine), "scans": volumes}

    @cached_property
    def _translator(self) -> Translator:
        return translator_for(self.settings, self.settings.direction)

    @cached_property
    def _inputs(self) -> list[tuple[Any, ...]]:
        if self.data:
            return [ensure_tuple(item["image"], wrap_array=True) for item in self.data]
        if (folder := self.settings.dataset_dir) is None:
            raise UserError("Give the scans as --dataset_dir.")
        translator, options = self._translator, self.settings.options
        check_input(folder, options)
        found = translator.medium.select(folder, translator.sources, translator.target, options)
        return [candidate.scans for candidate in found if candidate.scans]
