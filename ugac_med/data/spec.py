"""The data spec: a YAML file that says which scans make each domain."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from ugac_med.errors import UserError
from ugac_med.exams import find_exams
from ugac_med.validation import describe

FORMAT = 1
MAX_BYTES = 2**20
WHOLE_ROOT = "./*"


def _as_patterns(value: object) -> object:
    """One pattern needs no brackets, and Windows separates folders with backslashes."""
    if isinstance(value, str):
        value = [value] if value else []
    if isinstance(value, list):
        return [item.replace("\\", "/") if isinstance(item, str) else item for item in value]
    return value


Patterns = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_as_patterns)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Intensity(_Section):
    method: Literal["head_mean", "white_matter", "window"]
    window: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if (self.method == "window") != (self.window is not None):
            raise ValueError("give window: [low, high] with method: window, and only with it")
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("the window's low end must come first")
        return self


class DomainSpec(_Section):
    include: Patterns = []
    pairs: Patterns = []
    exclude: Patterns = []
    select: Literal["contrast", "all"] = "contrast"
    intensity: Intensity | None = None
    validation: Patterns = []
    max_scans: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check_scans(self) -> Self:
        if not (self.include or self.pairs):
            raise ValueError("it needs scans: give a pattern in include, or in pairs")
        return self


class DataSpec(_Section):
    format: int = Field(ge=1)
    root: Path = Path()
    domains: dict[str, DomainSpec]
    subject: re.Pattern[str] = re.compile(r"[^/]+$")
    max_pairs: int | None = Field(default=None, ge=1)

    @field_validator("root", mode="before")
    @classmethod
    def _with_slashes(cls, root: object) -> object:
        return root.replace("\\", "/") if isinstance(root, str) else root

    @model_validator(mode="before")
    @classmethod
    def upgrade(cls, content: Any) -> Any:
        """There has been one format so far."""
        if not isinstance(content, dict):
            raise ValueError("it must hold the keys format and domains, each as key: value")
        version = str(content.get("format"))
        if version.isdecimal() and int(version) > FORMAT:
            raise ValueError(f"it has format {version}, which needs a newer ugac-med")
        return content

    @model_validator(mode="after")
    def _check_domains(self) -> Self:
        check_domains(list(self.domains))
        for key in ("validation", "pairs"):
            if sum(bool(getattr(domain, key)) for domain in self.domains.values()) == 1:
                raise ValueError(f"{key} needs pairs: give it for two domains or more, or for none")
        if self.max_pairs and not any(domain.validation for domain in self.domains.values()):
            raise ValueError("max_pairs chooses among the validation scans, but there are none")
        return self


def check_domains(names: list[str]) -> list[str]:
    if len(set(names)) < max(2, len(names)):
        raise ValueError(f"domains must name two or more, each once, not {len(names)}")
    for name in names:
        if not re.fullmatch("[A-Za-z0-9]+", name):
            raise ValueError(f"the domain name {name!r} must be letters and digits alone")
    return names


def pattern_of(root: Path, domain: str) -> str:
    """The domain's subfolder or, in any other layout, whatever the index takes for the domain."""
    if (root / domain).exists() or not root.is_dir():
        return domain
    entries = find_exams(root, contrasts=[domain]).entries
    return WHOLE_ROOT if any(entry.contrast == domain for entry in entries) else domain


def folder_spec(root: Path, domains: list[str], key: str = "include") -> DataSpec:
    folders = {name: DomainSpec.model_validate({key: pattern_of(root, name)}) for name in domains}
    return DataSpec.model_construct(format=FORMAT, root=root, domains=folders)


def read_spec(path: Path, root: Path | None = None) -> DataSpec:
    """The checked spec. Its own root is relative to the file, and `root` replaces it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"The data spec {path} is over the limit of 1 MB. Is it a YAML file?")
        spec = DataSpec.model_validate(yaml.load(path.read_bytes(), _TextLoader))
    except OSError as error:
        raise UserError(f"The data spec {path} cannot be read: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"The data spec {path} is not valid YAML: {_cause(error)}.") from error
    except ValidationError as error:
        keys = [*DataSpec.model_fields, *DomainSpec.model_fields, *Intensity.model_fields]
        raise UserError(f"In the data spec {path}: {describe(error, keys)}.") from error
    # Path.expanduser raises on an unknown user; this leaves a missing folder to be named later.
    own_root = path.parent / os.path.expanduser(spec.root)  # noqa: PTH111
    return spec.model_copy(update={"root": root or own_root})


def _cause(error: yaml.YAMLError) -> str:
    """With the way out, for the mistakes that are hard to see or that YAML names obscurely."""
    if isinstance(error, yaml.reader.ReaderError):
        return "it is not text in UTF-8"
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return str(error)
    cause = f"line {error.problem_mark.line + 1}: {error.problem}"
    text = error.problem_mark.buffer or ""
    if found := re.search(r"(?m)^[^#\n]*\xa0", text):
        line = text.count("\n", 0, found.start()) + 1
        return f"{cause}. Line {line} has a no-break space: type a plain one"
    if "'\\t'" in cause:
        return f"{cause}. Use spaces, not tabs"
    if "alias" in str(error):
        return f"{cause}. Put a pattern that starts with * in quotes"
    return cause


class _TextLoader(yaml.BaseLoader):
    """Every value stays text, so that a folder named 010 or no is not read as 8 or False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value}")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
