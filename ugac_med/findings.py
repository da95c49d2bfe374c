"""What is noticed about a scan: a code, a severity and values. Code never reads the sentence."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

# review: the image may be wrong. warning: worth knowing. unchecked: says nothing against the scan.
Severity = Literal["review", "warning", "unchecked"]

REMARK = "remark"  # the code of a bare sentence, as from an earlier release or a user's own class
# A digit after a letter belongs to a name, such as T1.
_NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")


class Kind(NamedTuple):
    """Call it with the values that its sentence names.

    >>> found = Kind("blank_slices", "review", "{count} slices are blank.")(count=2)
    >>> found, found.code, found.values
    ('2 slices are blank.', 'blank_slices', {'count': 2})
    """

    code: str
    severity: Severity
    sentence: str

    def __call__(self, **values: Any) -> "Finding":
        return Finding(self, values)


class Finding(str):
    """It is its own sentence, since the Python API and the sidecar give warnings as text."""

    kind: Kind
    values: dict[str, Any]

    def __new__(cls, kind: Kind, values: dict[str, Any]) -> "Finding":
        finding = super().__new__(cls, kind.sentence.format(**values))
        finding.kind, finding.values = kind, values
        return finding

    def __reduce__(self) -> tuple[Any, ...]:
        return Finding, (self.kind, self.values)

    @property
    def code(self) -> str:
        return self.kind.code

    @property
    def severity(self) -> Severity:
        return self.kind.severity

    @property
    def sort(self) -> Hashable:
        """The same for findings that differ in their numbers alone."""
        if self.code == REMARK:
            return _NUMBER.sub("#", self)
        return self.code, *(value for value in self.values.values() if isinstance(value, str))

    def about(self, contrast: str) -> "Finding":
        """The same, said of a further input.

        >>> Kind("noisy", "warning", "It is noisy.")().about("t2")
        'Its t2: It is noisy.'
        """
        kind = self.kind._replace(sentence=f"Its {{about}}: {self.kind.sentence}")
        return kind(**self.values | {"about": contrast})

    def stored(self) -> dict[str, Any]:
        """As JSON holds it. NumPy's numbers become plain ones, and NaN null."""
        text = json.dumps(self.values, default=lambda v: getattr(v, "tolist", v.__str__)())
        values = json.loads(text, parse_constant=lambda _: None)
        stored = {"code": self.code, "severity": self.severity, "values": values}
        return stored | {"sentence": str(self)}

    @classmethod
    def of(cls, given: str | Mapping[str, Any], severity: Severity = "warning") -> "Finding":
        """From what `stored` gave, or from a bare sentence, which gets `severity`."""
        if isinstance(given, Finding):
            return given
        if isinstance(given, str):
            given = {"code": REMARK, "severity": severity, "values": {}, "sentence": given}
        literal = given["sentence"].replace("{", "{{").replace("}", "}}")
        return cls(Kind(given["code"], given["severity"], literal), dict(given["values"]))


def reasons_first(findings: Iterable[str]) -> tuple[Finding, ...]:
    """Each once, and those that ask for a review before the rest."""
    each = map(Finding.of, dict.fromkeys(findings))
    return tuple(sorted(each, key=lambda finding: finding.severity != "review"))


class Group(NamedTuple):
    """Findings of one sort as one sentence, and the scans that have them."""

    text: str
    names: list[str]


def grouped(findings: Mapping[str, Iterable[str]]) -> list[Group]:
    """The sorts among each scan's findings, the rarest first. Numbers that differ become a range.

    >>> short = Kind("short", "warning", "It covers {mm} mm.")
    >>> grouped({"a": [short(mm=90)], "b": [short(mm=120)]})
    [Group(text='It covers 90 to 120 mm.', names=['a', 'b'])]
    """
    sorts: dict[Hashable, list[tuple[str, str]]] = defaultdict(list)
    for name, own in findings.items():
        for finding in map(Finding.of, own):
            sorts[finding.sort].append((name, finding))
    groups = [
        Group(_merged([text for _, text in found]), list(dict.fromkeys(name for name, _ in found)))
        for found in sorts.values()
    ]
    return sorted(groups, key=lambda group: len(group.names))


def _merged(sentences: list[str]) -> str:
    merged = []
    for pieces in zip(*map(_NUMBER.split, sentences), strict=False):
        if len(set(pieces)) > 1 and all(map(_NUMBER.fullmatch, pieces)):
            ordered = sorted(pieces, key=lambda number: float(number.replace(",", "")))
            merged.append(f"{ordered[0]} to {ordered[-1]}")
        else:
            merged.append(pieces[0])
    return "".join(merged)
