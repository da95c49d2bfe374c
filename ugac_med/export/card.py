"""An exported bundle's model card and licence."""

import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ugac_med import shipped
from ugac_med.direction import Direction
from ugac_med.errors import UserError
from ugac_med.export.tensors import Tensors
from ugac_med.store.calibration import Correction
from ugac_med.store.model_file import SHIPPED_LICENCE, Model

LOCAL_LINK = re.compile(r"!?\[([^\]]*)\]\((?!https?:|#)[^)]*\)")
TEMPLATES = Environment(
    loader=PackageLoader("ugac_med.export"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def write_card(
    bundle: Path, model: Model, tensors: Tensors, correction: Correction | None, *, is_shipped: bool
) -> None:
    """The shipped model has a card, and a licence that its descendants inherit."""
    facts = {
        "model": model,
        "direction": model.directions[0],
        "sources": Direction.parse(model.directions[0]).sources,
        "tensors": tensors,
        "correction": correction,
        "card": _shipped_card() if is_shipped else None,
        "licence": _installed(shipped.WEIGHTS / "LICENSE.md")
        if SHIPPED_LICENCE in model.licences
        else None,
    }
    for path in (bundle / "docs" / "README.md", bundle / "LICENSE"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(TEMPLATES.get_template(f"{path.name}.jinja").render(facts), "utf-8")


def _shipped_card() -> str:
    """Links to the rest of the manual become plain text, since it does not travel along."""
    card = _installed(shipped.DOCS / "model-card.md")
    return LOCAL_LINK.sub(r"\1", card).strip()


def _installed(file: Path) -> str:
    if not file.is_file():
        raise UserError(f"{file} is missing. Install ugac-med again.")
    return file.read_text("utf-8")
