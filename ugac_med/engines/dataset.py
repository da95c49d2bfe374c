"""The scans or pictures that a training's settings name, as a MONAI dataset."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any

from monai.data import Dataset

from ugac_med import shipped
from ugac_med.data.picture_sources import find_picture_sources
from ugac_med.data.sources import Source, Sources, find_sources, simulated_sources
from ugac_med.data.spec import DataSpec, folder_spec, pattern_of, read_spec
from ugac_med.direction import Direction
from ugac_med.engines.settings import EXAMS, TrainSettings
from ugac_med.errors import UserError
from ugac_med.io.pictures.search import layout_folders
from ugac_med.store.blueprint import Blueprint, build_preprocessing, record
from ugac_med.store.trained import Trained
from ugac_med.transforms.preprocessing import Preprocessing

logger = logging.getLogger(__name__)

USUAL_DOMAINS = ["t1", "t2"]
# No choice: the recipe paints its lesions and simulates its heads in multiples of white matter.
EXAM_STEPS: list[tuple[str, dict[str, Any]]] = [
    ("ugac_med.transforms.grid.LoadVolume", {}),
    ("ugac_med.transforms.grid.OwnPlane", {}),
    ("ugac_med.transforms.denoise.Denoise", {}),
    ("ugac_med.transforms.intensity.ScaleIntensity", {"method": "white_matter"}),
]


class TrainingData(Dataset):
    """An item has a `name`, a `domain`, and an `image` on the model's grid and scale.

    Nothing is searched or read until it is needed. `start` is the model to start from, whose
    domains keep their preprocessing.
    """

    def __init__(self, settings: TrainSettings, sources: Sources | None = None) -> None:
        self.settings, model = settings, settings.model
        self.start = Trained(model, trust_classes=settings.trust_classes) if model else None
        if sources:
            self.sources = sources

    def __len__(self) -> int:
        return len(self._items)

    def _transform(self, index: int) -> dict[str, Any]:
        domain, source = self._items[index]
        image = self.transforms[domain].prepare(source.read()).image
        return {"name": source.name, "domain": domain, "image": image}

    @cached_property
    def sources(self) -> Sources:
        settings = self.settings
        if self.start and self.start.model.medium != settings.medium:
            raise UserError(
                f"The model was trained on {self.start.model.medium}, not {settings.medium}."
            )
        if settings.medium == "pictures":
            return find_picture_sources(settings.dataset_dir, settings.side_by_side)
        if not (settings.dataset_dir or settings.pairs_dir or settings.data_spec):
            if self.start or settings.domains not in (None, USUAL_DOMAINS):
                raise UserError("Give the scans as --dataset_dir, --pairs_dir or --data_spec.")
            logger.warning(
                "No data was given: training on simulated heads. Such a model is for trials."
            )
            return simulated_sources()
        spec = settings.data_spec
        sources = find_sources(self._spec(spec)) if spec else self._unpaired()
        if root := settings.pairs_dir:
            present = [name for name in sources.training if _has(root, name)]
            pairs = find_sources(
                folder_spec(root, present if len(present) > 1 else [*sources.training], "pairs")
            )
            sources.paired |= pairs.paired
            sources.problems += pairs.problems
            for name, alone in pairs.training.items():
                sources.training[name] += alone
        sources.hold_out(settings.hold_out)
        return sources

    @cached_property
    def blueprints(self) -> dict[str, list[Blueprint]]:
        """By domain, with the scaling that a data spec or the pictures set."""
        for_exams = self.settings.recipe == EXAMS
        usual = [record(*step) for step in EXAM_STEPS] if for_exams else self.settings.preprocessing
        keeps = self.start and for_exams == self.start.model.reads_exams
        known = self.start.model.preprocessing if self.start and keeps else {}
        steps = next(iter(known.values()), usual)
        if known:  # a new domain takes the model's grid, but not another domain's window
            (scaling,) = filter(_scales, usual)
            steps = [scaling if _scales(step) else step for step in steps]
        blueprints = dict(known)
        for domain in self.sources.training:
            intensity = self.sources.intensity.get(domain)
            changes = intensity.model_dump(mode="json") if intensity else {}
            own = [step | changes if _scales(step) else step for step in known.get(domain, steps)]
            if changes.get("window"):  # it takes air for zero, as in a magnitude image
                own = [step for step in own if not step["_target_"].endswith(".Denoise")]
            if blueprints.setdefault(domain, own) != own and not self.sources.pictures:
                raise UserError(f"The model scales {domain} in another way. Leave out intensity.")
        return blueprints

    @property
    def adapts_exams(self) -> bool:
        return bool(self.start and self.start.model.reads_exams)

    @property
    def direction(self) -> Direction | None:
        """The only one to adapt."""
        if not (self.start and self.settings.direction):
            return None
        return Direction.parse(self.start.model.stored_as(self.settings.direction))

    @property
    def folder(self) -> Path:
        """Of the run."""
        suffix = "_adapted" if self.start else ""
        return self.settings.output_dir or Path("runs", self.sources.name + suffix)

    @cached_property
    def transforms(self) -> dict[str, Preprocessing]:
        return {domain: build_preprocessing(own) for domain, own in self.blueprints.items()}

    @property
    def domains(self) -> list[str]:
        """Those that have scans, in the order of the model."""
        return [name for name in self.blueprints if name in self.sources.training]

    @cached_property
    def _items(self) -> list[tuple[str, Source]]:
        unpaired = [(d, source) for d, own in self.sources.training.items() for source in own]
        return unpaired + [scan for own in self.sources.paired.values() for scan in own.items()]

    def _spec(self, file: Path) -> DataSpec:
        spec, wanted = (
            read_spec(shipped.find(file), self.settings.dataset_dir),
            self.settings.domains,
        )
        if wanted and set(wanted) <= spec.domains.keys():
            spec = spec.model_copy(update={"domains": {d: spec.domains[d] for d in wanted}})
        elif wanted:
            raise UserError(
                f"--domains must be among those of the spec: {', '.join(spec.domains)}."
            )
        return spec

    def _unpaired(self) -> Sources:
        root, pairs, domains = (
            self.settings.dataset_dir,
            self.settings.pairs_dir,
            self.settings.domains,
        )
        for folder in filter(None, (root, pairs)):
            if not folder.is_dir():
                option = "--dataset_dir" if folder is root else "--pairs_dir"
                raise UserError(f"There is no folder {folder}. Give the scans' folder as {option}.")
        if self.start and not domains:
            known, least = self.start.model.domains, 1 if self.adapts_exams else 2
            named = self.direction and {*self.direction.sources, self.direction.target}
            domains = [
                d for d in known if d in (named or known) and (_has(root, d) or _has(pairs, d))
            ]
            if len(domains) < least:
                raise UserError(
                    f"The model knows {', '.join(known)}, and needs scans of {least} or more of "
                    "them, each in a folder of that name. To add a contrast, name it in --domains."
                )
        domains = domains or USUAL_DOMAINS
        if root and layout_folders(root) and not any(_has(root, name) for name in domains):
            raise UserError(
                f"{root} is laid out for pictures. Use bundles/pictures/train.json, "
                "or ugac-med train --medium pictures."
            )
        needed = [name for name in domains if _has(root, name) or not _has(pairs, name)]
        if missing := [] if root else needed:
            raise UserError(f"{pairs} has no scans of {' or '.join(missing)}. Check --domains.")
        sources = find_sources(folder_spec(root, needed or domains)) if root else Sources()
        sources.training = {name: sources.training.get(name, []) for name in domains}
        return sources


def _has(root: Path | None, domain: str) -> bool:
    return bool(root and any(root.glob(pattern_of(root, domain))))


def _scales(step: Blueprint) -> bool:
    return step["_target_"].endswith((".ScaleIntensity", ".ScalePicture"))
