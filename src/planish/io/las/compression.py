"""Compressing LAS points: by lazrs on all cores, or by LASzip where lazrs would damage them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import laszip
import lazrs
import numpy as np

from planish.core.arrays import Array
from planish.io.las.container import COMPRESSED, LASZIP, LasContainer, Vlr
from planish.io.las.threads import batch_bytes, may_use_pool


def compress(
    file: BinaryIO,
    container: LasContainer,
    point_format: Any,
    chunks: Iterable[Array],
    threads: int,
    variable: bool = False,
) -> LasContainer:
    """Write the points after room for the header and VLRs. Returns the container with LASzip's VLR.

    `chunks` are packed point records as bytes. With `variable`, each becomes one chunk of LAZ.

    lazrs 0.8 labels the wave packets of formats 4 and 5 so that LASzip refuses them, and garbles
    those of 9 and 10 when the scanner channel changes.
    """
    try:
        if point_format.has_waveform_packet:
            record = _by_laszip(file, container, chunks)
        else:
            record = _by_lazrs(file, container, point_format, chunks, threads, variable)
    except (lazrs.LazrsError, laszip.LaszipError) as error:
        raise ValueError(f"{error}. Is the disk full?") from error
    return container.with_vlr(record).updated(point_format=point_format.id | COMPRESSED)


def _by_lazrs(
    file: BinaryIO,
    container: LasContainer,
    point_format: Any,
    chunks: Iterable[Array],
    threads: int,
    variable: bool,
) -> Vlr:
    laz_vlr = lazrs.LazVlr.new_for_compression(
        point_format.id, point_format.num_extra_bytes, variable
    )
    record = Vlr(*LASZIP, laz_vlr.record_data(), b"lazrs")
    file.write(container.with_vlr(record).before_points())
    # With chunks of variable size the serial one adds an empty chunk, and threads must not show.
    parallel = may_use_pool() and (threads > 1 or variable)
    compressor = (lazrs.ParLasZipCompressor if parallel else lazrs.LasZipCompressor)(file, laz_vlr)
    least = batch_bytes(threads, point_format.size)
    if variable:  # its chunks differ in size, so that threads need several each
        _feed(compressor, compressor.compress_chunks, _batches(chunks, 2 * least))
    else:
        batches = _batches(chunks, least)
        joined = (np.concatenate(batch) if batch[1:] else batch[0] for batch in batches)
        _feed(compressor, compressor.compress_many, joined)
    return record


def _batches(chunks: Iterable[Array], least: int) -> Iterator[list[Array]]:
    """Chunks of at `least` that many bytes at a time."""
    batch: list[Array] = []
    for chunk in chunks:
        batch.append(chunk)
        if sum(map(len, batch)) >= least:
            yield batch
            batch = []
    if batch:
        yield batch


def _by_laszip(file: BinaryIO, container: LasContainer, chunks: Iterable[Array]) -> Vlr:
    """LASzip writes a header of its own, so it gets a blank one that takes the same room."""
    room = len(container.before_points()) - len(container.head)
    blank = replace(container, vlrs=(), padding=bytes(room))
    blank = blank.updated(
        point_count=0, legacy_point_count=0, evlr_offset=0, evlr_count=0, waveform_offset=0
    )
    zipper = laszip.LasZipper(file, blank.before_points())
    _feed(zipper, zipper.compress, chunks)
    (record,) = LasContainer.read(file).vlrs
    return record


def _feed(compressor: Any, add: Any, chunks: Iterable[Any]) -> None:
    for chunk in chunks:
        add(chunk)
    compressor.done()
