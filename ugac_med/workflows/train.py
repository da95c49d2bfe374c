"""Run a training, or resume it."""

from pathlib import Path

from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.settings import TrainSettings
from ugac_med.engines.trainer import UgacTrainer


def train(settings: TrainSettings) -> Path:
    """Gives the run's folder."""
    data = TrainingData(settings)
    UgacTrainer(data).run()
    return data.folder
