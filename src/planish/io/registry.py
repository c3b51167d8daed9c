"""The formats by file extension. A format's module is imported when a file needs it."""

from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path

from planish.core.errors import InputError
from planish.io.names import NORMALS

COPC_ENDING = ".copc.laz"
LAS_FORMATS = (6, 7, 8)  # the point formats that can be asked for: plain, RGB, and RGB with NIR


@dataclass(frozen=True)
class Format:
    name: str
    reader: str  # a module of this package with `read(path) -> Iterator[Cloud]`, and maybe `skim`
    writer: str  # one with `write(output: Output)`
    faces: bool = False  # it can hold them
    crs: bool = False  # likewise
    table: bool = False  # its columns may lack names, and `read` also takes the user's
    threaded: bool = False  # `read` also takes a `ThreadPool`
    metres: bool = False  # it allows no other unit
    names: dict[str, str] = field(default_factory=dict)  # its field name for a common name


def _normals(*names: str) -> dict[str, str]:
    return dict(zip(NORMALS, names, strict=True))


_LAS_NAMES = _normals("NormalX", "NormalY", "NormalZ")
_PCD_NAMES = _normals("normal_x", "normal_y", "normal_z")
_E57_NAMES = _normals("nor:normalX", "nor:normalY", "nor:normalZ")
_LAS = Format("LAS", "las.reader", "las.writer", crs=True, threaded=True, names=_LAS_NAMES)

FORMATS = {
    ".las": _LAS,
    ".laz": _LAS,
    ".ply": Format("PLY", "ply.reader", "ply.writer", faces=True),
    ".pcd": Format("PCD", "pcd", "pcd", names=_PCD_NAMES),
    ".e57": Format("E57", "e57.reader", "e57.writer", crs=True, metres=True, names=_E57_NAMES),
    **{
        suffix: Format(suffix[1:].upper(), "text.reader", "text.writer", table=True)
        for suffix in (".xyz", ".csv", ".tsv", ".txt", ".asc", ".pts")
    },
    ".ptx": Format("PTX", "text.ptx", "text.ptx"),
    ".obj": Format("OBJ", "text.obj", "text.obj", faces=True),
    ".off": Format("OFF", "text.off", "text.off", faces=True),
    ".npy": Format("NPY", "npy", "npy", table=True),
    ".bin": Format("KITTI", "kitti", "kitti", table=True),
}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"its name does not end in one of {' '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def is_copc(path: Path) -> bool:
    return path.name.lower().endswith(COPC_ENDING)


def check_las_format(number: object) -> None:
    if number is not None and not (isinstance(number, Integral) and number in LAS_FORMATS):
        raise InputError(f"the LAS point format must be 6, 7 or 8, not {number!r}")
