"""The plain answers, for outputs whose faults are known."""

import numpy as np
import pytest
from scipy import ndimage

from tests.evaluation.heads import honest_outputs, slab
from ugac_med.evaluation.findings import findings_of
from ugac_med.evaluation.measure import measure, measure_floors
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.results import Evaluation, Scored, estimate, summarise

T1, T2 = slab(0, "t1"), slab(0, "t2")
PAIR = Pair.of(T1, T2)


def findings(**outputs):
    """By question, for subjects who each have those volumes."""
    people = {name: name for name in outputs}

    def result(measured):
        return summarise("", None, measured, 0, people)

    model = result({name: measure(PAIR, lambda _, v=own: v) for name, own in outputs.items()})
    evaluation = Evaluation(
        direction="t1_to_t2",
        seed=0,
        subjects=[Scored(name, "", "", False, name) for name in outputs],
        left_out=[],
        warnings=[],
        models=[model],
        floors=[result(dict.fromkeys(outputs, each)) for each in measure_floors(PAIR).values()],
    )
    return {each.question: each for each in findings_of(evaluation, model)}


def failed(outputs):
    return {question for question, each in findings(a=outputs).items() if each.passed is False}


def alone(voxels):
    return {"translation": T2.with_voxels(voxels)}


def test_each_fault_fails_its_own_question():
    assert failed(alone(T2.voxels)) == set()
    assert failed(alone(T1.voxels)) == {"use"}
    blurred = alone(ndimage.gaussian_filter(T2.voxels, (2.5, 2.5, 0)))
    assert "is too blurred" in findings(a=blurred)["detail"].text
    assert "intervals" not in failed(honest_outputs(T2))
    for claimed, fault in ((0.5, "too narrow"), (2, "too wide")):
        assert fault in findings(a=honest_outputs(T2, claimed))["intervals"].text


def test_a_collapsed_output_fails_though_it_edges_past_both_floors():
    faint = alone(T2.voxels.mean() + 0.02 * T2.voxels)
    scores = measure(PAIR, lambda _: faint).scores
    assert all(scores["psnr"] > floor.scores["psnr"] for floor in measure_floors(PAIR).values())
    assert failed(faint) == {"use", "detail"}


def test_the_worst_subject_is_named():
    worst = findings(a=alone(T2.voxels), b=alone(T1.voxels), c=alone(T2.voxels))["worst"]
    assert worst.passed is False
    assert worst.text.startswith("The highest rmse is that of b:") and "1 of 3" in worst.text


def test_sessions_of_one_person_count_once():
    values = {f"visit{n}": 1.0 for n in range(9)} | {"other": 3.0}
    result = estimate(values, 0, {name: name[:5] for name in values})
    assert (result.mean, result.low) == (2, None)


def test_the_interval_of_few_people_holds_the_true_mean_about_as_often_as_it_says():
    draws = np.random.default_rng(0).normal(size=(300, 7))
    people = {str(n): str(n) for n in range(7)}
    estimates = [estimate(dict(zip(people, own, strict=True)), 0, people) for own in draws]
    assert np.mean([each.low < 0 < each.high for each in estimates]) == pytest.approx(
        0.95, abs=0.03
    )
