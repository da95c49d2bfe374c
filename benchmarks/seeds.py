"""The scores of several trainings, kept beside each and shown as one table."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from ugac_med.evaluation.measure import Scores
from ugac_med.io.json_file import write_json


def stored(run: Path, score: Callable[..., Scores], *data: object) -> Scores:
    """Delete RUN/scores.json to score a run on other data."""
    if not (file := run / "scores.json").exists():
        write_json(score(run, *data), file)
    return json.loads(file.read_bytes())


def means(rows: Sequence[Scores]) -> Scores:
    return {key: fmean(row[key] for row in rows) for key in rows[0]}


def table(results: dict[str, list[Scores]], columns: Sequence[str]) -> str:
    """In Markdown: the mean over the seeds, ± half their range."""

    def cell(rows: list[Scores], key: str) -> str:
        if key not in rows[0]:
            return ""
        values = [row[key] for row in rows]
        digits = 2 if "psnr" in key else 4 if "amse" in key else 3
        spread = f" ± {(max(values) - min(values)) / 2:.{digits}f}" if len(rows) > 1 else ""
        return f"{fmean(values):.{digits}f}{spread}"

    lines = [["", *columns], ["---"] * (1 + len(columns))]
    for name, rows in results.items():
        if any(cells := [cell(rows, key) for key in columns]):
            lines.append([name, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
