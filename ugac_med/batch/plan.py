"""Before any translation: which scans there are, and where the outputs of each go."""

from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from ugac_med.batch.job import Job
from ugac_med.batch.layout import Layout
from ugac_med.batch.ledger import Ledger
from ugac_med.batch.medium import Medium
from ugac_med.batch.model import BatchModel
from ugac_med.batch.output_dir import describe_derivative
from ugac_med.batch.pseudonyms import assign_pseudonyms
from ugac_med.batch.selection import input_root
from ugac_med.batch.sidecar import Identity
from ugac_med.errors import writing_to
from ugac_med.io import bids
from ugac_med.io.atomic import remove_partial_files
from ugac_med.io.scan import EARLIER_OUTPUT, Scan, Unusable
from ugac_med.io.walk import BIDS_SIDE_FOLDER
from ugac_med.report.store import Store


def plan_batch(
    input_path: Path,
    output_dir: Path,
    model: BatchModel,
    medium: Medium,
    select: str,
    dicom: bool,
    pseudonymise: bool,
) -> tuple[Ledger, list[Job]]:
    """A ledger that holds the unusable inputs, and a job for each of the others.

    The caller holds the output folder's lock.
    """
    candidates = [
        candidate
        for candidate in medium.select(input_path, model.source, select)
        if not _is_own_output(candidate.found, output_dir)
    ]
    found, root = [candidate.found for candidate in candidates], input_root(input_path)
    as_bids = bids.is_dataset(input_path) and not pseudonymise
    with writing_to(output_dir):
        if as_bids:
            describe_derivative(output_dir, model.source, model.target)
        if pseudonymise:
            names = assign_pseudonyms(found, output_dir)
        else:
            names = [item.path.relative_to(root).as_posix() for item in found]
        ledger = Ledger(root, output_dir, names, pseudonymise)
        # From here on, an earlier call's manifest and report would be untrue.
        ledger.write_manifest()
        with suppress(OSError):
            Store(output_dir).withdraw_page()

    scans = {}
    for position, candidate in enumerate(candidates):
        if isinstance(candidate.verdict, Scan):
            scans[position] = candidate.verdict
        else:
            ledger.refuse(position, candidate.verdict)
    # Where sub-01_T1w and sub-01_FLAIR want one BIDS name, the model's own contrast gets it.
    own_suffix = f"_{bids.suffix_of(model.source)}"
    order = sorted(scans, key=lambda position: not scans[position].name.endswith(own_suffix))
    layout = Layout(medium, root, output_dir, bids.suffix_of(model.target) if as_bids else None)
    jobs, swept = [], set()
    for position in tqdm(order, desc="Checking", unit=medium.noun, delay=2):
        scan, name = scans[position], names[position]
        with ledger.failing_alone(position, scan):
            identity = Identity.of(scan, name, pseudonymised=pseudonymise)
            place = layout.claim(scan, identity, name if pseudonymise else None)
            if place.folder not in swept:
                swept.add(place.folder)
                remove_partial_files(place.folder)
            jobs.append(Job(position, scan, identity, place, dicom, candidates[position].warnings))
    return ledger, jobs


def _is_own_output(found: Scan | Unusable, output_dir: Path) -> bool:
    """What this batch writes inside its input is left out, so every call lists the same items."""
    if not isinstance(found, Unusable) or found.reason not in (EARLIER_OUTPUT, BIDS_SIDE_FOLDER):
        return False
    path, output = found.path.resolve(), output_dir.resolve()
    return path.is_relative_to(output) or output.is_relative_to(path)
