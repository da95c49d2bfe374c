"""What is noticed about a scan: a code, a severity and values. Code never reads the sentence."""

from typing import Any, Literal, NamedTuple

# review: the image may be wrong. warning: worth knowing. unchecked: says nothing against the scan.
Severity = Literal["review", "warning", "unchecked"]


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
