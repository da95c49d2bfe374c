"""Bringing one head onto another with SimpleITK. Arrays are (Z, Y, X)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from ugac_med.data.alignment import RegistrationError

if TYPE_CHECKING:  # it imports MONAI
    from ugac_med.data.sample import Sample

AFFINE_SAMPLES = 6000
VOXELS_ACROSS_AFFINE = 48  # the affine search sees a head at about this width
HEIGHT_STEP_MM = 8.0
STEP_SHARES = (2.0, 0.7, 0.2)  # of a search's typical step
STEPS_OF_EACH_SIZE = 10
MIN_SLICES = 4  # ITK's Gaussian filters need as many

# Past these, two scans are not the same part of two heads, or the search went astray.
MAX_STRETCH = 1.5
MAX_ROTATION_DEGREES = 35.0
MIN_OVERLAP = 0.3
MIN_DICE = 0.88  # sound pairs of IXI heads reach 0.96
MIN_MUTUAL_INFORMATION = 0.25


@contextmanager
def single_threaded_itk() -> Iterator[None]:
    """ITK's threads add up in no fixed order, so results would differ from run to run."""
    before = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before)


def as_image(voxels: np.ndarray, spacing: Sequence[float]) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels.astype(np.float32))
    image.SetSpacing(spacing)
    return image


def shrink(image: sitk.Image, spacing_mm: float) -> sitk.Image:
    """Averaged over blocks of about this size, but never to fewer than MIN_SLICES on an axis."""
    factors = [
        max(1, min(round(spacing_mm / step), size // MIN_SLICES))
        for step, size in zip(image.GetSpacing(), image.GetSize(), strict=True)
    ]
    return sitk.BinShrink(image, factors)


def warp(moving: Sample, fixed: Sample, transform: sitk.Transform) -> np.ndarray:
    """`moving` on the grid of `fixed`, as float16, and NaN where it does not reach."""
    image, grid = as_image(moving.slices, moving.spacing), as_image(fixed.slices, fixed.spacing)
    warped = sitk.Resample(image, grid, transform, sitk.sitkLinear, np.nan)
    return sitk.GetArrayFromImage(warped).astype(np.float16)


def register_affine(fixed: Sample, moving: Sample, seed: int) -> sitk.AffineTransform:
    """Across contrasts, by mutual information. Raises RegistrationError."""
    if min(len(fixed.slices), len(moving.slices)) < MIN_SLICES:
        raise RegistrationError(f"a scan has fewer than {MIN_SLICES} axial slices")
    coarse = fixed.slices.shape[-1] * fixed.spacing[0] / VOXELS_ACROSS_AFFINE
    # The root lets a dim scalp count. Else a T2's rim of fluid may be laid on a T1's bright fat,
    # and the generators learn to change the size of the head.
    images = [
        shrink(as_image(np.sqrt(head.slices.clip(0)), head.spacing), coarse)
        for head in (fixed, moving)
    ]
    try:
        # Size and pose first: a full affine from afar tends to squash one slab into the other.
        pose = _best_start(fixed, moving, images, seed)
        _maximise_information(images, pose, seed, step_mm=3.0)
        affine = sitk.AffineTransform(pose.GetMatrix(), pose.GetTranslation(), pose.GetCenter())
        information = _maximise_information(images, affine, seed, step_mm=1.0)
    except RuntimeError as error:
        raise RegistrationError("the scans drifted apart") from error
    if information < MIN_MUTUAL_INFORMATION:
        raise RegistrationError("the scans have too little in common")
    _check_plausible(affine, fixed, moving, images[0])
    return affine


@dataclass(frozen=True)
class Demons:
    """Deformable registration in both contrasts at once.

    Each head comes as its scan and its translation. With one contrast alone, demons can win by
    squeezing away a structure that the translation still lacks; in the other, the scan shows it.

    Attributes:
        spacing_mm: the grid of each level, coarse to fine.
        iterations: at each level.
        field_smoothing: of the whole deformation, in voxels of the level. Less is freer.
        update_smoothing: of each update, likewise.
    """

    spacing_mm: Sequence[float]
    iterations: Sequence[int]
    field_smoothing: float
    update_smoothing: float

    def __call__(
        self, fixed: Sequence[sitk.Image], moving: Sequence[sitk.Image], affine: sitk.Transform
    ) -> tuple[sitk.Transform, sitk.Transform]:
        """The transforms that bring `moving` to `fixed`, and `fixed` to `moving`."""
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(2)
        demons.SetMaximumUpdateStepLength(1.0)
        demons.SetStandardDeviations(self.field_smoothing)
        demons.SetSmoothUpdateField(self.update_smoothing > 0)
        demons.SetUpdateFieldStandardDeviations(self.update_smoothing)
        field = None
        for spacing, iterations in zip(self.spacing_mm, self.iterations, strict=True):
            goals = [shrink(image, spacing) for image in fixed]
            starts = [_resample(shrink(image, spacing), goals[0], affine) for image in moving]
            if field is None:
                field = sitk.Image(goals[0].GetSize(), sitk.sitkVectorFloat64)
                field.CopyInformation(goals[0])
            field = _resample(field, goals[0], sitk.Transform())
            for turn in range(iterations // 2):  # ITK takes one channel, so they take turns
                field = demons.Execute(goals[turn % 2], starts[turn % 2], field)
        inverse = sitk.InvertDisplacementField(field, 6, enforceBoundaryCondition=False)
        return (
            sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)]),
            sitk.CompositeTransform(
                [sitk.DisplacementFieldTransform(inverse), affine.GetInverse()]
            ),
        )


