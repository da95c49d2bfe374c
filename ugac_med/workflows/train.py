"""Run a training, or resume it."""

from pathlib import Path

from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.settings import TrainSettings
from ugac_med.engines.trainer import UgacTrainer
from ugac_med.workflows.bundle import Bundle


def train(settings: TrainSettings | Bundle, _: float = 0) -> Path:
    """Gives the run's folder."""
    settings = settings["train::settings"] if isinstance(settings, Bundle) else settings
    data = TrainingData(settings)
    UgacTrainer(data).run()
    return data.folder
