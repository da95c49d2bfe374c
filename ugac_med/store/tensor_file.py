"""Versioned files of tensors and plain values, which load without running any code."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from ugac_med.errors import UserError
from ugac_med.io.atomic import atomic_path

FOLDER_FLAG = 0x10  # among the attributes of a zip entry, which no checksum covers


def save(content: dict[str, Any], path: Path, kind: str, version: int) -> None:
    # Saved to a path, the archive would hold the temporary name, and equal models would differ.
    buffer = io.BytesIO()
    torch.save({"kind": kind, "format": version, **content}, buffer)
    with atomic_path(path) as temporary:
        temporary.write_bytes(buffer.getbuffer())


def load(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The content, on the CPU, with the `format` that it was written in."""
    unreadable = f"{path} is not a ugac-med {kind}, or it is damaged."
    try:
        stored = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    try:
        with zipfile.ZipFile(io.BytesIO(stored)) as archive:
            if member := archive.testzip():  # torch.load checks no checksum
                raise zipfile.BadZipFile(f"wrong checksum of {member}")
            if any(entry.external_attr & FOLDER_FLAG for entry in archive.infolist()):
                raise zipfile.BadZipFile("torch.load would leave this tensor uninitialised")
        content = torch.load(io.BytesIO(stored), map_location="cpu", weights_only=True)
    except Exception as error:  # changed bytes raise nearly anything in zipfile and the unpickler
        raise UserError(unreadable) from error
    if not isinstance(content, dict) or content.pop("kind", None) != kind:
        raise UserError(unreadable)
    if not isinstance(found := content.get("format"), int):
        raise UserError(unreadable)
    if found > version:
        raise UserError(f"{path} has {kind} format {found}, which needs a newer ugac-med.")
    return content
