"""The known ways in which unpaired training fails, looked for on a few fixed slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from ugac_med.data.registration import RegistrationError, register_affine, single_threaded_itk, warp
from ugac_med.data.sample import Sample
from ugac_med.inferers.runner import Runner
from ugac_med.inferers.tiles import middle_of
from ugac_med.transforms.head import inner_head
from ugac_med.transforms.pictures import ScalePicture

SLICES = 6
COPY_CORRELATION = 0.9
COLLAPSED_SPREAD = 0.2  # of the spread within a real scan
INVERTED_CORRELATION = -0.05
MISFIT_PIXELS = 2.0  # the blur that forgives an affine registration
PICTURES_TO_CHOOSE_FROM = 8
COPY_DIFFERENCE = 0.1  # of the spread within the picture

WARNINGS = {
    "collapse": "the output has collapsed to a nearly constant image",
    "copy": "the output is nearly a copy of the input, which suits only domains that look alike",
    "inverted": "the contrast is inverted: what is bright in real scans comes out dark",
}


@dataclass(frozen=True)
class Probe:
    """Slices of a training head, and another person's scan of the target contrast on them."""

    head: Sample
    which: torch.Tensor
    partner: Sample
    real_spread: float

    @classmethod
    def of(cls, head: Sample, partner: Sample) -> "Probe":
        which = (np.linspace(0.3, 0.8, SLICES) * len(head.slices)).astype(np.int64)
        spread = float(partner.slices[partner.mask].std(dtype=np.float64))
        return cls(head, torch.from_numpy(which), partner, spread)

    @cached_property
    def reference(self) -> np.ndarray | None:
        """Registered when it is first needed, so that a training starts or resumes sooner."""
        try:
            with single_threaded_itk():
                transform = register_affine(self.head, self.partner, seed=0)
                return warp(self.partner, self.head, transform)[self.which.numpy()]
        except RegistrationError:
            return None

    @property
    def slices(self) -> np.ndarray:
        return self.head.slices[self.which.numpy()].astype(np.float32)

    def outputs(self, runner: Runner) -> torch.Tensor:
        return runner.run(torch.from_numpy(self.head.voxels), self.head.spacing[2], self.which)

    def shown(self, translation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One slice of the input, and of the translation."""
        return self.slices[SLICES // 2], translation[SLICES // 2]

    def failures(self, translation: np.ndarray) -> list[str]:
        """The keys of WARNINGS that fit this translation of the slices."""
        inside = inner_head(self.head.mask[self.which.numpy()])
        if translation[inside].std() < COLLAPSED_SPREAD * self.real_spread:
            return ["collapse"]
        found = []
        if _correlation(translation[inside], self.slices[inside]) > COPY_CORRELATION:
            found.append("copy")
        if self.reference is not None:
            ours, real = (
                ndimage.gaussian_filter(image.astype(np.float32), MISFIT_PIXELS, axes=(1, 2))
                for image in (translation, self.reference)
            )
            shared = inside & np.isfinite(real)
            if shared.any() and _correlation(ours[shared], real[shared]) < INVERTED_CORRELATION:
                found.append("inverted")
        return found


@dataclass(frozen=True)
class PictureProbe:
    """The middle of a training picture, as (3, H, W), and both domains' scales."""

    colours: np.ndarray
    real_spread: float
    source: ScalePicture
    target: ScalePicture

    @classmethod
    def of(
        cls,
        pictures: Sequence[Sample],
        real: Sequence[Sample],
        source: ScalePicture,
        target: ScalePicture,
    ) -> "PictureProbe":
        return cls(_liveliest(pictures), _spread(_liveliest(real)), source, target)

    def outputs(self, runner: Runner) -> torch.Tensor:
        return runner.run(torch.from_numpy(self.colours)[:, None], thickness_mm=1)

    def shown(self, translation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The input and the translation, as (H, W, 3) from 0 to 1."""
        source, target = (
            scale.in_own_units(np.moveaxis(colours, 0, -1)) / scale.white
            for colours, scale in ((self.colours, self.source), (translation, self.target))
        )
        return source, target

    def failures(self, translation: np.ndarray) -> list[str]:
        """Nothing tells which way a picture's contrast should run."""
        if _spread(translation) < COLLAPSED_SPREAD * self.real_spread:
            return ["collapse"]
        before, after = self.shown(translation)
        return ["copy"] if np.abs(after - before).mean() < COPY_DIFFERENCE * before.std() else []


def _liveliest(pictures: Sequence[Sample]) -> np.ndarray:
    """A tile of open sea would look like a collapse."""
    first = pictures[:PICTURES_TO_CHOOSE_FROM]
    return max(
        (middle_of(torch.from_numpy(each.voxels[:, 0])).numpy() for each in first), key=_spread
    )


def _spread(colours: np.ndarray) -> float:
    return float(colours.std(axis=(1, 2)).mean())


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1])
