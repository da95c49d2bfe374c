"""Translation as a MONAI transform, and MONAI's transforms on a translation."""

import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from ugac_med.errors import ScanError
from ugac_med.inference.translation import Translation
from ugac_med.inference.translator import Translator
from ugac_med.transforms.monai_step import as_tensor

FILE_NAME = "filename_or_obj"


class _Loaded:
    """A translator's fused layers cannot be pickled, so each copy and worker loads its own."""

    def __init__(self, model: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._arguments = model, options
        self.translator = Translator.load(*model, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Loaded, self._arguments

    def __call__(self, *images: Any) -> dict[str, MetaTensor]:
        tensors = as_tensors(self.translator.translate(*images))
        first = images[0]
        is_path = isinstance(first, str | os.PathLike)
        name = os.fspath(first) if is_path else getattr(first, "meta", {}).get(FILE_NAME)
        # Else MONAI's savers number the files, and each worker starts at 0.
        for tensor in tensors.values() if name else ():
            tensor.meta[FILE_NAME] = name
        return tensors


class Translate(Transform):
    """A scan to its translation, as a (1, I, J, K) MetaTensor. Arguments as `Translator.load`."""

    def __init__(self, *model: Any, **options: Any) -> None:
        self._translate = _Loaded(model, options)

    def __call__(self, image: Any) -> MetaTensor:
        return self._translate(image)["pred"]


class Translated(MapTransform):
    """Reads one key for each source. It adds `pred`, `scale`, `shape` and `uncertainty`."""

    def __init__(self, keys: KeysCollection, *model: Any, **options: Any) -> None:
        super().__init__(keys)
        self._translate = _Loaded(model, options)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Any, Any]:
        return {**data, **self._translate(*(data[key] for key in self.keys))}


def as_tensors(result: Translation) -> dict[str, MetaTensor]:
    """By kind, where the translation is `pred`. Each has the verdict in its `meta`."""
    meta = {"synthetic": True, "trust": result.trust, "warnings": " ".join(result.warnings)}
    return {_key(kind): as_tensor(volume, **meta) for kind, volume in result.volumes.items()}


def postprocessed(result: Translation, transform: Callable) -> Translation:
    """`transform` gets `as_tensors`, and the input as `image`. It must keep the grid."""
    given = {"image": as_tensor(result.source)} if result.source else {}
    changed, volumes = transform(given | as_tensors(result)), {}
    for kind, volume in result.volumes.items():
        tensor = changed[_key(kind)]
        affine = np.asarray(getattr(tensor, "affine", volume.affine))
        if tensor.shape != (1, *volume.voxels.shape) or not np.allclose(affine, volume.affine):
            raise ScanError(f"The postprocessing moved the {kind} off its grid.")
        volumes[kind] = volume.with_voxels(np.asarray(tensor[0]))
    return replace(result, volumes=volumes)


def _key(kind: str) -> str:
    return "pred" if kind == "translation" else kind
