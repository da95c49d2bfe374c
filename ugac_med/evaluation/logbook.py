"""An evaluation's record in MLflow."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from ugac_med.evaluation.results import FORMAT, Evaluation, Result
from ugac_med.io.json_file import write_json
from ugac_med.tracking import Tracker

EXPERIMENT = "ugac-med-evaluation"


def log_result(evaluation: Evaluation, result: Result, uri: str | None) -> None:
    """One run for each model, known by its hash: the names of files may be those of patients."""
    assert result.provenance is not None
    model = result.provenance["model"]
    settings = {
        "direction": evaluation.direction,
        "seed": evaluation.seed,
        "subjects": len(evaluation.subjects),
        "registered": sum(subject.registered for subject in evaluation.subjects),
        **{f"model_{key}": model[key] for key in ("sha256", "recipe", "steps") if key in model},
    }
    means = {key: estimate.mean for key, estimate in result.summary.items()}
    for prefix, floor in zip(("floor_copy", "floor_flat"), evaluation.floors, strict=False):
        means |= {f"{prefix}/{key}": estimate.mean for key, estimate in floor.summary.items()}
    for kind, curve in result.robustness.items() if evaluation.paired else ():
        means |= {
            f"ssim_lost/{kind}_{at.level:g}": at.summary["ssim_lost"].mean for at in curve[1:]
        }
    summary = {key: asdict(estimate) for key, estimate in result.summary.items()}
    name = f"{evaluation.direction} {model.get('recipe', 'model')} {model['sha256'][:8]}"
    # The tracker sends in the background, so the folder must outlive it.
    with tempfile.TemporaryDirectory() as folder, Tracker.open(uri, EXPERIMENT, name) as tracker:
        tracker.params(settings)
        tracker.metrics(means, 0)
        path = Path(folder, "summary.json")
        write_json({"format": FORMAT, "summary": summary, "curves": result.curves}, path)
        tracker.artifact(path)