def _resample(image: sitk.Image, grid: sitk.Image, transform: sitk.Transform) -> sitk.Image:
    return sitk.Resample(image, grid, transform, useNearestNeighborExtrapolator=True)


def _best_start(
    fixed: Sample, moving: Sample, images: Sequence[sitk.Image], seed: int
) -> sitk.Similarity3DTransform:
    """Centre on centre, at the height that fits best: the scans may cover different parts."""
    start, end = (head.centres.mean(axis=0)[::-1] * head.spacing for head in (fixed, moving))
    longer = max(len(head.slices) * head.spacing[2] for head in (fixed, moving))
    shorter = min(len(head.slices) * head.spacing[2] for head in (fixed, moving))
    steps = int((longer / 2 - shorter / 8) / HEIGHT_STEP_MM)
    method = _mutual_information(images[0], seed)

    def pose(step: int) -> sitk.Similarity3DTransform:
        transform = sitk.Similarity3DTransform()
        transform.SetCenter(start.tolist())
        transform.SetTranslation((end - start + (0, 0, step * HEIGHT_STEP_MM)).tolist())
        return transform

    def cost(transform: sitk.Transform) -> float:
        method.SetInitialTransform(transform)
        return method.MetricEvaluate(*images)

    return min(map(pose, range(-steps, steps + 1)), key=cost)


def _mutual_information(fixed: sitk.Image, seed: int) -> sitk.ImageRegistrationMethod:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    share = min(1.0, AFFINE_SAMPLES / fixed.GetNumberOfPixels())
    method.SetMetricSamplingPercentage(share, seed % (2**31 - 1) + 1)  # 0 would mean the clock
    # With ITK's smoothed gradients, the search tends to squash a slab.
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    return method


def _maximise_information(
    images: Sequence[sitk.Image],
    transform: sitk.Transform,
    seed: int,
    step_mm: float,
) -> float:
    method = _mutual_information(images[0], seed)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    # Steps are bounded in millimetres. ITK's regular-step descent bounds them in parameters, so
    # once the translation fits, one step can change a matrix entry by 1.
    for share in STEP_SHARES:
        method.SetOptimizerAsGradientDescent(
            1.0,
            STEPS_OF_EACH_SIZE,
            estimateLearningRate=method.EachIteration,
            maximumStepSizeInPhysicalUnits=share * step_mm,
        )
        method.Execute(*images)
    return -method.GetMetricValue()


def _check_plausible(
    affine: sitk.AffineTransform, fixed: Sample, moving: Sample, grid: sitk.Image
) -> None:
    left, stretches, right = np.linalg.svd(np.reshape(affine.GetMatrix(), (3, 3)))
    if max(stretches[0], 1 / stretches[-1]) > MAX_STRETCH:
        raise RegistrationError("one head had to be stretched too far")
    if (np.trace(left @ right) - 1) / 2 < np.cos(np.radians(MAX_ROTATION_DEGREES)):
        raise RegistrationError("one head had to be turned too far")
    own, other = (
        sitk.GetArrayFromImage(
            sitk.Resample(as_image(head.mask, head.spacing), grid, way, sitk.sitkLinear, np.nan)
        )
        for head, way in ((fixed, sitk.Transform()), (moving, affine))
    )
    shared = np.isfinite(own + other)
    smaller = min(head.mask.sum() * np.prod(head.spacing) for head in (fixed, moving))
    if own[shared].sum() * np.prod(grid.GetSpacing()) < MIN_OVERLAP * smaller:
        raise RegistrationError("the scans overlap too little")
    if 2 * np.minimum(own, other)[shared].sum() < MIN_DICE * (own + other)[shared].sum():
        raise RegistrationError("the outlines of the heads do not match")
