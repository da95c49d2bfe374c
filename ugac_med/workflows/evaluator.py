"""`translate` as a MONAI evaluator, so that handlers and postprocessing can join in."""

from collections.abc import Callable, Sequence
from typing import Any

from ignite.engine import Engine, Events
from monai.engines import Evaluator
from monai.utils import ensure_tuple
from torch import nn

from ugac_med.batch.summary import Summary
from ugac_med.errors import UserError
from ugac_med.inference.transform import as_tensors, postprocessed
from ugac_med.inference.translation import Translation
from ugac_med.inference.translator import Translator
from ugac_med.store.trained import Trained
from ugac_med.volume import Volume
from ugac_med.workflows.scans import Scans
from ugac_med.workflows.settings import TranslateSettings
from ugac_med.workflows.translate import translate, translator_for


class UgacEvaluator(Evaluator):
    """An iteration is one person. Its output is a list of one dict: `pred`, `scale` and so on.

    With an `output_dir`, the loop is that of `translate`, and this only passes its results on.
    Without one nothing is written, and MONAI's loop runs over any dataset of `image` items.

    Args:
        changes: describes the postprocessing, so that what another made never counts as done.
    """

    def __init__(
        self,
        settings: TranslateSettings,
        model: Trained,
        network: nn.Module,
        dataset: Sequence,
        postprocessing: Callable | None = None,
        val_handlers: Sequence | None = None,
        changes: dict[str, Any] | None = None,
    ) -> None:
        super().__init__("cpu", iter(()), val_handlers=val_handlers, decollate=False)
        self.logger.disabled = True  # Ignite would repeat each error that passes through it
        self.settings, self.model, self.network, self.dataset = settings, model, network, dataset
        self.postprocessing = postprocessing
        self.changes = changes or {"postprocessing": repr(postprocessing)} if postprocessing else {}

    def run(self, global_epoch: int = 1) -> Summary | None:  # type: ignore[override]
        network = self.model.fill(self.network)
        is_folder = isinstance(self.dataset, Scans) and not self.dataset.data
        if not (is_folder or self.settings.output_dir is None):
            raise UserError(
                "A batch reads --dataset_dir. With another dataset, leave out --output_dir, "
                "and take the outputs in a handler or in the postprocessing."
            )
        if is_folder and (self.settings.output_dir or not self._is_watched):  # which needs one
            summary = translate(self.settings, network, lambda own: _Watched(own, self))
            self.fire_event(Events.EPOCH_COMPLETED)
            self.fire_event(Events.COMPLETED)
            return summary
        self.translator = translator_for(self.settings, self.settings.direction, network)
        self.data_loader, self.state.epoch_length = range(len(self.dataset)), len(self.dataset)
        return super().run(global_epoch)

    def passed_on(self, result: Translation) -> Translation:
        if self.postprocessing:
            result = postprocessed(result, self.postprocessing)
        # Copies of every map cost time, which only a reader is worth.
        is_read = self._is_watched or not self.settings.output_dir
        self.state.output = [as_tensors(result)] if is_read else None
        return result

    @property
    def _is_watched(self) -> bool:
        return bool(self.postprocessing or self._event_handlers[Events.ITERATION_COMPLETED])

    def _iteration(self, engine: Engine, index: int) -> list:  # type: ignore[override]
        self.state.batch = [item := self.dataset[index]]
        if "scans" in item:
            self.passed_on(self.translator.translate_volume(*item["scans"]))
        else:
            self.passed_on(self.translator.translate(*ensure_tuple(item["image"], wrap_array=True)))
        return self.state.output


class _Watched:
    """A translator whose every scan is an iteration of the evaluator."""

    def __init__(self, translator: Translator, engine: UgacEvaluator) -> None:
        self.translator, self.engine = translator, engine
        self.sources, self.source = translator.sources, translator.source
        self.target, self.provenance = translator.target, translator.provenance
        self.provenance["settings"] |= engine.changes
        engine.state.epoch, engine.state.iteration = 1, 0
        engine.fire_event(Events.STARTED)
        engine.fire_event(Events.EPOCH_STARTED)

    def translate_volume(self, volume: Volume, *others: Volume) -> Translation:
        engine = self.engine
        engine.state.iteration += 1
        engine.state.batch = [{"scans": [volume, *others]}]
        engine.fire_event(Events.ITERATION_STARTED)
        result = engine.passed_on(self.translator.translate_volume(volume, *others))
        engine.fire_event(Events.ITERATION_COMPLETED)
        engine.state.batch = engine.state.output = None
        return result
