"""Give every exam the contrasts that it lacks."""

from functools import lru_cache

from ugac_med.batch.completing import ENHANCED, NOT_FROM_PLAIN_SCANS, Completion
from ugac_med.batch.orders import Order
from ugac_med.batch.run import complete_batch
from ugac_med.batch.summary import Summary
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.errors import UserError
from ugac_med.inference.translator import Translator
from ugac_med.store.trained import Trained
from ugac_med.validation import suggestion
from ugac_med.workflows.settings import CompleteSettings
from ugac_med.workflows.translate import translator_for

KEPT_TRANSLATORS = 8


def complete(settings: CompleteSettings) -> Summary:
    """Prints its summary too. Under torchrun, the ranks share the work. Raises UserError."""

    @lru_cache(KEPT_TRANSLATORS)
    def translator(direction: str, spacing: float | None) -> Translator:
        return translator_for(settings.model_copy(update={"spacing": spacing}), direction)

    def model_for(order: Order) -> Translator:
        return translator(order.direction, order.spacing)

    folders = settings.dataset_dir, settings.output_dir
    with Ranks.join() as ranks:
        with ranks.failing_together():
            Hardware.choose(settings.device, settings.precision)  # refuses before the search
            completion = _completion(settings)
        return complete_batch(*folders, completion, model_for, settings.options, ranks)


def _completion(settings: CompleteSettings) -> Completion:
    model = Trained(settings.model, None, settings.trust_classes).model
    if model.for_pictures:
        raise UserError("The model was trained on pictures, but this needs one for scans.")
    wanted = list(dict.fromkeys(settings.contrasts or model.domains))
    for name in wanted:
        if name not in model.domains:
            hint = (
                f": {NOT_FROM_PLAIN_SCANS}" if name == ENHANCED else suggestion(name, model.domains)
            )
            raise UserError(
                f"The model makes no {name}{hint}. Choose --contrasts among "
                f"{','.join(model.domains)}, or give a --model that was trained on {name}."
            )
    return Completion(wanted, settings.spacing, model.domains, model.direction_for)
