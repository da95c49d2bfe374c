"""Which pictures a training uses, and what they say about their domain."""

import logging
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from ugac_med.data.sources import Source, Sources
from ugac_med.errors import ScanError, UserError
from ugac_med.io.picture import is_grey
from ugac_med.io.picture_reader import read_picture
from ugac_med.io.picture_search import DOMAINS, PictureFile, find_pictures, part_folder

logger = logging.getLogger(__name__)

LAYOUT = "Give --dataset_dir a folder with pictures in trainA/ and trainB/."


class Levels(BaseModel):
    """A domain's arguments for ScalePicture."""

    bits: int
    white: int
    grey: bool


def find_picture_sources(root: Path | None) -> Sources:
    """Those of trainA and trainB. Problems are collected, to be listed with those of reading."""
    if root is None:
        raise UserError(f"No pictures were given. {LAYOUT}")
    sources = Sources(pictures=True)
    for domain in DOMAINS:
        folder = part_folder(root, "train", domain)
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder}. {LAYOUT} For scans, use bundles/t1t2.")
        files = []
        for item in find_pictures(folder):
            name = item.path.relative_to(root).as_posix()
            if isinstance(item, PictureFile):
                files.append((name, item))
            elif item.status == "failed":
                sources.problems.append(f"{name}: {item.reason}")
            else:
                logger.warning("%s is left out. %s", name, item.reason)
        if not files:
            sources.problems.append(f"{folder} holds no PNG, JPEG or TIFF picture.")
        sources.training[domain] = [Source.of(name, file) for name, file in files]
        sources.intensity[domain] = _levels_of([file.path for _, file in files])
    return sources


def _levels_of(paths: list[Path]) -> Levels:
    """Grey if all the pictures are, and of 16 bits if all have more than 8."""
    grey, deep, peak = True, True, 0.0
    for path in paths:
        with suppress(ScanError):  # the cohort lists these, all at once
            picture = read_picture(path)
            grey, deep = grey and is_grey(picture.pixels), deep and picture.bits > 8
            peak = max(peak, float(picture.pixels.max()))
        if not grey and (not deep or peak > 0.5):
            break  # no further picture is needed to scale them
    bits_in_use = max(round(peak * (2**16 - 1)).bit_length(), 8) if deep else 8
    return Levels(bits=16 if deep else 8, white=2**bits_in_use - 1, grey=grey)
