"""Notes on what a file holds beyond the rows that its header counts."""

import os
from functools import partial
from typing import BinaryIO

_BLOCK = 1 << 20
_PADDING = b"\0\x1a \t\r\n"  # 0x1a is the end-of-file mark of DOS


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def uncounted_note(count: int, what: str, exactly: bool = True) -> str:
    amount = f"{count:,}" if exactly else f"at least {count:,}"
    return f"it holds {amount} more {what} than its header counts, which are left out"


def trailing_data_notes(file: BinaryIO, text: bool) -> list[str]:
    """A note if more than padding follows the file's position."""
    if text:
        lines = sum(1 for line in file if line.strip(_PADDING))
        return [uncounted_note(lines, "lines")] if lines else []
    start = file.tell()
    if not any(block.strip(_PADDING) for block in iter(partial(file.read, _BLOCK), b"")):
        return []
    return [uncounted_note(file.seek(0, os.SEEK_END) - start, "bytes")]
