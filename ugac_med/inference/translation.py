"""What a translator gives for one scan."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch

from ugac_med.batch.outputs import description_of
from ugac_med.batch.single import save_result
from ugac_med.errors import UserError
from ugac_med.io.nifti import display_range, to_image
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.volume import Volume


@dataclass(frozen=True)
class Translation:
    """The outputs for one scan, all on one grid. A model without uncertainty gives None."""

    volumes: dict[str, Volume]
    warnings: tuple[str, ...]
    trust: str
    expected_error: float | None = None
    inputs: tuple[Volume, ...] = field(default=(), repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def source(self) -> Volume | None:
        return next(iter(self.inputs), None)

    @property
    def translation(self) -> nib.Nifti1Image:
        return _marked(self.volumes["translation"], "translation")

    @property
    def scale(self) -> nib.Nifti1Image | None:
        """α, in the translation's units."""
        return self._image("scale")

    @property
    def shape(self) -> nib.Nifti1Image | None:
        """β."""
        return self._image("shape")

    @property
    def uncertainty(self) -> nib.Nifti1Image | None:
        """σ, in the translation's units."""
        return self._image("uncertainty")

    @property
    def epistemic(self) -> nib.Nifti1Image | None:
        """The standard deviation of passes with dropout, if they were asked for."""
        return self._image("epistemic")

    @property
    def total(self) -> nib.Nifti1Image | None:
        """√(σ² + epistemic²)."""
        return self._image("total")

    def interval(self, coverage: float = 0.9) -> tuple[nib.Nifti1Image, nib.Nifti1Image]:
        """The lower and the upper end of the range that should hold this share of true values."""
        if "scale" not in self.volumes:
            raise UserError("The model has no uncertainty, so it gives no interval.")
        if not 0 < coverage < 1:
            raise UserError(f"The coverage must lie between 0 and 1, such as 0.9, not {coverage}.")
        scale, shape = (torch.from_numpy(self.volumes[kind].voxels) for kind in ("scale", "shape"))
        centre = self.volumes["translation"]
        half = GeneralizedGaussian(scale, shape).interval(coverage).numpy()
        low, high = (centre.with_voxels(centre.voxels + sign * half) for sign in (-1, 1))
        return _marked(low, "lower bound"), _marked(high, "upper bound")

    def save(
        self,
        folder: str | Path,
        name: str,
        *,
        maps: Sequence[str] | None = None,
        int16: bool = False,
    ) -> Path:
        """Write what the command would for a scan called `name`. Gives the sidecar's path."""
        return save_result(
            self,
            Path(folder).expanduser(),
            name,
            settings=self.settings,
            source=self.source,
            others=self.inputs[1:],
            maps=maps,
            int16=int16,
        )

    def _repr_png_(self) -> bytes:
        """In a notebook: the input, the translation and σ, through the middle in three planes."""
        from matplotlib.figure import Figure  # slow to import

        rows = {"input": self.source} | {
            k: self.volumes.get(k) for k in ("translation", "uncertainty")
        }
        shown = {name: volume for name, volume in rows.items() if volume}
        figure = Figure((8, 2.5 * len(shown)), layout="constrained")
        figure.suptitle(f"Synthetic, for research only. Trust: {self.trust}")
        grid = figure.subplots(len(shown), 3, squeeze=False)
        for panels, (name, volume) in zip(grid, shown.items(), strict=True):
            image = nib.as_closest_canonical(nib.Nifti1Image(volume.voxels, volume.affine))
            voxels, (low, high) = np.asarray(image.dataobj), display_range(volume.voxels)
            for axis, panel in enumerate(panels):
                across, up = np.delete(image.header.get_zooms(), axis)
                plane = voxels.take(voxels.shape[axis] // 2, axis).T
                colours = "inferno" if name == "uncertainty" else "gray"  # as in the report
                drawn = panel.imshow(
                    plane, colours, vmin=low, vmax=high, origin="lower", aspect=up / across
                )
                panel.set_axis_off()
            figure.colorbar(drawn, ax=panels, label=name)
        figure.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()

    def _image(self, kind: str) -> nib.Nifti1Image | None:
        return _marked(self.volumes[kind], kind) if kind in self.volumes else None


def _marked(volume: Volume, kind: str) -> nib.Nifti1Image:
    """However it is saved, it must never pass for a real scan."""
    image = to_image(volume)
    image.header["descrip"] = description_of(kind)
    image.header["cal_min"], image.header["cal_max"] = display_range(volume.voxels)
    return image
