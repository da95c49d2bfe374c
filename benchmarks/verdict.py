"""Measure the verdict as a classifier, on people and kinds of damage that did not set it.

    python -m benchmarks.verdict PAIRS... [--model MODEL] [--heads DIR] [--clean]

PAIRS hold a folder for each contrast, and DIR clean scans of the first direction's input.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.damage import FOR_TESTING, share_of
from benchmarks.verdict_cases import CLEAN, Bench, Case, people_in
from benchmarks.verdict_fit import BAD_DB, FITTED, HARMLESS_DB
from ugac_med import Translator
from ugac_med.inference.trust import CONTRASTS, Judge

PARTS = 3  # each person gets one part of the damage


def measure(bench: Bench, pairs: list[Path], *, damaged: bool) -> None:
    translator, cases = bench.translator, []
    contrasts = (*translator.sources, translator.target)
    for index, path in enumerate(path for own in pairs for path in people_in(own, contrasts)):
        damage = share_of(FOR_TESTING, index, PARTS)
        cases += bench.paired(path, damage if damaged else (), swap=damaged)
    print(f"\n{translator.direction}")
    report(cases, translator.judge)


def report(cases: list[Case], judge: Judge) -> None:
    clean = [case for case in cases if case.kind == CLEAN]
    damaged = [case for case in cases if case.kind not in (CLEAN, *CONTRASTS)]
    # A clean scan can translate badly too, and then its verdict is rightly `review`.
    usual = np.median([case.error for case in clean])
    poor = {case.person for case in clean if case.error > usual * 10 ** (BAD_DB / 20)}
    good = [case for case in damaged if case.person not in poor]
    groups = {
        "clean": [case for case in clean if case.person not in poor],
        f"damaged, losing under {HARMLESS_DB} dB": [c for c in good if c.loss < HARMLESS_DB],
        "damaged, losing more": [case for case in good if HARMLESS_DB <= case.loss < BAD_DB],
        f"damaged, losing {BAD_DB:g} dB or more": [c for c in damaged if c.loss >= BAD_DB],
        f"clean, but {BAD_DB:g} dB below the median": [c for c in clean if c.person in poor],
        "another contrast": [case for case in cases if case.kind in CONTRASTS],
    }
    for name, own in groups.items():
        if own:
            print(f"  flagged, {name}: {rate(own, judge)}")
    print_flagged(groups["clean"], judge)
    by_kind = defaultdict(list)
    for case in damaged:
        by_kind[case.kind].append(case)
    for kind, own in by_kind.items():
        bad = [case for case in own if case.loss >= BAD_DB]
        harmless = [case for case in own if case.loss < HARMLESS_DB and case.person not in poor]
        print(f"    {kind:14} bad {rate(bad, judge):18} harmless {rate(harmless, judge)}")
    for name, own in {"clean": clean, **({"all": cases} if damaged else {})}.items():
        expected = np.array([judge(case.signals).expected_error for case in own])
        true = np.array([case.error for case in own])
        sigma = [case.signals["sigma"] for case in own]
        print(
            f"  expected error, {name} {len(own)}: rank correlation "
            f"{stats.spearmanr(expected, true).statistic:.2f} "
            f"(mean σ: {stats.spearmanr(sigma, true).statistic:.2f}), "
            f"off by a median of {np.median(np.abs(expected / true - 1)):.0%}"
        )


def print_flagged(cases: list[Case], judge: Judge) -> None:
    for case in cases:
        if (verdict := judge(case.signals)).review:
            print(f"    {case.person}: {verdict.reasons[0]}")


def rate(cases: list[Case], judge: Judge) -> str:
    flagged = sum(judge(case.signals).review for case in cases)
    return f"{flagged} of {len(cases)}" + (f" ({flagged / len(cases):.0%})" if cases else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, nargs="+")
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--cache", type=Path, help="a file that keeps the results")
    parser.add_argument("--heads", type=Path)
    parser.add_argument("--directions", nargs="+", default=FITTED)
    parser.add_argument("--clean", action="store_true", help="measure without damage")
    given = parser.parse_args()
    for direction in given.directions:
        bench = Bench(Translator.load(given.model, direction), given.cache)
        measure(bench, given.pairs, damaged=not given.clean)
        if given.heads and direction == given.directions[0]:
            heads = [bench.alone(path) for path in sorted(given.heads.glob("*.nii*"))]
            print(f"  flagged, of the heads: {rate(heads, bench.translator.judge)}")
            print_flagged(heads, bench.translator.judge)


if __name__ == "__main__":
    main()
