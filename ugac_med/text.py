"""Users' text stays text, on a terminal and in a spreadsheet."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def printable(text: str) -> str:
    r"""One line that cannot steer a terminal: control characters and stray bytes are escaped.

    >>> print(printable("Müller\x1b[2J\n"))
    Müller\x1b[2J\n
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def csv_cell(value: object) -> object:
    """A cell that no spreadsheet takes for a formula.

    >>> csv_cell("=1+1"), csv_cell("a=1"), csv_cell(-1)
    ("'=1+1", 'a=1', -1)
    """
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula else value
