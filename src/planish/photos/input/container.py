"""What a video's container (MP4's boxes, or Matroska's EBML) states beyond what OpenCV tells."""

import io
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pymediainfo import MediaInfo

from planish.core.files import reading

_TRACK_HEADER = (b"moov", b"trak", b"tkhd")  # in MP4 and QuickTime
_MATRIX = {0: 40, 1: 52}  # its place in a track header, by that header's version
_MATROSKA = b"\x1a\x45\xdf\xa3"
# Segment, Tracks, TrackEntry, Video, Projection, ProjectionPoseYaw
_YAW = (b"\x18\x53\x80\x67", b"\x16\x54\xae\x6b", b"\xae", b"\xe0", b"\x76\x70", b"\x76\x73")
_LONGEST_FIELD = 128  # bytes

HeaderReader = Callable[[BinaryIO], tuple[bytes, int]]  # an element's name and its content's length


@dataclass(frozen=True)
class Container:
    has_video: bool
    interlaced: bool
    truncated: bool
    mirrored: bool  # a player flips the rows before it turns the picture

    @classmethod
    def of(cls, path: Path) -> Container:
        with reading(path), path.open("rb") as file:
            info = MediaInfo.parse(file)
            scans = [track.scan_type for track in info.video_tracks]
            return cls(
                has_video=bool(scans),
                interlaced=any(scan in ("Interlaced", "MBAFF") for scan in scans[:1]),
                truncated=info.general_tracks[0].istruncated == "Yes",
                mirrored=_is_mirrored(file),
            )


def _is_mirrored(file: BinaryIO) -> bool:
    """OpenCV and MediaInfo reduce the display matrix to an angle, which loses a reflection."""
    whole = range(file.seek(0, io.SEEK_END))
    file.seek(0)
    try:
        if file.read(len(_MATROSKA)) == _MATROSKA:
            yaws = _contents(file, whole, _YAW, _ebml_header)
            return any(math.isclose(abs(_ebml_float(yaw)), 180) for yaw in yaws)
        return any(map(_reflects, _contents(file, whole, _TRACK_HEADER, _box_header)))
    except struct.error, LookupError:  # another format, or a damaged one
        return False


def _reflects(track_header: bytes) -> bool:
    """Whether the display matrix, with rows from (a, b) and (c, d), has a negative determinant."""
    a, b, _, c, d = struct.unpack_from(">5i", track_header, _MATRIX[track_header[0]])
    return bool(a * d < b * c)


def _contents(
    file: BinaryIO, span: range, path: Sequence[bytes], read_header: HeaderReader
) -> Iterator[bytes]:
    """Of the elements at `path` in a tree whose top elements fill `span`."""
    position = span.start
    while position < span.stop:
        file.seek(position)
        name, length = read_header(file)
        if length < 0:
            return
        inside = range(file.tell(), min(file.tell() + length, span.stop))
        if name == path[0] and path[1:]:
            yield from _contents(file, inside, path[1:], read_header)
        elif name == path[0]:
            yield file.read(min(len(inside), _LONGEST_FIELD))
        position = inside.stop


def _box_header(file: BinaryIO) -> tuple[bytes, int]:
    size, name = struct.unpack(">I4s", file.read(8))
    if size == 1:  # a size of 64 bits follows
        return name, struct.unpack(">Q", file.read(8))[0] - 16
    return name, size - 8


def _ebml_header(file: BinaryIO) -> tuple[bytes, int]:
    name, size = _ebml_integer(file), _ebml_integer(file)
    marker = 1 << 7 * len(size)
    return name, int.from_bytes(size) - marker


def _ebml_integer(file: BinaryIO) -> bytes:
    """Each leading zero bit stands for one more byte, and a one marks their end."""
    first = file.read(1)
    return first + file.read(8 - first[0].bit_length())


def _ebml_float(content: bytes) -> float:
    return float(struct.unpack(">f" if len(content) == 4 else ">d", content)[0])
