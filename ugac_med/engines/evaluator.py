"""Translating a dataset, as a MONAI evaluator."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from monai.engines import Evaluator
from monai.utils import ensure_tuple
from torch import nn

from ugac_med.batch.request import Options
from ugac_med.batch.run import run_batch
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.errors import UserError
from ugac_med.inference.dataset import Scans
from ugac_med.inference.transform import as_tensors, postprocessed
from ugac_med.inference.translation import Translation
from ugac_med.inference.translator import Translator
from ugac_med.store.trained import Trained
from ugac_med.volume import Volume


class UgacEvaluator(Evaluator):
    """An iteration is one person. Its output is a list of one dict: `pred`, `scale` and so on.

    With `output_dir`, the folder of a `Scans` dataset is run as a batch, with its files and its
    guarantees. Otherwise nothing is written, and any dataset of `image` items will do.

    Args:
        changes: describes the postprocessing, for the sidecars.
        options: those of a batch that say what is written.
    """

    def __init__(
        self,
        model: Trained,
        dataset: Sequence,
        network: nn.Module,
        inferer: Callable,
        output_dir: str | Path | None = None,
        device: str = "auto",
        precision: str = "auto",
        epistemic: int | str = 0,
        postprocessing: Callable | None = None,
        val_handlers: Sequence | None = None,
        changes: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.hardware = Hardware.choose(device, precision)
        super().__init__(self.hardware.device, iter(()), val_handlers=val_handlers, decollate=False)
        self.logger.disabled = True  # Ignite would repeat each error that passes through it
        if not str(epistemic).isdecimal():
            raise UserError(f"--epistemic takes a number of passes, not {epistemic}.")
        self.model, self.dataset, self.network, self.inferer = model, dataset, network, inferer
        self.output_dir, self.epistemic, self.options = (
            output_dir,
            int(epistemic),
            Options.of(**options),
        )
        self.postprocessing, self.changes = postprocessing, changes or {}
        self.exit_status = 0

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Under torchrun, the ranks share a batch."""
        with Ranks.join() as ranks:
            with ranks.failing_together():
                self.translator = self._translator()
            if self.output_dir is None:
                self.data_loader, self.state.epoch_length = (
                    range(len(self.dataset)),
                    len(self.dataset),
                )
                super().run(global_epoch)
            else:
                self._run_batch(Path(str(self.output_dir)).expanduser(), ranks)

    def translated(self, result: Translation) -> Translation:
        if self.postprocessing:
            result = postprocessed(result, self.postprocessing)
        # Copies of every map cost time, which only a handler is worth.
        watched = self.output_dir is None or self._event_handlers[Events.ITERATION_COMPLETED]
        self.state.output = [as_tensors(result)] if watched else None
        return result

    def _iteration(self, engine: Engine, index: int) -> list:  # type: ignore[override]
        self.state.batch = [item := self.dataset[index]]
        if "scans" in item:
            self.translated(self.translator.translate_volume(*item["scans"]))
        else:
            self.translated(
                self.translator.translate(*ensure_tuple(item["image"], wrap_array=True))
            )
        return self.state.output

    def _translator(self) -> Translator:
        model = self.model
        parts = (self.hardware, self.inferer, model.identity, model.correction, self.epistemic)
        network = model.fill(self.network)
        return Translator(model.model, model.direction, *parts, network)

    def _run_batch(self, output_dir: Path, ranks: Ranks) -> None:
        if not isinstance(self.dataset, Scans) or not self.dataset.dataset_dir or self.dataset.data:
            raise UserError(
                "A batch reads --dataset_dir. With another dataset, leave out --output_dir, "
                "and take the outputs in a handler or in the postprocessing."
            )
        if self.translator.for_pictures and (self.options.dicom or self.options.report):
            raise UserError("Pictures get no DICOM and no report. Leave out --dicom and --report.")
        self.state.epoch, self.state.iteration = 1, 0
        self.fire_event(Events.STARTED)
        self.fire_event(Events.EPOCH_STARTED)
        options = self.dataset.options.model_dump(exclude_unset=True)
        options |= self.options.model_dump(exclude_unset=True)
        options |= {"medium": self.translator.medium, "team": ranks}
        summary = run_batch(self.dataset.dataset_dir, output_dir, _InEngine(self), **options)
        self.exit_status = summary.exit_status
        self.fire_event(Events.EPOCH_COMPLETED)
        self.fire_event(Events.COMPLETED)


class _InEngine:
    """The translator as a batch sees it: each scan is an iteration of the evaluator."""

    def __init__(self, engine: UgacEvaluator) -> None:
        self.engine, translator = engine, engine.translator
        self.sources, self.source, self.target = (
            translator.sources,
            translator.source,
            translator.target,
        )
        self.provenance = translator.provenance
        self.provenance["settings"] |= engine.changes

    def translate_volume(self, volume: Volume, *others: Volume) -> Translation:
        engine = self.engine
        engine.state.iteration += 1
        engine.state.batch = [{"scans": [volume, *others]}]
        engine.fire_event(Events.ITERATION_STARTED)
        result = engine.translated(engine.translator.translate_volume(volume, *others))
        engine.fire_event(Events.ITERATION_COMPLETED)
        engine.state.batch = engine.state.output = None
        return result
