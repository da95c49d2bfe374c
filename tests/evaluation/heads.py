"""Simulated pairs, and outputs whose errors are known."""

from functools import cache

import nibabel as nib
import numpy as np
import torch
from nibabel.orientations import axcodes2ornt, ornt_transform

from ugac_med.data.simulation import simulate_head
from ugac_med.direction import Direction
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.blueprint import build, record
from ugac_med.store.model_file import FILE_NAME, Model
from ugac_med.volume import Volume

head = cache(simulate_head)


def slab(subject, contrast):
    """Four slices, where a whole head would only take longer."""
    volume = head(subject, contrast)
    return Volume(volume.voxels[:, :, 8:12].copy(), volume.affine)


def honest_outputs(real, claimed=1.0):
    """The real scan plus errors drawn from α and β. α is then stated `claimed` times as large."""
    torch.manual_seed(0)
    voxels = torch.from_numpy(real.voxels)
    ramp = torch.linspace(0.1, 1, len(voxels))[:, None, None].expand_as(voxels)
    scale, shape = 0.3 * voxels.mean() * ramp, 2.2 - ramp
    # No error in the air, where values below zero would pass for an earlier normalisation.
    error = GeneralizedGaussian(scale, shape).sample() * (voxels > 0.1 * voxels.mean())
    stated = GeneralizedGaussian(claimed * scale, shape)
    maps = {
        "translation": voxels + error,
        "scale": stated.scale,
        "shape": shape,
        "uncertainty": stated.sigma,
    }
    return {kind: real.with_voxels(values.numpy()) for kind, values in maps.items()}


def stored_as(volume, codes):
    change = ornt_transform(nib.io_orientation(volume.affine), axcodes2ornt(codes))
    image = nib.Nifti1Image(volume.voxels, volume.affine).as_reoriented(change)
    return Volume(np.asarray(image.dataobj), image.affine)


def save(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(volume.voxels, volume.affine), path)


def save_model(folder, uncertainty=True, domains=("t1", "t2"), most_inputs=1, fingerprints=()):
    """An untrained run."""
    torch.manual_seed(0)
    settings = {"widths": [4, 4], "neighbours": 0, "cascade": 1, "dropout": 0.0}
    generator = record("ugac_med.networks.generator.Generator", settings)
    steps = [
        record("ugac_med.transforms.grid.LoadVolume", {}),
        record("ugac_med.transforms.grid.InPlaneSpacing", {"spacing": 2.0}),
        record("ugac_med.transforms.intensity.ScaleIntensity", {}),
    ]
    weights = {
        str(way): build(generator | {"inputs": len(way.sources)}, torch.nn.Module).state_dict()
        for way in Direction.among(domains, most_inputs)
    }
    folder.mkdir(parents=True)
    Model(
        medium="scans",
        generator=generator,
        preprocessing=dict.fromkeys(domains, steps),
        weights=weights,
        uncertainty=uncertainty,
        simulated=True,
        fingerprints=list(fingerprints),
        training={"recipe": "anchored" if uncertainty else "cyclegan"},
    ).save(folder / FILE_NAME)
    return folder
