"""Translate a file or a folder, as the inference bundle describes."""

from pathlib import Path

from pydantic import BaseModel

from ugac_med.batch.run import run_batch
from ugac_med.errors import UserError
from ugac_med.inference.translator import Translator
from ugac_med.workflows.bundle import Bundle


class Options(BaseModel):
    dataset_dir: Path | None
    output_dir: Path | None
    model: Path | None
    direction: str | None
    select: str
    device: str
    precision: str
    epistemic: int
    dicom: bool
    pseudonymise: bool
    report: bool


def translate(bundle: Bundle) -> int:
    """Gives the exit status."""
    options = bundle.options(Options)
    if options.dataset_dir is None or options.output_dir is None:
        raise UserError("Give the scans as --dataset_dir, and a folder to fill as --output_dir.")
    translator = Translator.load(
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
        select=options.select,
        dicom=options.dicom,
        pseudonymise=options.pseudonymise,
        report=options.report,
    )
    return summary.exit_status
