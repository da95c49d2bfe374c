"""Settings by their dotted keys, and pydantic's complaints as sentences that name the key."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # --help does not wait for pydantic
    from pydantic import ValidationError


def describe(error: "ValidationError", known_keys: Iterable[str] = ()) -> str:
    known = list(known_keys)
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown key {key}{suggestion(str(problem['loc'][-1]), known)}")
        elif problem["type"] == "missing":
            problems.append(f"the key {key} is missing")
        elif problem["type"] == "value_error":
            problems.append(f"{key}: {problem['ctx']['error']}".removeprefix(": "))
        else:
            problems.append(f"{key or 'it'} is {problem['input']!r:.60}: {problem['msg'].lower()}")
    return "; ".join(problems)


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    closest = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" (did you mean {prefix}{closest[0]}?)" if closest else ""


def flatten(value: Any, key: str = "") -> dict[str, Any]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {key: value}
    parts = (flatten(v, f"{key}.{k}".lstrip(".")) for k, v in value.items() if k != "_desc_")
    return {name: leaf for part in parts for name, leaf in part.items()}
