"""Compressing LAS points: by lazrs on all cores, or by LASzip where lazrs would damage them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, BinaryIO

import laszip
import lazrs

from planish.core.arrays import Array
from planish.io.las.container import LASZIP, Container, Record
from planish.io.las.threads import may_use_pool


def compress(
    file: BinaryIO, container: Container, point_format: Any, chunks: Iterable[Array]
) -> Container:
    """Write the points after room for the container, and return it with the record of how.

    lazrs 0.8 labels the wave packets of formats 4 and 5 so that LASzip refuses them, and garbles
    those of 9 and 10 when the scanner channel changes.
    """
    try:
        if point_format.has_waveform_packet:
            record = _by_laszip(file, container, chunks)
        else:
            how = lazrs.LazVlr.new_for_compression(point_format.id, point_format.num_extra_bytes)
            record = Record(*LASZIP, how.record_data(), b"lazrs")
            file.write(container.with_vlr(record).before_points())
            kind = lazrs.ParLasZipCompressor if may_use_pool() else lazrs.LasZipCompressor
            compressor = kind(file, how)
            _feed(compressor, compressor.compress_many, chunks)
    except (lazrs.LazrsError, laszip.LaszipError) as error:
        raise ValueError(f"{error}. Is the disk full?") from error
    return container.with_vlr(record).updated(format=point_format.id | 0x80)


def _by_laszip(file: BinaryIO, container: Container, chunks: Iterable[Array]) -> Record:
    """LASzip writes a header of its own, so it gets a blank one that takes the same room."""
    room = len(container.before_points()) - len(container.head)
    blank = replace(container, vlrs=(), padding=bytes(room))
    blank = blank.updated(count=0, legacy_count=0, evlrs_at=0, evlr_count=0, waveforms_at=0)
    zipper = laszip.LasZipper(file, blank.before_points())
    _feed(zipper, zipper.compress, chunks)
    (record,) = Container.read(file).vlrs
    return record


def _feed(compressor: Any, add: Any, chunks: Iterable[Array]) -> None:
    for chunk in chunks:
        add(chunk)
    compressor.done()
