"""Header values as plain text and numbers, whether they are absent, empty, single or several."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.dataelem import RawDataElement, convert_raw_data_element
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


def read_values(dataset: Dataset, keyword_of_tag: dict[int, str]) -> Values:
    """The values of those tags that the dataset has. Others may share them: change none."""
    character_set = dataset.original_character_set
    encodings = (character_set,) if isinstance(character_set, str) else tuple(character_set)
    values = {}
    for tag, element in list(dataset.items()):
        if keyword := keyword_of_tag.get(int(tag)):
            if isinstance(element, RawDataElement) and not keyword.endswith("Sequence"):
                values[keyword] = _parse(element._replace(value_tell=0), encodings)
            else:
                values[keyword] = dataset[tag].value
    return values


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


@lru_cache(maxsize=1024)
def _parse(raw: RawDataElement, encodings: tuple[str, ...]) -> Any:
    """Parsing is half the cost of a header, and a series repeats nearly all of its values."""
    return convert_raw_data_element(raw, encoding=list(encodings)).value


def _parts(values: Values, keyword: str) -> Any:
    value = values.get(keyword)
    if value is None:
        return ()
    return value if isinstance(value, MultiValue | list | tuple) else (value,)
