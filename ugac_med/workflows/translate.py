"""Translate a file or a folder, as the inference bundle describes."""

from ugac_med.errors import UserError
from ugac_med.workflows.bundle import Bundle


def translate(bundle: Bundle) -> int:
    """Gives the exit status."""
    from_folder = not bundle.changes("dataset")
    if from_folder and None in (bundle["dataset_dir"], bundle["output_dir"]):
        raise UserError("Give the scans as --dataset_dir, and a folder to fill as --output_dir.")
    medium, asked = bundle["trained"].model.medium, "pictures" if bundle.for_pictures else "scans"
    if medium != asked:
        raise UserError(f"The model was trained on {medium}, but this needs one for {asked}.")
    evaluator = bundle["evaluator"]
    evaluator.run()
    return evaluator.exit_status
