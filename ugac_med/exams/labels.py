"""What each thing that was found is: by its header, or else its names, or else its voxels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ugac_med.exams import contrast as header
from ugac_med.exams import layouts, names, terms
from ugac_med.exams.contrast import Evidence
from ugac_med.exams.entry import AFTER_AGENT, Entry, Flaw
from ugac_med.exams.names import MASK, Vocabulary
from ugac_med.exams.voxels import decide
from ugac_med.findings import Finding, Kind
from ugac_med.io.discovery import SCAN_EXTENSION
from ugac_med.io.scan import Scan, Unusable

MISNAMED = Kind("misnamed", "warning", "It is named {named}, but is {kind}, going by {evidence}.")
DAMAGED_SIDECAR = Kind(
    "damaged_sidecar",
    "warning",
    "Its JSON file is unreadable or no valid JSON, so its contrast may be another.",
)
WAY_OUT = "Say which in a --table; inspect --write_table writes one."


class Labeller:
    """Gives entries their contrast or flaw, and those that are no DICOM their person too."""

    def __init__(
        self,
        root: Path,
        entries: Sequence[Entry],
        contrasts: Sequence[str],
        trust_folders: bool,
        allow_output: bool,
    ) -> None:
        paths = [SCAN_EXTENSION.sub("", entry.name) for entry in entries if is_file(entry)]
        self.root, self._trust_folders = root, trust_folders
        self._allow_output = allow_output
        self.vocabulary = Vocabulary(["pd"] * names.has_pd_beside_t2(paths) + list(contrasts))
        self.vocabulary.mixed_folders = self._mixed_folders(entries)
        self._visits = names.visit_prefixes(paths, self.vocabulary)
        self._nnunet = layouts.NnUNet()

    def __call__(self, entry: Entry) -> Entry:
        if not is_file(entry):
            return self._as(entry, self._identify(entry, entry.name.rpartition("/")[0] + "/")[0])
        path = SCAN_EXTENSION.sub("", entry.name)
        if case := layouts.brats(entry.found.path, path) or self._nnunet(entry.found.path, path):
            said = names.contrasts_in(self.vocabulary.mentions(case.contrast))
            evidence = self._evidence(said[0], case.evidence) if len(said) == 1 else None
            stated = header.stated_kind(entry.found.acquisition)
            entry = self._as(entry, stated or evidence, case.contrast)
            return replace(entry, person=case.person, layout=case.layout)
        prefix, _ = names.split_at_visit(path, self.vocabulary)
        keep = len(prefix) if names.shape_of(prefix) in self._visits else 0
        evidence, rivals = self._identify(entry, path[keep:])
        if evidence and len(rivals) > 1 and evidence.kind == self._evidence(rivals[-1], "").kind:
            keep = len(prefix)  # so the earlier name is a visit's
        entry = self._as(replace(entry, rivals=rivals), evidence)
        if session := layouts.bids_session(path, self.vocabulary):
            return replace(entry, person=session[0], visit=session[1], layout="bids")
        whose = layouts.plain_name(path, entry.found.acquisition, self.vocabulary, keep)
        person, visit = names.split_visit(whose or self.root.name)
        return replace(entry, person=person, visit=visit)

    def _mixed_folders(self, entries: Sequence[Entry]) -> set[str]:
        """Those whose name says more than a contrast, and that hold scans of another."""
        of_folder, mixed = cache(self.vocabulary.of_folder), set()
        for entry in entries:
            if named := [name for name in entry.name.split("/")[:-1] if of_folder(name)]:
                acquisition = entry.found.acquisition
                own = header.stated_kind(acquisition) or header.named_kind(acquisition)
                if own and own.kind in (terms.T1, terms.T2, terms.FLAIR):
                    usual = {
                        name: terms.KIND_OF_CONTRAST.get(str(of_folder(name))) for name in named
                    }
                    mixed |= {name for name, kind in usual.items() if kind not in (None, own.kind)}
        return {name for name in mixed if not self.vocabulary.is_contrast_alone(name)}

    def _identify(self, entry: Entry, path: str) -> tuple[Evidence | None, tuple[str, ...]]:
        """What it is, and the contrasts that `path` names for it, the file's own last."""
        acquisition, vocabulary = entry.found.acquisition, self.vocabulary
        *folders, name = path.split("/")
        in_name = names.contrasts_in(vocabulary.mentions(name))
        folder = next(filter(None, map(vocabulary.of_folder, folders[::-1])), None)
        rivals = tuple(dict.fromkeys([folder, *in_name] if folder else in_name))
        named = header.named_kind(replace(acquisition, file_name=name))
        if named and named.kind == terms.LABELS:
            return named, ()
        described = [m.contrast for m in vocabulary.mentions(acquisition.description)]
        if own := [c for c in (folder, *in_name[::-1], *described) if c in vocabulary.own]:
            return Evidence(vocabulary.spelling[str(own[0])], "its name"), ()
        if folder and self._trust_folders and not in_name:
            return self._evidence(folder, "its folder"), ()
        if stated := header.stated_kind(acquisition):
            return stated, rivals
        if named and named.kind not in (terms.T1, terms.T2, terms.FLAIR):
            return named, ()
        if set(rivals) == {"t2", "flair"} and "flair" in in_name:
            return self._evidence("flair", "its file name"), rivals
        if len(rivals) > 1:
            shown = decide(entry.found, rivals) if isinstance(entry.found, Scan) else None
            return self._evidence(shown, "its voxels") if shown else None, rivals
        if rivals:
            return self._evidence(rivals[0], "its file name" if in_name else "its folder"), ()
        if folders and re.fullmatch(names.OTHER_FOLDERS, folders[-1].lower()):
            return Evidence(terms.OTHER, "its folder"), ()
        top = terms.usual_spelling(self.root.name)
        is_named = top in (*vocabulary.spelling, "t1", "t2", "flair", terms.T1C, MASK)
        return self._evidence(top, "its folder") if is_named else None, ()

    def _evidence(self, contrast: str, source: str) -> Evidence:
        kinds = self.vocabulary.spelling | terms.KIND_OF_CONTRAST | {MASK: terms.LABELS}
        return Evidence(kinds[contrast], source)

    def _as(self, entry: Entry, evidence: Evidence | None, channel: str = "") -> Entry:
        found, spelling = entry.found, self.vocabulary.spelling
        kind, source = evidence or ("", "")
        contrast = kind if kind in spelling.values() else terms.CONTRAST_OF_KIND.get(kind)
        if kind == terms.T1:
            folders = (self.root.name, *entry.name.split("/")[:-1])
            said = [channel, *(name for name in folders if self.vocabulary.of_folder(name))]
            if header.is_after_agent(found.acquisition) or any(map(header.names_an_agent, said)):
                contrast = terms.T1C
            else:
                contrast = "t1"
        contrast = contrast and spelling.get(terms.usual_spelling(contrast), contrast)
        entry = replace(entry, contrast=contrast, kind=kind, evidence=source)
        flaw, reason = _flaw(entry, self._allow_output)
        return replace(entry, flaw=flaw, reason=reason, findings=tuple(_findings(entry)))


