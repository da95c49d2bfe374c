"""Translate a file or a folder, as the inference bundle describes."""

from pathlib import Path

from pydantic import BaseModel

from ugac_med.batch.request import Options as BatchOptions
from ugac_med.batch.run import run_batch
from ugac_med.compute.ranks import Ranks
from ugac_med.errors import UserError
from ugac_med.inference.picture_translator import PictureTranslator
from ugac_med.inference.translator import Translator
from ugac_med.workflows.bundle import Bundle


class Options(BaseModel):
    dataset_dir: Path | None
    output_dir: Path | None
    model: Path | None
    direction: str | None
    device: str
    precision: str
    epistemic: int


def translate(bundle: Bundle) -> int:
    """Gives the exit status. Under torchrun, the ranks share the scans."""
    options, batch = bundle.options(Options), bundle.options(BatchOptions)
    if options.dataset_dir is None or options.output_dir is None:
        raise UserError("Give the scans as --dataset_dir, and a folder to fill as --output_dir.")
    if bundle.for_pictures and (batch.dicom or batch.report):
        raise UserError("Pictures get no DICOM and no report. Leave out --dicom and --report.")
    with Ranks.join() as ranks:
        with ranks.failing_together():
            translator = (PictureTranslator if bundle.for_pictures else Translator).load(
                options.model,
                options.direction,
                device=options.device,
                precision=options.precision,
                epistemic=options.epistemic,
                inferer=bundle["inferer"],
            )
        summary = run_batch(
            options.dataset_dir.expanduser(),
            options.output_dir.expanduser(),
            translator,
            medium=translator.medium,
            team=ranks,
            **dict(batch),
        )
    return summary.exit_status
