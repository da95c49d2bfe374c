"""Translating real scans, clean and damaged, and keeping each one's signals and true error."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from scipy import ndimage

from ugac_med import Translator
from ugac_med.evaluation.accuracy import rmse
from ugac_med.evaluation.pairs import Pair, on_grid_of
from ugac_med.evaluation.perturbations import Perturbation
from ugac_med.inference.signals import Signals
from ugac_med.inference.trust import CONTRASTS
from ugac_med.io.nifti import from_image
from ugac_med.networks.generator import context_steps
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

SLICE_STEP_MM = 12
STRIPPED_MM = 13
CLEAN = "clean"


@dataclass
class Case:
    """`error` is the rmse and `loss` the decibels lost to the damage, if there is a real scan."""

    person: str
    kind: str
    level: float
    signals: Signals
    error: float | None
    loss: float = 0.0


@lru_cache(3)
def read(path: Path) -> Volume:
    return from_image(nib.as_closest_canonical(nib.load(path)))


def people_in(folder: Path, contrasts: Sequence[str]) -> list[Path]:
    """The first contrast's scan of those who have them all."""
    paths = sorted((folder / contrasts[0]).glob("*.nii*"))
    return [path for path in paths if all(_beside(path, name).exists() for name in contrasts)]


def every(volume: Volume, mm: float) -> tuple[Volume, slice]:
    """Axial slices about so far apart, and which they are."""
    step = max(round(mm / volume.spacing[2]), 1)
    which = slice(step // 2, None, step)
    affine = volume.affine @ nib.affines.from_matvec(np.diag([1, 1, step]), [0, 0, step // 2])
    return Volume(volume.voxels[..., which].copy(order="F"), affine), which


class Bench:
    """One slice in every SLICE_STEP_MM stands for a scan, but a model with context has them all.

    Results are kept in `cache_file`, if one is given. Delete it when the signals change.
    """

    def __init__(self, translator: Translator, cache_file: Path | None = None) -> None:
        self.translator, self._file = translator, cache_file
        self._model = translator.provenance["model"]["sha256"]
        has_context = context_steps(translator.network, thickness_mm=1) != [0]
        self._step_mm = 0 if has_context else SLICE_STEP_MM
        lines = cache_file.read_text().splitlines() if cache_file and cache_file.exists() else ()
        self._known = {tuple(key): Case(**case) for key, case in map(json.loads, lines)}

    def alone(self, path: Path) -> Case:
        """With all its slices, and nothing to compare it to. Further inputs lie beside it."""

        def made() -> tuple[Signals, None]:
            scans = (read(_beside(path, name)) for name in self.translator.sources[1:])
            prepared, voxels, _ = self.translator.prepare(read(path), *scans)
            return self.translator.signals(voxels, prepared.image.affine.numpy()), None

        return self._case("/".join(path.parts[-3:]), CLEAN, 0, made)

    def paired(
        self,
        path: Path,
        damage: Sequence[tuple[Perturbation, float]] = (),
        *,
        strip: bool = False,
        swap: bool = False,
    ) -> Iterator[Case]:
        """The clean scan first; then damaged; then, with `swap`, the person's other contrasts.

        Of several inputs, only the first is changed.
        """
        (given, *further), wanted = self.translator.sources, self.translator.target
        source = cache(lambda: read(path))

        @cache
        def scan(name: str) -> Volume:
            whole = source() if name == given else on_grid_of(source(), read(_beside(path, name)))
            own = every(whole, self._step_mm)[0]
            return own.with_voxels(own.voxels * brain()) if strip else own

        @cache
        def brain() -> np.ndarray:
            head = head_mask(every(source(), self._step_mm)[0].voxels)
            depth = [ndimage.distance_transform_edt(s, source().spacing[1::-1]) for s in head.T]
            return np.stack(depth).T > STRIPPED_MM

        @cache
        def pair() -> Pair:
            return Pair.of(*(every(scan(n), SLICE_STEP_MM)[0] for n in (given, wanted)), wanted)

        @cache
        def others() -> torch.Tensor:
            steps = zip(self.translator.preprocessing[1:], further, strict=True)
            return torch.cat([own.prepare(scan(name)).voxels for own, name in steps])

        def made(spoiled: Callable[[], Volume]) -> tuple[Signals, float]:
            return self._translated(spoiled(), others() if further else None, pair())

        inputs = [(CLEAN, 0, partial(scan, given))]
        inputs += [(p.name, at, lambda p=p, at=at: p(scan(given), at)) for p, at in damage]
        inputs += [
            (contrast, 0, partial(scan, contrast))
            for contrast in CONTRASTS
            if swap and contrast != given and _beside(path, contrast).exists()
        ]
        person = path.name + " stripped" * strip
        cases = [self._case(person, kind, at, partial(made, own)) for kind, at, own in inputs]
        for case in cases:
            case.loss = float(20 * np.log10(case.error / cases[0].error))
            yield case

    def _translated(
        self, volume: Volume, others: torch.Tensor | None, pair: Pair
    ) -> tuple[Signals, float]:
        preprocessing = self.translator.preprocessing[0]
        prepared, which = preprocessing.prepare(volume), every(volume, SLICE_STEP_MM)[1]
        voxels = prepared.voxels if others is None else torch.cat([prepared.voxels, others])
        indices = torch.arange(voxels.shape[1])[which]
        outputs = self.translator.run(voxels, prepared.spacing[2], indices)
        affine = every(prepared.volume, SLICE_STEP_MM)[0].affine
        signals = self.translator.signals(voxels[:, which].contiguous(), affine, outputs)
        image = torch.zeros_like(voxels[:1])
        image[:, which] = outputs[:1].clamp(min=0)
        made = pair.source.with_voxels(preprocessing.restore(image, prepared)[..., which])
        return signals, rmse(pair.scaled(made)[0], pair.real, pair.head)

    def _case(
        self, person: str, kind: str, level: float, made: Callable[[], tuple[Signals, float | None]]
    ) -> Case:
        key = (self._model, self.translator.direction, person, kind, level)
        if key not in self._known:
            self._known[key] = Case(person, kind, level, *made())
            if self._file:
                with self._file.open("a") as file:
                    print(json.dumps([key, asdict(self._known[key])]), file=file)
        return self._known[key]


def _beside(path: Path, contrast: str) -> Path:
    return path.parents[1] / contrast / path.name