def is_file(entry: Entry) -> bool:
    """Whether it is one volume's file, or else a DICOM series, an archive or the like."""
    return not entry.found.acquisition.origin and bool(SCAN_EXTENSION.search(entry.name))


def _flaw(entry: Entry, allow_output: bool) -> tuple[Flaw | None, str]:
    found = entry.found
    if isinstance(found, Unusable):
        if found.is_synthetic:
            return "synthetic", found.reason
        is_wanted = found.status == "failed" and (entry.contrast or not entry.kind)
        return "broken" if is_wanted else "other", found.reason
    if not allow_output and header.is_called(terms.SYNTHETIC_WORDS, found.acquisition):
        return "synthetic", "Its name or description says that it is synthetic."
    if entry.kind:
        agent = " after contrast agent" * entry.stands_in_for("t1")
        reason = f"It is {entry.kind}{agent}, going by {entry.evidence}."
        return None if entry.contrast else "mask" if entry.kind == terms.LABELS else "other", reason
    if len(entry.rivals) > 1:
        return "unclear", f"Its names say {' and '.join(entry.rivals)}. {WAY_OUT}"
    if header.is_reformat(found.acquisition):
        return "reformat", "It is a reformat, and nothing says of which contrast."
    return "unknown", f"No folder, name or header says which contrast it is. {WAY_OUT}"


def _findings(entry: Entry) -> list[Finding]:
    acquisition, findings = entry.found.acquisition, []
    # A dataset's curator has the last word, but not in silence.
    is_curated = entry.evidence == header.BIDS_SUFFIX and entry.contrast
    if is_curated and (other := header.second_opinion(acquisition)) and other.kind != entry.kind:
        findings.append(MISNAMED(named=entry.kind, kind=other.kind, evidence=other.source))
    if entry.kind != terms.T1 and header.is_after_agent(acquisition):
        findings.append(AFTER_AGENT(of=entry.kind or "scan"))
    if acquisition.has_damaged_sidecar:
        findings.append(DAMAGED_SIDECAR())
    return findings
