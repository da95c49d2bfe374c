"""What an evaluation says about each model, in plain words."""

from collections.abc import Iterator
from statistics import median

from scipy import stats

from ugac_med.evaluation.results import MIN_PEOPLE, Evaluation, Finding, Result, estimate

# An output that is nearly flat, or a blurred copy, edges past a floor by less than this.
MARGINS = {"psnr": 1.0, "ssim": 0.05}
COLLAPSED_DETAIL, BLURRED_DETAIL, GRAINY_DETAIL = 0.25, 0.6, 1.3
COVERAGE, COVERAGE_OF_A_THIRD = (0.86, 0.94), (0.8, 0.97)
MIN_RHO = 0.2
MIN_LESION = 0.7
COLLAPSED_SPREAD = 0.2  # of the input's


def findings_of(evaluation: Evaluation, model: Result) -> list[Finding]:
    if not evaluation.paired:
        return list(_of_pictures(model, *evaluation.floors))
    found = [_use(model, evaluation.floors), _blur(model)]
    if "cover90" in model.summary:
        found += [_intervals(model), _ranking(model)]
    if "lesion" in model.summary:
        found.append(_lesions(model))
    found += _worst(model, evaluation.floors)
    if model is not evaluation.models[0]:
        found.append(_comparison(evaluation, model))
    return found


def _use(model: Result, floors: list[Result]) -> Finding:
    copy, flat = (
        {key: model.summary[key].mean - floor.summary[key].mean for key in MARGINS}
        for floor in floors
    )
    beaten = [all(gains[key] >= MARGINS[key] for key in MARGINS) for gains in (copy, flat)]
    figures = (
        f"psnr {model.summary['psnr'].mean:.1f} dB is {copy['psnr']:+.1f} on the copy and "
        f"{flat['psnr']:+.1f} on flat grey; ssim is {copy['ssim']:+.2f} and {flat['ssim']:+.2f}."
    )
    if all(beaten):
        return Finding("use", True, f"It beats a copy of the input and flat grey: {figures}")
    rivals = [name for name, won in zip(("a copy", "flat grey"), beaten, strict=True) if not won]
    return Finding(
        "use",
        False,
        f"It does not clearly beat {' or '.join(rivals)}, which takes {MARGINS['psnr']:g} dB and "
        f"{MARGINS['ssim']:g} of ssim: {figures} Do not use it here; train on your own scans.",
    )


def _blur(model: Result) -> Finding:
    detail = model.summary["detail"].mean
    share = f"it has {100 * detail:.0f} % of the real scans' detail."
    if detail < COLLAPSED_DETAIL:
        return Finding("detail", False, f"It has collapsed to a nearly flat image: {share}")
    if detail < BLURRED_DETAIL:
        return Finding("detail", False, f"It is too blurred: {share} Small structures are lost.")
    if detail > GRAINY_DETAIL:
        return Finding("detail", False, f"It is not blurred, but grainy: {share}")
    return Finding("detail", True, f"It is not too blurred: {share}")


def _intervals(model: Result) -> Finding:
    whole, low, high = (model.summary[f"cover90{part}"].mean for part in ("", "_low", "_high"))
    held = f"the 90 % interval holds {100 * whole:.0f} % of the errors"
    if not COVERAGE[0] <= whole <= COVERAGE[1]:
        fault = "narrow" if whole < COVERAGE[0] else "wide"
        text = f"Its intervals are too {fault}: {held}. Run ugac-med calibrate on other pairs."
        return Finding("intervals", False, text)
    if not COVERAGE_OF_A_THIRD[0] <= min(low, high) <= max(low, high) <= COVERAGE_OF_A_THIRD[1]:
        return Finding(
            "intervals",
            False,
            f"Its intervals hold only on average: {held}, but {100 * low:.0f} % where σ is low "
            f"and {100 * high:.0f} % where it is high.",
        )
    return Finding("intervals", True, f"Its intervals hold: {held}.")


