"""The paper's AMSE and ASSIM of a picture: how far noise moves its translation."""

from collections.abc import Callable, Mapping

import numpy as np

from ugac_med.evaluation.accuracy import ssim
from ugac_med.evaluation.measure import Measurement, Scores
from ugac_med.evaluation.perturbations import PAPER_NOISE, PERTURBATIONS, noisy_picture
from ugac_med.io.pictures.picture import is_grey

# From (3, H, W) to that translation, and maybe its uncertainty. In all of them, white is 1.
TranslatePixels = Callable[[np.ndarray], Mapping[str, np.ndarray]]

PASSES = 1 + sum(len(PERTURBATIONS[kind].levels) for kind in PAPER_NOISE)
SHOWN_NOISE = ("gaussian", 0.2)


def measure_stability(pixels: np.ndarray, translate: TranslatePixels, seed: int) -> Measurement:
    clean = translate(pixels)
    before = clean["translation"]
    everywhere = np.ones(before.shape, bool)

    def under(outputs: Mapping[str, np.ndarray]) -> Scores:
        after = outputs["translation"]
        scores = {
            "self_mse": float(np.square(after - before).mean(dtype=np.float64)),
            "self_ssim": ssim(after, before, everywhere, 1.0),
        }
        if "uncertainty" in outputs:
            scores["sigma"] = float(outputs["uncertainty"].mean(dtype=np.float64))
        return scores

    # A constant output is perfectly stable, and its spread gives it away.
    result = Measurement({"spread": float(before.std(axis=(1, 2)).mean())})
    result.pictures.update(clean, source=pixels)
    unperturbed = under(clean)
    # Noise on a grey picture stays grey.
    planes = pixels[:1] if is_grey(pixels.T) else pixels
    for kind in PAPER_NOISE:
        curve = result.robustness[kind] = {0.0: unperturbed}
        for level in PERTURBATIONS[kind].levels:
            noisy = np.broadcast_to(noisy_picture(planes, kind, level, seed), pixels.shape)
            outputs = translate(noisy)
            curve[level] = under(outputs)
            if (kind, level) == SHOWN_NOISE:
                result.pictures.update(noisy=noisy, noisy_translation=outputs["translation"])
        result.add_areas(kind)
    return result
