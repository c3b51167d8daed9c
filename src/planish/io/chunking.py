"""The size of the chunks in which files are streamed."""

from collections.abc import Iterator

CHUNK = 400_000  # rows: eight of LAZ's chunks of 50,000 points, which are decoded in parallel


def spans(count: int) -> Iterator[slice]:
    """`count` rows in chunks. No rows make one empty chunk, which still describes the file."""
    return (slice(at, min(at + CHUNK, count)) for at in range(0, max(count, 1), CHUNK))
