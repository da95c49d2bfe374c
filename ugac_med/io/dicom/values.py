"""Header values as plain text and numbers, whether they are absent, empty, single or several."""

import math
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue

Values = dict[str, Any]  # by DICOM keyword


@dataclass(frozen=True)
class PrivateNumber:
    """A vendor's own tag, which means what we think only where its creator tag says so."""

    creator_tag: int
    creator: str
    tag: int

    @property
    def tags(self) -> tuple[int, int]:
        return self.creator_tag, self.tag

    def read(self, header: Dataset) -> float | None:
        if self.tag not in header or self.creator_tag not in header:
            return None
        is_theirs = header[self.creator_tag].value == self.creator
        return number({"value": header[self.tag].value}, "value") if is_theirs else None


def texts(values: Values, keyword: str) -> tuple[str, ...]:
    return tuple(str(part).strip() for part in _parts(values, keyword))


def text(values: Values, keyword: str) -> str:
    return "\\".join(texts(values, keyword))


def numbers(values: Values, keyword: str) -> tuple[float, ...]:
    """Empty unless every value is a finite number."""
    try:
        parsed = tuple(map(float, _parts(values, keyword)))
    except (TypeError, ValueError):
        return ()
    return parsed if all(map(math.isfinite, parsed)) else ()


def number(values: Values, keyword: str) -> float | None:
    return next(iter(numbers(values, keyword)), None)


def _parts(values: Values, keyword: str) -> Any:
    value = values.get(keyword)
    if value is None:
        return ()
    return value if isinstance(value, MultiValue | list | tuple) else (value,)
