"""Taking an output folder for one batch, without harm to what is in it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ugac_med import __version__
from ugac_med.batch.manifest import MANIFEST_FILE, MANIFEST_FORMAT
from ugac_med.batch.pseudonyms import KEY_FILE
from ugac_med.errors import UserError, writing_to
from ugac_med.io import bids
from ugac_med.io.atomic import atomic_path, remove_partial_files
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.report.store import REPORT_FILE, REPORT_FOLDER

LOCK_FILE = ".ugac-med.lock"
RESERVED_NAMES = {
    MANIFEST_FILE,
    KEY_FILE,
    LOCK_FILE,
    REPORT_FILE,
    REPORT_FOLDER,
    bids.DESCRIPTION_FILE,
}
BIDS_VERSION = "1.10.0"


@contextmanager
def claim_output_dir(output_dir: Path, input_path: Path, *, pseudonymise: bool) -> Iterator[None]:
    """Hold the folder's lock. Raises UserError if it is busy, or holds what we would spoil."""
    with writing_to(output_dir):
        if output_dir.exists() and not output_dir.is_dir():
            raise UserError(f"{output_dir} is a file. Give a folder for the outputs.")
        if output_dir.resolve() == input_path.resolve():
            raise UserError("The output folder is the input folder. Give another for outputs.")
        _check_earlier_batch(output_dir, pseudonymise)
        output_dir.mkdir(parents=True, exist_ok=True)
    with lock_output_dir(output_dir):
        yield


@contextmanager
def lock_output_dir(output_dir: Path) -> Iterator[None]:
    """Raises UserError if the folder is busy."""
    with ExitStack() as held:
        with writing_to(output_dir):
            try:
                held.enter_context(FileLock(output_dir / LOCK_FILE, timeout=0))
            except Timeout:
                raise UserError(
                    f"Another process is already writing to {output_dir}. "
                    "Wait for it, or choose another output folder."
                ) from None
            remove_partial_files(output_dir)
        yield


def describe_derivative(output_dir: Path, source: str, target: str) -> None:
    """Make the folder a BIDS derivative dataset. Keeps what a user has added to its files."""
    path = output_dir / bids.DESCRIPTION_FILE
    description = read_json(path)
    if path.exists() and f"'Name': '{OUTPUT_MARK}'" not in str(description.get("GeneratedBy")):
        raise UserError(f"{output_dir} is another BIDS dataset. Choose a folder of its own.")
    purpose = f"Synthetic {target} images translated from {source}. For research only."
    description = {"Name": f"{OUTPUT_MARK} translations", **description} | {
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": OUTPUT_MARK, "Version": __version__, "Description": purpose}],
    }
    write_json(description, path)
    if not (output_dir / ".bidsignore").exists():
        with atomic_path(output_dir / ".bidsignore") as temporary:
            temporary.write_text(f"{MANIFEST_FILE}\nreport*\n")


def _check_earlier_batch(output_dir: Path, pseudonymise: bool) -> None:
    path = output_dir / MANIFEST_FILE
    if not path.exists():
        return
    manifest = read_json(path)
    elsewhere = "choose another output folder."
    if "format" not in manifest or "items" not in manifest:
        raise UserError(f"{path} is damaged or not from {OUTPUT_MARK}. Move it, or {elsewhere}")
    if manifest["format"] != MANIFEST_FORMAT:
        raise UserError(f"{path} is from another version of {OUTPUT_MARK}: {elsewhere}")
    if bool(manifest.get("pseudonymised")) != pseudonymise:
        raise UserError(
            f"{output_dir} holds a batch made {'without' if pseudonymise else 'with'} "
            f"--pseudonymise, and real and neutral names must not mix: {elsewhere}"
        )
    if pseudonymise and not (output_dir / KEY_FILE).exists():
        raise UserError(f"{output_dir} lacks its {KEY_FILE}. Put it back, or {elsewhere}")
