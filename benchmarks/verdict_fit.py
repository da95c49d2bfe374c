"""Set the verdict's weights and limits for a shipped model, on one set of damage.

    python -m benchmarks.verdict_fit CORPUS [--model shipped-1 --trained_on SCANS]

CORPUS is what `python -m corpus` writes. SCANS, by default the corpus, give the ranges that the
model's own file lacks. It writes ugac_med/weights/verdict.json.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import optimize

from benchmarks.damage import FOR_FITTING, share_of
from benchmarks.verdict_cases import CLEAN, Bench, Case, people_in
from ugac_med import Translator
from ugac_med.engines.ranges import of_every_kind
from ugac_med.inference import trust
from ugac_med.inference.rules import ANY_DIRECTION, FILE, FIRST, NEWEST, Fit, Rules, shipped_rules
from ugac_med.io.json_file import write_json
from ugac_med.store.model_file import Model, locate

FITTED = ("t1_to_t2", "t2_to_t1")  # the others have too few people
HARMLESS_DB, BAD_DB = 0.5, 2.0
MOST_FLAGGED, MOST_MISSED = 0.05, 0.1
CLEAN_WEIGHT = 3  # most scans are undamaged
RIDGE = 2.0  # weights that are spread over many signals carry over to other kinds of damage
SCANS = ("pairs", "variants", "unpaired")
PEOPLE, PARTS = 20, 5  # each person gets one part of the damage


def fit(name: str, corpus: Path, trained_on: Sequence[Path], cache: Path | None) -> Rules:
    model = Model.load(locate(name))
    benches = {way: Bench(Translator.load(name, way), cache) for way in FITTED}
    lacking = {w: ranges_of(benches[w], trained_on) for w in FITTED if "level" not in model.seen[w]}
    seen = model.seen | lacking
    widths = {
        signal: min(np.log(seen[w][f"high_{signal}"] / seen[w][f"low_{signal}"]) for w in FITTED)
        for signal in trust.SCORED
    }
    fingerprint = model.training["data_fingerprint"]
    rules = Rules(fingerprint=fingerprint, widths=widths, fits={}, seen=lacking)
    cases, excess = {way: fitting_cases(benches[way], corpus) for way in FITTED}, {}
    for way, own in cases.items():
        judge = replace(benches[way].translator.judge, seen=seen[way], rules=rules)
        excess[way] = np.abs([[judge.excess(c.signals, s) for s in trust.SCORED] for c in own])
        rules.fits[way] = fit_of(excess[way], own)
    pooled = [case for own in cases.values() for case in own]
    rules.fits[ANY_DIRECTION] = fit_of(np.concatenate(list(excess.values())), pooled)
    if name == NEWEST:  # the first does translate whole heads badly
        found = {way: whole_head_ranges(benches[way], corpus) for way in FITTED}
        rules.whole_heads = {way: ranges for way, ranges in found.items() if ranges}
    return rules


def fitting_cases(bench: Bench, corpus: Path) -> list[Case]:
    """All the people from elsewhere, and IXI's up to PEOPLE. Some of those are stripped."""
    paths = people_in(corpus / "pairs", (bench.translator.source, bench.translator.target))
    paths = sorted(paths, key=lambda path: "IXI" in path.name)
    cases = []
    for index, path in enumerate(paths[:PEOPLE]):
        strip = "IXI" in path.name and index % 5 == 0
        cases += bench.paired(path, share_of(FOR_FITTING, index, PARTS), strip=strip)
    return cases


def ranges_of(bench: Bench, folders: Sequence[Path]) -> dict[str, float]:
    """As a training would store them."""
    return trust.seen_among(signals_in(bench, folders), bench.translator.sources)


def whole_head_ranges(bench: Bench, corpus: Path) -> dict[str, float]:
    """No pair has a neck. The height is left out, so that a user is still told of that."""
    tall = list(filter(bench.translator.judge.is_taller, signals_in(bench, [corpus / "unpaired"])))
    ranges = trust.seen_among(tall, bench.translator.sources) if tall else {}
    return {name: value for name, value in ranges.items() if name.endswith(trust.SCORED)}


def signals_in(bench: Bench, folders: Sequence[Path]) -> list[dict[str, float]]:
    paths = [path for folder in folders for path in people_in(folder, bench.translator.sources)]
    spacings = [nib.load(path).header.get_zooms() for path in paths]
    return [bench.alone(path).signals for path in of_every_kind(paths, spacings)]


def fit_of(excess: np.ndarray, cases: list[Case]) -> Fit:
    weights = weights_for(excess, cases)
    predicted = excess @ weights
    surplus = [20 * np.log10(c.error / c.signals["whole_sigma"]) for c in cases]
    slope, offset = np.polyfit(predicted, surplus, 1)
    return Fit(
        weights={name: w for name, w in zip(trust.SCORED, weights, strict=True) if w > 0.01},
        limit=balanced_limit(predicted, np.array([case.loss for case in cases])),
        error=(offset, max(slope, 0)),
    )


def weights_for(excess: np.ndarray, cases: list[Case]) -> np.ndarray:
    """Least squares with no weight below 0. How far beyond bad a case lies does not matter."""
    loss = np.array([case.loss for case in cases])
    counts = np.where([case.kind == CLEAN for case in cases], CLEAN_WEIGHT, 1.0)
    counts[(loss > HARMLESS_DB) & (loss < BAD_DB)] = 0.25

    def residuals(weights: np.ndarray) -> np.ndarray:
        off = excess @ weights - loss.clip(0, BAD_DB + HARMLESS_DB)
        off = np.where(loss >= BAD_DB, off.clip(max=0), off)
        return np.r_[np.sqrt(counts) * off, RIDGE * weights]

    return optimize.least_squares(residuals, np.ones(excess.shape[1]), bounds=(0, np.inf)).x


def balanced_limit(predicted: np.ndarray, loss: np.ndarray) -> float:
    """The one that stays furthest inside both aims."""

    def strain(limit: float) -> float:
        flagged = np.mean(predicted[loss < HARMLESS_DB] > limit)
        missed = np.mean(predicted[loss >= BAD_DB] <= limit)
        return max(flagged / MOST_FLAGGED, missed / MOST_MISSED)

    return float(min(np.arange(BAD_DB, 0.2, -0.01), key=strain))


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return list(map(rounded, value))
    return float(f"{value:.4g}") if isinstance(value, float) else value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", choices=(FIRST, NEWEST), default=NEWEST)
    parser.add_argument("--trained_on", type=Path, nargs="+")
    parser.add_argument("--cache", type=Path, help="a file that keeps the results")
    given = parser.parse_args()
    trained_on = given.trained_on or [given.corpus / part for part in SCANS]
    known = shipped_rules() | {given.model: fit(given.model, given.corpus, trained_on, given.cache)}
    write_json({name: rounded(each.model_dump()) for name, each in known.items()}, FILE)
    print(f"Wrote {FILE}")


if __name__ == "__main__":
    main()
