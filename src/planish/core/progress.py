"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]  # the stage, how much is done, and of how much


def no_progress(stage: str, done: int, total: int | None) -> None:
    """The default callback, which reports nothing."""
