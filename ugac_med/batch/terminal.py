"""Users' text on a terminal."""


def printable(text: str) -> str:
    r"""One line that cannot steer a terminal: control characters and stray bytes are escaped.

    >>> print(printable("Müller\x1b[2J\n"))
    Müller\x1b[2J\n
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
