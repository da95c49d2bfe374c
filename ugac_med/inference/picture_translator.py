"""The translator of a model that was trained on pictures."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ugac_med.batch.medium import Pictures
from ugac_med.inference.signals import Signals
from ugac_med.inference.translation import Translation
from ugac_med.inference.translator import Translator
from ugac_med.inferers.tiles import TileInferer, middle_of
from ugac_med.io.pictures.picture import is_grey
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.model_file import Model
from ugac_med.transforms.pictures import ScalePicture
from ugac_med.volume import Volume

COLOUR_LOST = "It has colour, but the model was trained on grey pictures, so it was made grey."
NO_COLOUR = "It is grey, but the model was trained on colour pictures."
TOO_BRIGHT = "It is brighter than the range of the training pictures, and was clipped to it."


class PictureTranslator(Translator):
    """A picture is a volume of (W, H, 3), from 0 to 1. Outputs are in the target's levels."""

    for_pictures = True
    default_inferer = TileInferer()

    @property
    def source_scale(self) -> ScalePicture:
        assert isinstance(self.preprocessing[0].intensity, ScalePicture)
        return self.preprocessing[0].intensity

    @property
    def target_scale(self) -> ScalePicture:
        assert isinstance(self._output, ScalePicture)
        return self._output

    @property
    def medium(self) -> Pictures:
        return Pictures(self.target_scale.bits, self.target_scale.grey)

    def translate_volume(self, volume: Volume, *others: Volume) -> Translation:
        result, scale = super().translate_volume(volume, *others), self.source_scale
        if is_grey(volume.voxels) != scale.grey:
            note = COLOUR_LOST if scale.grey else NO_COLOUR
            result = replace(result, warnings=(*result.warnings, note))
        if volume.voxels.max() > 1.001 * scale.brightest:
            result = replace(result, warnings=(*result.warnings, TOO_BRIGHT), trust="review")
        return result

    def signals(self, voxels: Tensor, affine: np.ndarray, outputs: Tensor | None = None) -> Signals:
        """The mean round-trip error and σ, in the middle of the picture."""
        colours, thickness = middle_of(voxels), 1.0
        made = self._there.run(colours, thickness) if outputs is None else middle_of(outputs)
        returned = self._back.run(made[:-2], thickness)[:-2]
        return {
            "round_trip": (returned - colours).abs().mean().item(),
            "sigma": GeneralizedGaussian(made[-2], made[-1]).sigma.mean().item(),
        }


def translator_class(model: Model) -> type[Translator]:
    return PictureTranslator if model.for_pictures else Translator
