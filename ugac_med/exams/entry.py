"""One thing that a search found: what it is, whose it is, and what it may serve as."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ugac_med.exams.contrast import hinted_kind, modality_of
from ugac_med.exams.terms import KIND_OF_CONTRAST, T1C, usual_spelling
from ugac_med.findings import Finding, Kind
from ugac_med.io.scan import Found, Scan, Unusable

Flaw = Literal[
    "synthetic",
    "mask",
    "other",  # no contrast that is asked for or known: diffusion, a localizer, an archive
    "unknown",  # nothing says which contrast it is
    "unclear",  # its names disagree
    "reformat",  # of a contrast whose original is in the exam
    "partial",  # it shows far less than the exam's other scans, or another part of the body
    "broken",
    "overruled",  # by the user's table
]
Layout = Literal["bids", "brats", "dicom", "nnunet", "files"]

AFTER_AGENT = Kind(
    "after_agent", "warning", "Its header or name records a contrast agent, so it is no plain {of}."
)
UNCHECKED = Kind(
    "contrast_unchecked",
    "unchecked",
    "Not checked: its contrast, as no header or name says whether it is {wanted}.",
)
NO_RULE = Kind(
    "contrast_without_rule",
    "unchecked",
    "Not checked: its contrast, as no rule describes '{name}'.",
)
HINTED = Kind(
    "name_hints_otherwise",
    "warning",
    "Its file name suggests {hint}, and no header says whether it is {wanted}.",
)
USED_ANYWAY = Kind("used_anyway", "warning", "{why}")


class Choice(NamedTuple):
    """Why a scan is not to be used, or else what to keep in mind when it is."""

    refusal: str = ""
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """
    Attributes:
        name: its path below the root.
        contrast: spelt as the index was asked for it. A scan with a flaw may have one too.
        kind: what it is, in words, such as "T2" or "a field map"; `evidence` is what says so.
        reason: why it has its contrast and its rank, or why it is not used. It names nobody.
        rivals: the contrasts between which its names disagree.
        is_vouched_for: the user's table gives its contrast, so no other scan rules it out.
    """

    found: Found
    name: str
    contrast: str | None = None
    kind: str = ""
    evidence: str = ""
    flaw: Flaw | None = None
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    rivals: tuple[str, ...] = ()
    is_vouched_for: bool = False
    person: str = ""
    visit: str = ""
    layout: Layout = "files"

    @property
    def scan(self) -> Scan:
        assert isinstance(self.found, Scan), self.reason
        return self.found

    @property
    def exam_name(self) -> str:
        return f"{self.person}_{self.visit}" if self.visit else self.person

    def broken_by(self, problem: Unusable) -> "Entry":
        return replace(self, found=problem, flaw="broken", reason=problem.reason)

    def stands_in_for(self, contrast: str) -> bool:
        return (usual_spelling(self.contrast or ""), usual_spelling(contrast)) == (T1C, "t1")

    def choice_as(self, contrast: str, *, anyway: bool = False) -> Choice:
        """For a user who says that these scans have this contrast: only clear evidence refuses.

        With `anyway`, nothing refuses but the user's own table. Whether it is sound is not asked.
        """
        choice = self._choice_as(contrast)
        if not anyway or self.flaw == "overruled":
            return choice
        return Choice(findings=(USED_ANYWAY(why=choice.refusal),) if choice.refusal else ())

    def _choice_as(self, contrast: str) -> Choice:
        wanted = KIND_OF_CONTRAST.get(usual_spelling(contrast))
        if self.flaw in ("synthetic", "overruled", "unclear", "reformat"):
            return Choice(self.reason)
        if self.contrast == contrast:
            return Choice(findings=self.findings)
        if self.stands_in_for(contrast):
            return Choice(findings=(AFTER_AGENT(of=wanted), *self.findings))
        if modality_of(contrast) == "CT" and self.found.acquisition.modality == "MR":
            return Choice("It is MR, not CT, going by its modality.")
        if not self.kind:
            if wanted and (hint := hinted_kind(self.found.acquisition)) not in (None, wanted):
                return Choice(findings=(HINTED(hint=hint, wanted=wanted),))
            unchecked = UNCHECKED(wanted=wanted) if wanted else NO_RULE(name=contrast)
            return Choice(findings=self.findings or (unchecked,))
        # A user's own contrast may look like any other to the rules, but for another of theirs.
        is_own = self.kind == self.contrast
        if not (wanted or is_own or self.flaw == "mask" or self.kind == "CT"):
            return Choice(findings=(NO_RULE(name=contrast),))
        shown = contrast if wanted in (None, self.kind) else wanted
        return Choice(f"It is {self.kind}, not {shown}, going by {self.evidence}.")
