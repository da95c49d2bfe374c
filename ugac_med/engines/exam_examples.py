"""What the recipe `exams` learns from: each person's scans on one grid, and simulated heads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ugac_med.data.cache import Cache, Entry
from ugac_med.data.cohort import Cohort, sample_of
from ugac_med.data.sample import Sample
from ugac_med.data.sources import MOST_HELD_OUT
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.exam_step import ExamStep
from ugac_med.engines.folder import RunFolder
from ugac_med.errors import UserError
from ugac_med.progress import pace
from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.label_maps import read_label_maps
from ugac_med.simulation.tissues import CONTRASTS
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.model_file import Model
from ugac_med.synthesis.brain import Brain
from ugac_med.synthesis.examples import Batch, Examples
from ugac_med.synthesis.heads import Head, SimulatedHead
from ugac_med.synthesis.stacks import Slicing
from ugac_med.targets.pairs import motions_of, prepare_all

FEWEST_TO_HOLD_OUT = 2

Person = Callable[[], dict[str, Sample]]  # reads the scans, by contrast


class ExamExamples:
    """`held_out` judge the training: pairs or, in adapting without any, some unpaired scans."""

    def __init__(
        self, step: ExamStep, start: Model, cohort: Cohort, folder: RunFolder, state: Checkpoint
    ) -> None:
        self.step, self.start, self.cohort, self.state = step, start, cohort, state
        self.folder, settings = folder, step.settings
        learning: list[Person] = [partial(_of_entries, person) for person in cohort.paired]
        judging: list[Person] = [partial(self._prepared, own) for own in cohort.validation]
        must_judge = bool(start.weights and settings.hold_out)
        for name, samples in cohort.unpaired.items():
            alone: list[Person] = [partial(_alone, name, samples, n) for n in range(len(samples))]
            if must_judge and not cohort.validation and len(alone) >= FEWEST_TO_HOLD_OUT:
                count = min(max(1, round(settings.hold_out * len(alone))), MOST_HELD_OUT)
                judging += [alone.pop(n * len(samples) // count) for n in reversed(range(count))]
            learning += alone
        if must_judge and not cohort.validation and len(cohort.paired) >= FEWEST_TO_HOLD_OUT:
            judging.append(learning.pop(0))
        if must_judge and not judging:
            raise UserError(
                f"To show that adapting helps takes {FEWEST_TO_HOLD_OUT} pairs, or as many scans "
                "of one contrast. Give more, or keep the last weights unchecked with --hold_out 0."
            )
        people = dict(enumerate(learning + judging))
        prepare_all(list(people), lambda n: _store(people[n], folder.heads, str(n)), folder.ranks)
        heads = [_stored(folder.heads.require(str(number))) for number in people]
        self.heads, self.held_out = heads[: len(learning)], heads[len(learning) :]
        self.examples = Examples([*self.heads, *self._simulated()], start.domains, settings.exams)
        # A FLAIR that nobody has scanned is better left to the formula, which needs pairs.
        known = list(cohort.unpaired if len(cohort.unpaired) > 1 else start.domains)
        self.contrasts = [c for c in known if c != "flair" or not settings.exams.estimate_flair]
        if state.next_round:
            self._start_round_trips()

    def draw(self) -> Batch:
        seed = self.step.settings.seed + 2**32 * self.folder.ranks.rank
        return self.examples.draw(seed, self.state.step)

    def are_stale(self, progress: float) -> bool:
        """Whether the round trips are due to begin."""
        recipe, state = self.step.recipe, self.state
        is_due = recipe.cycle and recipe.has_round_trip(state.step, progress)
        return bool(is_due and not state.next_round)

    def renew(self, progress: float, go_on: Callable[[], bool]) -> None:
        self.step.frozen.load_state_dict(self.step.averaged.state_dict())
        self.state.next_round = 1
        self._start_round_trips(go_on)

    def close(self) -> None:
        del self.examples, self.heads, self.held_out  # they map files of the cache

    def translated(self, head: Head) -> Head:
        with self.step.hardware.autocast():
            return head.translated(self.step.frozen, self.contrasts)

    def _start_round_trips(self, go_on: Callable[[], bool] = lambda: True) -> None:
        """The first legs are made ahead, so that they spend none of the budget."""
        stored, ranks = self.folder.heads, self.folder.ranks
        keys = {head: f"{n}-returning" for n, head in enumerate(self.heads) if len(head.scans) == 1}
        for head in tqdm(ranks.share(list(keys)), "Translating", unit="scan", delay=5, **pace()):
            if go_on() and not stored.get(keys[head]):
                _put(self.translated(head), stored, keys[head])
        ranks.gather(None)
        self.examples.start_round_trips(cache(lambda head: _stored(stored.require(keys[head]))))

    def _prepared(self, scans: Mapping) -> dict[str, Sample]:
        steps = {name: build_preprocessing(self.start.preprocessing[name]) for name in scans}
        return {
            name: Sample.of_head(f"a held-out {name}", steps[name].prepare(scan))
            for name, scan in scans.items()
        }

    def _simulated(self) -> Iterator[Head]:
        settings, contrasts = self.step.settings, self.start.domains
        simulation = settings.simulation
        if simulation and settings.exams.simulated and len({*contrasts} & {*CONTRASTS}) > 1:
            maps = (
                read_label_maps(Path(simulation.label_maps).expanduser())
                if simulation.label_maps
                else map(generate_head, range(simulation.generated_heads))
            )
            for number, tissues in enumerate(maps):
                yield SimulatedHead.of_tissues(tissues, number, contrasts)


def _of_entries(person: Mapping[str, Entry]) -> dict[str, Sample]:
    return {name: sample_of(entry) for name, entry in person.items()}


def _alone(name: str, samples: Sequence[Sample], number: int) -> dict[str, Sample]:
    return {name: samples[number]}


def _store(person: Person, heads: Cache, key: str) -> None:
    if heads.get(key):
        return
    samples = person()
    head = Head.of(
        {
            name: replace(
                samples[name].volume, affine=np.linalg.solve(motion, samples[name].affine)
            )
            for name, motion in motions_of(samples).items()
        }
    )
    _put(head, heads, key)


def _put(head: Head, heads: Cache, key: str) -> None:
    arrays = {f"scan-{name}": scan for name, scan in head.scans.items()} | {"centres": head.centres}
    slicings = {name: (each.mm, each.row.tolist()) for name, each in head.slicings.items()}
    about = {"contrasts": head.contrasts, "spacing": head.spacing, "slicings": slicings}
    about["returning"] = head.returning
    heads.put(key, arrays | (head.brain._asdict() if head.brain else {}), **about)


def _stored(entry: Entry) -> Head:
    about = entry.about
    brain = [entry[name].copy() for name in Brain._fields if name in about["arrays"]]
    return Head(
        _Scans(entry),
        tuple(about["spacing"]),
        entry["centres"].copy(),
        Brain(*brain) if brain else None,
        {name: Slicing(mm, np.array(row)) for name, (mm, row) in about["slicings"].items()},
        returning=tuple(about["returning"]),
    )


class _Scans(Mapping[str, np.ndarray]):
    """Mapped for each use, so that a large cohort needs neither memory nor open files."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._names = entry, entry.about["contrasts"]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._entry[f"scan-{name}"]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
