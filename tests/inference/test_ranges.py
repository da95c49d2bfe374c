"""The ranges that a training stores, from unpaired scans and from pairs."""

from tests.evaluation.heads import head, save_model
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache
from ugac_med.data.cohort import load_cohort
from ugac_med.data.sources import Source, Sources
from ugac_med.direction import Direction
from ugac_med.engines.ranges import signals_seen
from ugac_med.inferers.slices import SliceInferer
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.model_file import FILE_NAME, Model
from ugac_med.targets.pairs import Pairs


def test_each_direction_is_measured_on_all_who_have_its_inputs(tmp_path):
    def scan(number, contrast):
        return Source(f"{contrast} {number}", lambda: head(number, contrast))

    t2 = head(1, "t2")
    flair = Source("flair", lambda: t2.with_voxels(t2.voxels**0.9))
    sources = Sources(
        training={"t1": [scan(2, "t1")], "t2": [], "flair": []},
        paired={
            "without a flair": {"t1": scan(0, "t1"), "t2": scan(0, "t2")},
            "with one": {"t1": scan(1, "t1"), "t2": scan(1, "t2"), "flair": flair},
        },
    )
    run = save_model(tmp_path / "run", domains=("t1", "t2", "flair"), most_inputs=2)
    model, cache = Model.load(run / FILE_NAME), Cache(tmp_path / "cache")
    steps = {name: build_preprocessing(own) for name, own in model.preprocessing.items()}
    cohort = load_cohort(sources, steps, cache, Ranks())
    parts = (Pairs(cohort.paired, cache, Ranks()), SliceInferer(), Hardware.choose("cpu"))
    seen = signals_seen(model, list(map(Direction.parse, model.directions)), cohort, *parts)

    assert list(seen) == model.directions
    of_several = {way for way, own in seen.items() if own["least_tail"] < own["tail"]}
    assert of_several == {way for way in seen if "flair" not in Direction.parse(way).sources}
    # Its "flair" is a T2, so that check does not suit this model.
    assert (seen["t1+flair_to_t2"]["other_input"], seen["t1+t2_to_flair"]["other_input"]) == (1, 0)
