"""Versioned files of tensors and plain values, which load without running any code."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from ugac_med.errors import UserError
from ugac_med.io.atomic import atomic_path


def save(content: dict[str, Any], path: Path, kind: str, version: int) -> None:
    # Saved to a path, the archive would hold the temporary name, and equal models would differ.
    buffer = io.BytesIO()
    torch.save({"kind": kind, "format": version, **content}, buffer)
    with atomic_path(path) as temporary:
        temporary.write_bytes(buffer.getbuffer())


def load(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The content, on the CPU, less its kind and format."""
    unreadable = f"{path} is not a ugac-med {kind}, or it is damaged."
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load checks no checksum
                raise UserError(unreadable)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError) as error:
        raise UserError(unreadable) from error
    if not isinstance(content, dict) or content.pop("kind", None) != kind:
        raise UserError(unreadable)
    if (found := content.pop("format")) > version:
        raise UserError(f"{path} has {kind} format {found}, which needs a newer ugac-med.")
    return content
