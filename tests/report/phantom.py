"""A ball with a bright spot at a known place in the patient, and a model that doubts the spot."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine, from_matvec

from tests.batch.stand_in import StandIn

SIDES = (40, 60, 16)
SPACING_MM = (2.0, 2.0, 4.0)
SPOT_MM = (-15.0, 21.0, 10.0)  # left, anterior and superior
BALL, SPOT = 500, 1000
MARKUP = "<img src=x onerror=alert(1)> #&\"'.nii"


def save_phantom(path, axes="RAS", gain=1.0):
    spacing = np.array(SPACING_MM)
    affine = from_matvec(np.diag(spacing), -spacing * (np.array(SIDES) - 1) / 2)
    world = apply_affine(affine, np.moveaxis(np.indices(SIDES), 0, -1))
    voxels = BALL * (np.linalg.norm(world / (36, 54, 30), axis=-1) < 1)
    voxels[np.linalg.norm(world - SPOT_MM, axis=-1) < 9] = SPOT
    image = nib.Nifti1Image((gain * voxels).astype(np.float32), affine)
    change = orientations.ornt_transform(*map(orientations.axcodes2ornt, ("RAS", axes)))
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image.as_reoriented(change), path)


class Doubter(StandIn):
    """Darkens the spot. Its σ is the input over 1000, and it doubts a scan the more the dimmer."""

    simulated = False

    @property
    def provenance(self):
        model = {"name": "<i>doubter</i>", "sha256": "ab" * 32, "simulated": self.simulated}
        return {"model": model, "units": "furlongs", "kinds": self.kinds}

    def translate_volume(self, volume):
        voxels = volume.voxels
        translation = np.where(voxels == voxels.max(), 0.2, voxels > 0)
        made = {"translation": translation, "shape": np.full(voxels.shape, 2.0)}
        made |= dict.fromkeys(("scale", "uncertainty"), voxels / 1000 + 0.001)
        peak = float(voxels.max())
        dim = peak < BALL
        warning = "It is too dim." if dim else f"Its peak is {peak:g}."
        return SimpleNamespace(
            volumes={kind: volume.with_voxels(made[kind]) for kind in self.kinds},
            warnings=(warning,) * (peak != SPOT),
            trust="review" if dim else "ok",
            expected_error=100 / peak,
        )
