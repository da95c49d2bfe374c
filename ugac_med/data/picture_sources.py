"""Which pictures a training uses, and what they say about their domain."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from ugac_med.data.sources import Source, Sources
from ugac_med.errors import ScanError, UserError
from ugac_med.io.pictures.picture import is_grey
from ugac_med.io.pictures.search import (
    DOMAINS,
    PictureFile,
    find_pictures,
    layout_folders,
    part_folder,
)

logger = logging.getLogger(__name__)

PICTURES_TO_AVERAGE = 64
LEAST_SPREAD = 0.01  # of white
LAYOUT = (
    "Give --dataset_dir a folder with pictures in trainA/ and trainB/, "
    "or add --side_by_side if each file holds a picture of both."
)


class Levels(BaseModel):
    """A domain's arguments for ScalePicture."""

    bits: int
    white: int
    grey: bool
    mean: list[float]
    spread: float


def find_picture_sources(root: Path | None, side_by_side: bool = False) -> Sources:
    """Problems are collected, to be listed with those of reading."""
    if root is None:
        raise UserError(f"No pictures were given. {LAYOUT}")
    sources = Sources(pictures=True)
    for domain in DOMAINS:
        folder = part_folder(root, "train", "" if side_by_side else domain)
        if side_by_side and not (layout_folders(root) or layout_folders(root, side_by_side)):
            folder = root
        if side_by_side and not folder.is_dir():
            raise UserError(f"There is no folder {folder}, which --side_by_side reads.")
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder}. {LAYOUT} For scans, use bundles/t1t2.")
        files = []
        for item in find_pictures(folder, domain if side_by_side else None):
            name = item.path.relative_to(root).as_posix()
            if isinstance(item, PictureFile):
                files.append((f"{name} ({domain})" if side_by_side else name, item))
            elif item.status == "failed":
                sources.problems.append(f"{name}: {item.reason}")
            else:
                logger.warning("%s is left out. %s", name, item.reason)
        if not files:
            sources.problems.append(f"{folder} holds no PNG, JPEG or TIFF picture.")
        sources.training[domain] = [Source.of(name, file) for name, file in files]
        sources.intensity[domain] = _levels_of([file for _, file in files])
    return sources


def _levels_of(files: list[PictureFile]) -> Levels | None:
    """Grey if all the pictures are, and of 16 bits if all have more than 8."""
    grey, deep, peak, moments = True, True, 0.0, []
    step = len(files) // PICTURES_TO_AVERAGE + 1
    for index, file in enumerate(files):
        averaged = index % step == 0
        if not (averaged or grey or (deep and peak <= 0.5)):
            continue  # it has nothing to add
        with suppress(ScanError):  # the cohort lists these, all at once
            picture = file.picture()
            pixels = picture.pixels
            grey, deep = grey and is_grey(pixels), deep and picture.bits > 8
            peak = max(peak, float(pixels.max()))
            if averaged:
                moments.append([x.mean(axis=(0, 1), dtype=np.float64) for x in (pixels, pixels**2)])
    if not moments:
        return None
    bits = 16 if deep else 8
    top = 2**bits - 1
    white = 2 ** max(round(peak * top).bit_length(), 8) - 1
    mean, square = np.mean(moments, axis=0)
    spread = max(top * np.sqrt(abs(square - mean**2).mean()), LEAST_SPREAD * white)
    return Levels(bits=bits, white=white, grey=grey, mean=list(top * mean), spread=spread)
