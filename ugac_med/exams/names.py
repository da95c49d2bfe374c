"""What the names of files and folders say: a contrast, and once that is taken out, a person."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ugac_med.exams import terms
from ugac_med.io.scan import Acquisition

MASK = "mask"
MASK_WORDS = r"((brain|lesions?|tumou?r) )?(masks?|labels?|d?segs?|segmentations?|aseg)"
OTHER_FOLDERS = r"dwi|dti|adc|func|bold|fmap|perf|asl|swi|tof"
VISIT_WORDS = r"ses|session|visit|tp|time|time ?point|wave|follow ?up"
VISIT = re.compile(
    rf"(?i)(^|[-_ /])(({VISIT_WORDS})[-_ ]?(?<=[-_ ])[a-z0-9]+|({VISIT_WORDS})\d+|t\d)$"
)
PLANE = r"ax|axial|tra|sag|sagittal|cor|coronal|[23]d"
# How a scan was made, which differs between one person's scans. P2 alone may be a patient.
TECHNIQUE = (
    rf"({PLANE}|iso|ns)( p\d| 256| 320| 384| 448| 512)*|(\d+ )?\d+mm|(fr|[tf])?se|tirm?|[tf]fe|gre"
    r"|space|spc|cube|vista|blade|propeller|mpr|vibe|fl[23]d|ir|nd|norm|rms|e\d|run \d+|lesions?"
    rf"|weighted|brain|head|{terms.FAT_SATURATION_WORDS}|{terms.AGENT_WORDS}|(?<=\+)c|c\+|pre|contrast"
    rf"|reform\w*|{OTHER_FOLDERS}"
)


class Mention(NamedTuple):
    contrast: str
    start: int
    end: int


class Vocabulary:
    """The words for the usual contrasts, for masks, and for the contrasts that are asked for."""

    def __init__(self, contrasts: Iterable[str]) -> None:
        self.spelling = {terms.usual_spelling(contrast): contrast for contrast in contrasts}
        self.own = [name for name in self.spelling if name not in terms.KIND_OF_CONTRAST]
        self.mixed_folders: set[str] = set()  # such as flair_study, which holds T1s too
        self._words = {
            **{name: re.escape(name) + "w?" for name in self.own},
            MASK: MASK_WORDS,
            "t2star": r"t2 ?starw?",
            **{c: terms.WEIGHTING_WORDS[terms.KIND_OF_CONTRAST[c]] for c in ("flair", "t1", "t2")},
            # Unless they are asked for, PD may be a diagnosis, and CT a control.
            "pd": "pdw?" if "pd" in self.spelling else "pdw",
            **({"ct": "ct"} if "ct" in self.spelling else {}),
        }
        each = "|".join(f"(?P<c{n}>{words})" for n, words in enumerate(self._words.values()))
        self._pattern = re.compile(rf"(?<!\w)(?:[23]d)?(?:{each})(?:[23]d)?(?!\w)")
        anything = "|".join([TECHNIQUE, *self._words.values()])
        self._technique = re.compile(rf"(?:[ +]+(?:[23]d)?(?:{anything})(?!\w))*")

    def mentions(self, name: str) -> list[Mention]:
        """
        >>> [m.contrast for m in Vocabulary([]).mentions("visit_T2_anna-FLAIR_mask")]
        ['flair', 'mask']
        """
        text, contrasts = _spaced(name), list(self._words)
        return [
            Mention(contrasts[int(str(match.lastgroup)[1:])], *match.span())
            for match in self._pattern.finditer(text)
            if not re.search(
                rf"\b({VISIT_WORDS}|sub|no|lacks?|missing|without) $", text[: match.start()]
            )
        ]

    def of_folder(self, name: str) -> str | None:
        """The one contrast that a folder is named for. only_t1 is a person, or a group."""
        if name in self.mixed_folders or re.search(r"\b(only|has|with)\b", _spaced(name)):
            return None
        found = self.mentions(name)
        said = contrasts_in(found)
        if said == [MASK] and found[0].end - found[0].start < len(name):  # seg_study holds scans
            return None
        return said[0] if len(said) == 1 else None

    def is_contrast_alone(self, folder: str) -> bool:
        return bool(self.of_folder(folder)) and not self.plain(folder, Acquisition())

    def plain(self, name: str, acquisition: Acquisition, keep: int = 0) -> str:
        """The name less its contrast and technique. The first `keep` characters stay.

        >>> [Vocabulary([]).plain(name, Acquisition()) for name in ("t2_tse_tra_p2", "T1-anna")]
        ['', 'anna']
        """
        kept, name = name[:keep], name[keep:]
        for text in (acquisition.description, acquisition.protocol):  # as converters name files
            words = r"[\W_]+".join(re.findall(r"[^\W_]+", text))
            number = f"(?:0*{re.escape(acquisition.series_number or '0')})"
            made = (
                rf"(?i)(?<![^\W_])(?:{number}[-_ ])?{words}(_\d{{14}})?([-_ ]{number})?(?![^\W_])"
            )
            if words and (acquisition.series_number or acquisition.origin):
                name = re.sub(made, r"t1\1", name)
        while found := self.mentions(name):
            text, (contrast, start, end) = _spaced(name), found[0]
            before = re.search(rf"(\b({PLANE}) )*$", text[:start])
            # Of any scan but a T1, pre and post are more likely visits than a contrast agent.
            visit = contrast != "t1" and re.compile(r" (pre|post)\b").search(text, end)
            after = self._technique.match(text, end, visit.start() if visit else len(text))
            assert before and after  # both match nothing too
            name = _joined(name[: before.start()], name[after.end() :])
        return _joined(kept, re.sub(rf"(?i)(^|[-_ ])({OTHER_FOLDERS})$", "", name))


def contrasts_in(mentions: Sequence[Mention]) -> list[str]:
    """Each once. A FLAIR is weighted like a T2, and often named so."""
    said = list(dict.fromkeys(mention.contrast for mention in mentions))
    return [contrast for contrast in said if contrast != "t2" or "flair" not in said]


def visit_prefixes(paths: Iterable[str], vocabulary: Vocabulary) -> set[str]:
    """The shapes of those beginnings of paths in which T1 or T2 is a visit, as in P18/T1/P18_T1.

    That shows where several contrasts follow one such beginning, where a T1 follows it, or where
    there is a T3 in its place.
    """
    shapes, following = set(), defaultdict(set)
    for path in paths:
        prefix, last = split_at_visit(path, vocabulary)
        if prefix and last and last.contrast != MASK:
            following[prefix, path[: last.start]].add(path[last.start : last.end].lower())
            if prefix[-1] not in "12" or re.fullmatch(r"(?i)[-_]t[12]w?", path[len(prefix) :]):
                shapes.add(shape_of(prefix))
    for (prefix, _), words in following.items():
        said = {mention.contrast for word in words for mention in vocabulary.mentions(word)}
        if len(said) > 1 and words & {
            "t1",
            "t2",
            "t1w",
            "t2w",
        }:  # t1_flair beside t1_mprage is none
            shapes.add(shape_of(prefix))
    return shapes


def split_at_visit(path: str, vocabulary: Vocabulary) -> tuple[str, Mention | None]:
    """The path up to a T1, T2 ... that could be a visit, and the contrast named after that."""
    start = path.rfind("/") + 1
    if not (found := vocabulary.mentions(path[start:])):
        return "", None
    last = Mention(found[-1].contrast, start + found[-1].start, start + found[-1].end)
    visits = list(re.finditer(r"\bt\d\b", _spaced(path[: last.start])))
    return path[: visits[-1].end()] if visits else "", last


def shape_of(prefix: str) -> str:
    return re.sub(r"\d+", "0", prefix)


def split_visit(name: str) -> tuple[str, str]:
    """
    >>> split_visit("P18/T2"), split_visit("sub-1_ses-a"), split_visit("anna")
    (('P18', 'T2'), ('sub-1', 'ses-a'), ('anna', ''))
    """
    match = VISIT.search(name)
    return (name[: match.start()], match[2]) if match and match.start() else (name, "")


@lru_cache(maxsize=256)
def _spaced(name: str) -> str:
    """In the words of `terms`, with every character in its place."""
    return "".join(c.lower()[0] if c.isalnum() or c == "+" else " " for c in name)


def _joined(before: str, after: str) -> str:
    return "_".join(filter(None, (part.strip("-_. +") for part in (before, after))))


def has_pd_beside_t2(paths: Iterable[str]) -> bool:
    """Then PD is a contrast here, and no diagnosis."""
    lower = {path.lower() for path in paths}
    renamed = (re.sub(r"(?<![a-z0-9])pd(?![a-z0-9])", "t2", path) for path in lower if "pd" in path)
    return any(path in lower and "pd" not in path for path in renamed)
