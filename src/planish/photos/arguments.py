"""Checking what Python callers pass."""

from numbers import Integral

from planish.core.errors import InputError


def check_count(value: object, name: str, least: int, most: int | None = None) -> None:
    """None stands for the default, and passes."""
    if value is None:
        return
    whole = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None
    if whole is None or whole < least or (most is not None and whole > most):
        span = f"at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be {span} and a whole number, not {value!r:.80}")
