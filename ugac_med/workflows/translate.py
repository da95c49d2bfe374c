"""Translate a file or a folder in one direction."""

from collections.abc import Callable

from torch import nn

from ugac_med.batch.request import BatchModel
from ugac_med.batch.run import run_batch
from ugac_med.batch.summary import Summary
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.errors import UserError
from ugac_med.inference.translator import Translator
from ugac_med.inferers.slices import SliceInferer
from ugac_med.inferers.tiles import TileInferer
from ugac_med.store.trained import Trained
from ugac_med.workflows.settings import ModelSettings, TranslateSettings


def translate(
    settings: TranslateSettings,
    network: nn.Module | None = None,
    around: Callable[[Translator], BatchModel] | None = None,
) -> Summary:
    """Prints its summary too. Under torchrun, the ranks share the scans. Raises UserError.

    Args:
        network: runs instead of the model's own.
        around: wraps the translator, to watch or change each result.
    """
    if settings.dataset_dir is None or settings.output_dir is None:
        raise UserError("Give the scans as --dataset_dir, and a folder to fill as --output_dir.")
    options = settings.options.model_dump()
    with Ranks.join() as ranks:
        with ranks.failing_together():
            translator = translator_for(settings, settings.direction, network)
        own = "pictures" if translator.for_pictures else "scans"
        if (asked := settings.medium or own) != own:
            raise UserError(f"The model was trained on {own}, but this needs one for {asked}.")
        if translator.for_pictures:
            if settings.dicom or (settings.report and "report" in settings.model_fields_set):
                raise UserError("Pictures get no DICOM and no report. Leave out those options.")
            options["report"] = False
        model = around(translator) if around else translator
        folders = settings.dataset_dir, settings.output_dir
        return run_batch(*folders, model, medium=translator.medium, team=ranks, **options)


def translator_for(
    settings: ModelSettings, direction: str | None, network: nn.Module | None = None
) -> Translator:
    hardware = Hardware.choose(settings.device, settings.precision)
    trained = Trained(settings.model, direction, settings.trust_classes)
    model, inferer = trained.model, settings.inferer
    if isinstance(inferer, dict):
        try:
            inferer = (TileInferer if model.for_pictures else SliceInferer)(**inferer)
        except (TypeError, ValueError) as error:
            raise UserError(f"The setting inferer is wrong: {error}.") from error
    return Translator(
        model,
        trained.direction,
        hardware,
        inferer,
        identity=trained.identity,
        correction=trained.correction,
        epistemic=settings.epistemic,
        network=network,
        spacing=settings.spacing,
    )
