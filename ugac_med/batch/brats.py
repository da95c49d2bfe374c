"""A BraTS case, which comes out whole: its real files and the synthetic ones, in one folder."""

import filecmp
import glob
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ugac_med.batch.folder import SET_ASIDE, set_aside_folder
from ugac_med.exams.terms import usual_spelling
from ugac_med.io.atomic import atomic_path

MAPS_FOLDER = "maps"  # in a case's folder, a loader could take a map for a contrast
NAMINGS = (
    {"t1": "-t1n", "t1c": "-t1c", "t2": "-t2w", "flair": "-t2f"},
    {"t1": "_t1", "t1c": "_t1ce", "t2": "_t2", "flair": "_flair"},
)


@dataclass(frozen=True)
class Case:
    """`folder` is in IN, and `below` its place below OUT. `left_out` are the contrasts to make."""

    folder: Path
    below: Path
    endings: dict[str, str]
    extension: str
    left_out: tuple[str, ...]

    @classmethod
    def of(cls, paths: Iterable[Path], root: Path, left_out: Iterable[str]) -> Self | None:
        """None unless one of an exam's files is named for its folder, as BraTS does."""
        for path in paths:
            folder, extension = path.parent, ".nii" if path.suffix == ".nii" else ".nii.gz"
            for endings in NAMINGS:
                if path.name in (folder.name + end + extension for end in endings.values()):
                    below = Path(folder.name) if folder == root else folder.relative_to(root)
                    return cls(folder, below, endings, extension, tuple(left_out))
        return None

    def stem(self, contrast: str) -> str:
        own = self.endings["t1"][0] + contrast
        return self.folder.name + self.endings.get(usual_spelling(contrast), own)

    def copy_real_files(self, output_dir: Path) -> tuple[str, ...]:
        """Gives findings. Copies, since work on a linked file would change the original."""
        unwanted, findings = set(map(self.stem, self.left_out)), []
        for path in sorted(self.folder.glob("[!.]*")):
            stem, copy = _stem(path), output_dir / self.below / path.name
            if not path.is_file() or stem in unwanted:
                continue
            if copy.exists():
                if filecmp.cmp(path, copy):
                    continue
                # Perhaps a synthetic scan, for which a real one has come. Its maps go with it.
                kept_in = set_aside_folder(output_dir, self.below / stem)
                kept_in.mkdir(parents=True)
                maps = (output_dir / MAPS_FOLDER / self.below).glob(f"{glob.escape(stem)}[._]*")
                for earlier in (*maps, copy):
                    earlier.rename(kept_in / earlier.name)
                findings.append(SET_ASIDE(folder=kept_in.relative_to(output_dir).as_posix()))
            with atomic_path(copy) as temporary:
                shutil.copyfile(path, temporary)
                status = path.stat()  # with the same time, the next call need not compare bytes
                os.utime(temporary, ns=(status.st_atime_ns, status.st_mtime_ns))
        return tuple(findings)


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem
