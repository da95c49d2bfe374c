"""What a translator gives for one scan."""

from dataclasses import dataclass

import nibabel as nib

from ugac_med.io.nifti import to_image
from ugac_med.volume import Volume


@dataclass(frozen=True)
class Translation:
    """The outputs for one scan, each on its grid. A model without uncertainty gives None."""

    volumes: dict[str, Volume]
    warnings: tuple[str, ...]
    trust: str
    expected_error: float | None = None

    @property
    def translation(self) -> nib.Nifti1Image:
        return to_image(self.volumes["translation"])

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

    def _image(self, kind: str) -> nib.Nifti1Image | None:
        return to_image(self.volumes[kind]) if kind in self.volumes else None
