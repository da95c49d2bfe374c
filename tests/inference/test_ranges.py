"""What a training keeps of its scans, unpaired and paired."""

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


def test_each_domain_with_real_scans_is_measured_on_all_of_them(tmp_path):
    def scan(number, contrast):
        return Source(f"{contrast} {number}", lambda: head(number, contrast))

    sources = Sources(
        training={"t1": [scan(2, "t2")], "t2": [], "flair": []},
        paired={"one": {"t1": scan(0, "t1"), "t2": scan(0, "t2")}},
    )
    run = save_model(tmp_path / "run", domains=("t1", "t2", "flair"))
    model, cache = Model.load(run / FILE_NAME), Cache(tmp_path / "cache")
    steps = {name: build_preprocessing(own) for name, own in model.preprocessing.items()}
    cohort = load_cohort(sources, steps, cache, Ranks())
    parts = (cohort, SliceInferer(), Hardware.choose("cpu"))
    seen = signals_seen(model, list(map(Direction.parse, model.directions)), *parts)

    assert {*seen} == {"t1", "t2", "t1_to_t2", "t1_to_flair", "t2_to_t1", "t2_to_flair"}
    # One of its two "t1" scans is a T2, so that check does not suit this model.
    assert (seen["t1"]["other_contrast"], seen["t2"]["other_contrast"]) == (0.5, 0)
