"""Which of the scans under a folder are of one person, and of which contrast each is."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

from ugac_med.io import bids
from ugac_med.io.contrast import CONTRAST_OF_DOMAIN, choose, identify, modality_of
from ugac_med.io.scan import Scan, Unusable

Found = Scan | Unusable


class People:
    """Scans are of one person if they share a name, a BIDS session or a DICOM study.

    A shared name is `t1/NAME` with `t2/NAME`, or `NAME_t1` with `NAME_t2` in one folder.
    Series whose patient tags differ never are, whatever they share.

    Args:
        found: for each domain, what a search of `root` for that domain's modality found.
        trust_folders: a scan in a folder named after a domain is of it, whatever its header says.
    """

    def __init__(
        self, root: Path, found: Mapping[str, Iterable[Found]], *, trust_folders: bool = False
    ) -> None:
        self._root, self._trust_folders = root, trust_folders
        self._folder_names = {*CONTRAST_OF_DOMAIN, *map(str.lower, found)}
        self._scans: dict[tuple[str, Hashable], list[Found]] = defaultdict(list)
        for domain, items in found.items():
            for item in items:
                for tie in self._ties(item, domain) if self.is_of(item, domain) else ():
                    self._scans[domain, tie].append(item)

    def is_of(self, found: Found, domain: str) -> bool:
        """Whether something says so, and nothing says otherwise. A broken scan counts."""
        if isinstance(found, Unusable) and found.status == "skipped":
            return False
        fits, folder = choose(found, domain).use, self._contrast_folder(found)
        if folder and _mention(domain).fullmatch(folder):
            return fits or self._trust_folders
        if domain.lower() in CONTRAST_OF_DOMAIN and identify(found.acquisition):
            return fits
        if found.acquisition.modality == modality_of(domain) != "MR":
            return True
        return fits and not folder and bool(_mention(domain).search(found.name))

    def is_filed_as_another(self, found: Found, domain: str) -> bool:
        return bool(self._contrast_folder(found)) and not self.is_of(found, domain)

    def partners(self, found: Found, domain: str, wanted: str) -> list[Found]:
        """The scans of the domain `wanted` that belong with `found`, which is of `domain`."""
        for tie in self._ties(found, domain):
            sharing = self._scans.get((wanted, tie), ())
            if partners := [s for s in sharing if s is not found and _may_be_one(s, found)]:
                return partners
        return []

    def _ties(self, found: Found, domain: str) -> list[Hashable]:
        """What it would share with the same person's other scans, the surest first."""
        folders, origin = self._folders(found), found.acquisition.origin
        ties: list[Hashable] = []
        if folder := self._contrast_folder(found):
            split = folders.index(folder)
            above, below = folders[:split], folders[split + 1 :]
            name = below if origin else (*below, found.name)  # a series goes by its folder
            plain = tuple(_without(domain, part) for part in name)
            ties += [("named", above, name), ("plain", above, plain)] if name else []
        elif not origin and (parsed := bids.split_name(found.name)):
            subject, session = parsed[0]["sub"], parsed[0].get("ses")
            dataset = next((n for n, f in enumerate(folders) if f == f"sub-{subject}"), None)
            ties.append(("session", folders[:dataset], subject, session))
        elif not origin and _mention(domain).search(found.name):
            ties.append(("beside", folders, _without(domain, found.name)))
        if origin and origin.study_uid:
            ties.append(("study", origin.study_uid, origin.study_date, origin.patient))
        return ties

    def _folders(self, found: Found) -> tuple[str, ...]:
        return found.path.parent.relative_to(self._root).parts

    def _contrast_folder(self, found: Found) -> str | None:
        return next((f for f in self._folders(found) if f.lower() in self._folder_names), None)


def _may_be_one(first: Found, second: Found) -> bool:
    origins = first.acquisition.origin, second.acquisition.origin
    return len({origin.patient for origin in origins if origin}) <= 1


def _mention(domain: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9]){re.escape(domain)}w?(?![a-z0-9])", re.IGNORECASE)


def _without(domain: str, name: str) -> str:
    """
    >>> _without("t1", "sub-01_T1w"), _without("t2", "T2_anna"), _without("t1", "anna_t1ce")
    ('sub-01', 'anna', 'anna_t1ce')
    """
    return _mention(domain).sub("", name).strip("-_. ")
