"""Checks of the values that a config gives."""


def check_range(name: str, value: float, least: float, most: float) -> None:
    if not isinstance(value, int | float) or not least <= value <= most:
        raise ValueError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")


def check_shares(**shares: float) -> None:
    for name, value in shares.items():
        check_range(name, value, 0, 1)
