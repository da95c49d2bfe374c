"""The translator of a model that was trained on pictures."""

from dataclasses import replace

from torch import Tensor, nn

from ugac_med.batch.medium import Pictures
from ugac_med.compute.hardware import Hardware
from ugac_med.inference import trust
from ugac_med.inference.translation import Translation
from ugac_med.inference.translator import UNFINISHED, Translator
from ugac_med.inferers.tiles import TileInferer, middle_of
from ugac_med.io.pictures.picture import is_grey
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.transforms.pictures import ScalePicture
from ugac_med.transforms.preprocessing import Prepared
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
        assert isinstance(self._preprocessing.intensity, ScalePicture)
        return self._preprocessing.intensity

    @property
    def target_scale(self) -> ScalePicture:
        assert isinstance(self._output, ScalePicture)
        return self._output

    @property
    def medium(self) -> Pictures:
        return Pictures(self.target_scale.bits, self.target_scale.grey)

    def translate_volume(self, volume: Volume, *others: Volume) -> Translation:
        result, scale = super().translate_volume(volume), self.source_scale
        if is_grey(volume.voxels) != scale.grey:
            note = COLOUR_LOST if scale.grey else NO_COLOUR
            result = replace(result, warnings=(*result.warnings, note))
        if volume.voxels.max() > 1.001 * scale.brightest:
            result = replace(result, warnings=(*result.warnings, TOO_BRIGHT), trust="review")
        return result

    def _judge(self, prepared: Prepared, outputs: Tensor) -> trust.Verdict:
        if self._seen is None:
            return trust.Verdict(True, (UNFINISHED,))
        middles = middle_of(prepared.slices), middle_of(outputs)
        signals = picture_signals(*middles, self._back, self._hardware)
        return trust.judge(signals, self._seen, self.source, noun="picture")


def picture_signals(
    colours: Tensor, outputs: Tensor, back: nn.Module, hardware: Hardware
) -> trust.Signals:
    """The mean round-trip error and σ, of a prepared (3, H, W) picture and what it gave."""
    returned = TileInferer()(outputs[:, 0], back, hardware)[:, 0]
    return {
        "round_trip": (returned - colours).abs().mean().item(),
        "sigma": GeneralizedGaussian(outputs[0, 1], outputs[0, 2]).sigma.mean().item(),
    }
