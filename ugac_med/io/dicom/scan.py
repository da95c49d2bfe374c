"""A DICOM series that forms one volume."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ugac_med.io.checks import finite_voxels
from ugac_med.io.dicom.pixels import PixelReader
from ugac_med.io.dicom.stack import Stack
from ugac_med.io.scan import DamagedFileError, Scan
from ugac_med.volume import Volume


@dataclass(frozen=True, kw_only=True, eq=False)
class DicomScan(Scan):
    stack: Stack

    def read(self) -> Volume:
        slices_in_file = defaultdict(list)
        for depth, frame in enumerate(self.stack.frames):
            slices_in_file[frame.path].append((depth, frame))
        slices = np.empty((len(self.stack.frames), *self.stack.frames[0].size), dtype=np.float32)
        padded = np.zeros(slices.shape, bool)
        with PixelReader() as reader, np.errstate(over="ignore", invalid="ignore"):
            for path, wanted in slices_in_file.items():
                stored = reader.read(path)
                for depth, frame in wanted:
                    if stored.shape[1:] != frame.size or frame.index >= len(stored):
                        raise DamagedFileError("A DICOM file's pixels belie its header.", path)
                    slices[depth] = np.asarray(stored[frame.index]) * frame.slope + frame.intercept
                    padded[depth] = np.ma.getmask(stored[frame.index])
        if padded.any() and not padded.all():
            _pad_with_air(slices, padded, is_ct=self.acquisition.modality == "CT")
        voxels, warnings = finite_voxels(slices.T)
        if self.stack.tilt:
            voxels = self.stack.tilt.undo(voxels)
        return Volume(voxels, self.stack.affine, self.warnings + warnings)


def _pad_with_air(slices: np.ndarray, padded: np.ndarray, *, is_ct: bool) -> None:
    """A padding value amid the image's own is a wrong header: a CT's water would become holes."""
    image, padding = slices[~padded], slices[padded]
    if padding.max() < image.min() or padding.min() > image.max():
        slices[padded] = image.min() if is_ct else 0
