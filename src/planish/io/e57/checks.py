"""Checking an E57's XML section for damage on which libE57Format would crash."""

import struct
from pathlib import Path
from xml.etree import ElementTree

from planish.io.names import check_width

_HEADER = struct.Struct("<8s8xQQQ8x")  # the signature, the file's length, the XML's place and size
_PAGE, _CHECKSUM = 1024, 4  # bytes: the file is pages, each of which ends in a CRC
_DEEPEST = 64  # the standard's own nodes nest seven deep


def check(path: Path) -> None:
    size, text = path.stat().st_size, _xml(path)
    if b"<!DOCTYPE" in text.partition(b"e57Root")[0]:
        raise ValueError("its XML has a document type, which E57 does not allow")
    try:
        level = [ElementTree.fromstring(text)]
    except ElementTree.ParseError as error:
        raise ValueError(f"its XML is damaged ({error})") from error
    for _ in range(_DEEPEST):
        for node in level:
            _check_node(node, size)
        level = [child for node in level for child in node]
    if level:
        raise ValueError("its XML is nested too deeply")


def _xml(path: Path) -> bytes:
    """The XML section, without the checksums of its pages."""
    with path.open("rb") as file:
        signature, length, at, count = _HEADER.unpack(file.read(_HEADER.size))
        if signature != b"ASTM-E57":
            raise ValueError("it does not start as an E57 file does")
        if not at + count <= length <= path.stat().st_size:
            raise ValueError("it is cut short")
        file.seek(at - at % _PAGE)
        pages = range((at % _PAGE + count) // (_PAGE - _CHECKSUM) + 1)
        logical = b"".join(file.read(_PAGE)[:-_CHECKSUM] for _ in pages)
        return logical[at % _PAGE :][:count]


def _check_node(node: ElementTree.Element, size: int) -> None:
    if node.get("type") == "Blob" and not 0 <= int(node.get("length", 0)) <= size:
        raise ValueError("it is too short for an image or other data that it claims")
    if node.get("type") == "CompressedVector":
        prototype = node.find("{*}prototype")
        if prototype is None or not len(prototype):
            raise ValueError("it is damaged: a table has no prototype, which describes its columns")
        check_width(len(list(prototype.iter())))