def _ranking(model: Result) -> Finding:
    rho, edges = (model.summary[key].mean for key in ("rho", "rho_edges"))
    good = rho >= MIN_RHO and rho > edges
    verb = "points to" if good else "is a poor guide to"
    figures = f"rank correlation {rho:.2f}, against {edges:.2f} for a plain edge map"
    return Finding("ranking", good, f"Its uncertainty {verb} its errors: {figures}.")


def _lesions(model: Result) -> Finding:
    kept = model.summary["lesion"].mean
    # A large lesion can hide the loss of many small ones.
    keeps = all(
        model.summary[key].mean >= MIN_LESION
        for key in ("lesion", "recall")
        if key in model.summary
    )
    verb = "keeps" if keeps else "fades"
    text = f"It {verb} lesions: they have {100 * kept:z.0f} % of their real contrast"
    if held := model.summary.get("lesion_cover"):
        text += f", and {100 * held.mean:.0f} % of their voxels lie in the 90 % interval"
    if recall := model.summary.get("recall"):
        text += f". Counted one by one, {100 * recall.mean:.0f} % keep half of it"
    if false := model.summary.get("false_lesions"):
        text += f". It adds {false.mean:.1f} false lesions to a scan"
    return Finding("lesions", keeps, f"{text}.")


def _worst(model: Result, floors: list[Result]) -> Iterator[Finding]:
    """By rmse, since each person's psnr has a peak of its own."""
    rmse = {name: scores["rmse"] for name, scores in model.subjects.items()}
    if len(rmse) < 2:
        return
    worst = max(rmse, key=rmse.__getitem__)
    lost = sum(
        any(scores["psnr"] <= floor.subjects[name]["psnr"] for floor in floors)
        for name, scores in model.subjects.items()
    )
    text = f"The highest rmse is that of {worst}: {rmse[worst]:.3f}, against a median of "
    text += f"{median(rmse.values()):.3f}."
    if lost:
        text += f" For {lost} of {len(rmse)}, a copy or flat grey is as good."
    yield Finding("worst", False if lost else None, text)
    if len(rmse) >= MIN_PEOPLE and "expected_error" in model.summary:
        expected, true = (
            [scores[key] for scores in model.subjects.values()]
            for key in ("expected_error", "rmse")
        )
        rho = stats.spearmanr(expected, true).statistic
        text = (
            f"Its expected error ranks the subjects' true errors with a correlation of {rho:.2f}."
        )
        yield Finding("expected_error", None, text)


def _comparison(evaluation: Evaluation, model: Result) -> Finding:
    """Subject by subject, since people differ more than models do."""
    first = evaluation.models[0]
    gains = {
        name: scores["psnr"] - first.subjects[name]["psnr"]
        for name, scores in model.subjects.items()
    }
    gain = estimate(gains, evaluation.seed, evaluation.people)
    text = f"Against {first.name}, its psnr is {gain.mean:+z.2f} dB"
    if gain.low is not None:
        text += f" [{gain.low:+z.2f}, {gain.high:+z.2f}]"
    better = sum(each > 0 for each in gains.values())
    return Finding("comparison", None, f"{text}, and higher for {better} of {len(gains)}.")


def _of_pictures(
    model: Result, copy: Result, one_colour: Result | None = None
) -> Iterator[Finding]:
    if one_colour:
        own, *floors = (each.summary["colour_error"].mean for each in (model, copy, one_colour))
        verb = "beats" if own < min(floors) else "does not beat both"
        figures = "its colour_error is {:.3f}, against {:.3f} and {:.3f}.".format(own, *floors)
        text = f"It {verb} a copy of the input and {one_colour.name}: {figures}"
        yield Finding("use", own < min(floors), text)
    if "rho" in model.summary:
        yield _ranking(model)
    yield _spread(model, copy)


def _spread(model: Result, copy: Result) -> Finding:
    share = model.summary["spread"].mean / max(copy.summary["spread"].mean, 1e-6)
    figure = f"its output varies {100 * share:.0f} % as much as its input."
    if share < COLLAPSED_SPREAD:
        return Finding("detail", False, f"It has collapsed to a nearly flat image: {figure}")
    return Finding("detail", True, f"It has not collapsed: {figure}")
