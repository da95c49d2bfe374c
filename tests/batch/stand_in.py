"""A model whose outputs can be checked by arithmetic, and a short way to run a batch with it."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import nibabel as nib
import numpy as np

from tests.dicom_builders import save_nifti
from ugac_med.batch.run import run_batch
from ugac_med.findings import Kind

KINDS = ("translation", "scale", "shape", "uncertainty")
ODD = Kind("odd", "review", "It looks odd.")


@dataclass
class StandIn:
    """Translates by a gain, and adds the maximum of each further input.

    `before` is called with each volume, and may raise.
    """

    source: str = "t1"
    target: str = "t2"
    gain: float = 2.0
    kinds: tuple = KINDS
    trust: str = "ok"
    before: object = None
    seen: list = field(default_factory=list)
    further: tuple = ()
    settings: dict = field(default_factory=dict)

    @property
    def sources(self):
        return (self.source, *self.further)

    @property
    def provenance(self):
        own = {"gain": self.gain, "kinds": self.kinds}
        return {"model": "stand-in", "settings": own | self.settings}

    def translate_volume(self, volume, *others):
        if self.before:
            self.before(volume)
        self.seen.append(volume)
        spread = np.abs(volume.voxels) / 1000 + 0.01
        translation = volume.voxels * self.gain + sum(other.voxels.max() for other in others)
        made = dict.fromkeys(self.kinds, spread) | {"translation": translation}
        return SimpleNamespace(
            volumes={kind: volume.with_voxels(voxels) for kind, voxels in made.items()},
            warnings=(ODD(),) if self.trust == "review" else (),
            trust=self.trust,
            expected_error=0.25,
        )


def translate(source, out, model=None, **options):
    """The exit status, and the manifest's items on disk: a whole call's own, or all for a job."""
    summary = run_batch(source, out, model or StandIn(), **options)
    items = manifest(out)["items"]
    own = items if options.get("participant_label") else items[len(items) - len(summary.items) :]
    return summary.exit_status, own


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def translation(out, item):
    return nib.load(out / item["outputs"]["translation"]).get_fdata()


def bids_tree(root, *stems, seed=0):
    for number, stem in enumerate(stems, seed):
        save_nifti(root / f"{stem}.nii.gz", number)
    (root / "dataset_description.json").write_text('{"Name": "raw", "BIDSVersion": "1.10.0"}')
    return root


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_under(folder)}


def files_under(folder):
    """The visible files, as relative paths."""
    return sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".ugac-med.lock"
    )
