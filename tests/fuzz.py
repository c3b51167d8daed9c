"""Damage valid point files at random, and read and write them under a cap on memory and time.

Anything but a `PlanishError` is a finding, and its input is kept in the folder. So is the input
that ended the process, as `input.*`. Run: python tests/fuzz.py FOLDER [SAMPLE...] --rounds 500
"""

import argparse
import copy
import faulthandler
import random
import re
import resource
import struct
import sys
import traceback
import warnings
from pathlib import Path
from xml.etree import ElementTree

import laspy
import numpy as np

import planish
from planish.io.registry import FORMATS

MEMORY, SECONDS = 4 << 30, 30  # of address space, and for one input
NUMBERS = [b"0", b"-1", b"1", b"255", b"65536", b"4294967295", b"9" * 25, b"1e999", b"nan", b""]
WORDS = [b"x", b"list", b"float", b'"', b"#", b"\n", b","]
NODES = [
    "Float",
    "Integer",
    "ScaledInteger",
    "String",
    "Vector",
    "CompressedVector",
    "Structure",
    "Blob",
]
PAGE = 1020  # bytes of an E57 between its checksums


def samples(folder):
    rng = np.random.default_rng(0)
    fields = {name: rng.integers(0, 256, 60, "u1") for name in ("red", "green", "blue", "extra")}
    faces = np.arange(12).reshape(4, 3)
    cloud = planish.Cloud(rng.random((60, 3)) + np.arange(3), fields, "EPSG:32633", faces)
    for suffix in sorted(FORMATS.keys() - {".txt", ".asc", ".tsv"}):
        planish.write(folder / f"sample{suffix}", cloud)
    old = laspy.convert(laspy.read(folder / "sample.las"), point_format_id=3)
    old.write(folder / "sample_old.laz")
    (folder / "sample_text.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\n"
        "property float z\nelement face 2\nproperty list uchar int vertex_indices\nend_header\n"
        "1 2 3\n4 5 6\n7 8 9\n3 0 1 2\n4 2 1 0 1\n"
    )
    (folder / "sample_text.pcd").write_text(
        "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 2\nHEIGHT 1\n"
        "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 2\nDATA ascii\n1 2 3 255\n4 5 6 65280\n"
    )
    (folder / "sample_survey.txt").write_text(
        'Site 4\n1 .5 .5 3 OAK 12"\n2 .5 1.5 4\n3 1.5 .5 5 GND\n'
    )
    return sorted(folder.glob("sample*"))


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(min(len(data), rng.choice([400, 2000, len(data)])) or 1)
        tokens = list(re.finditer(rb"[\w.]+", bytes(data[:20_000])))
        match rng.randrange(6):
            case 0:
                data[at : at + 1] = rng.randbytes(1)
            case 1:
                data[at : at + 4] = struct.pack("<I", rng.choice([0, 1, 2**31 - 1, 2**32 - 1]))
            case 2:
                del data[at : at + rng.choice([1, 20, len(data)])]
            case 3:
                lines = data.split(b"\n")
                at = rng.randrange(len(lines))
                lines[at : at + 1] = lines[at : at + 1] * rng.choice([0, 2])
                data = bytearray(b"\n".join(lines))
            case _ if tokens:
                token = rng.choice(tokens)
                data[token.start() : token.end()] = rng.choice(NUMBERS + WORDS)
    return bytes(data)


def mutated_tree(xml, rng):
    """XML that is still well formed."""
    root = ElementTree.fromstring(xml)
    parent, node = rng.choice([(parent, node) for parent in root.iter() for node in parent])
    match rng.randrange(5):
        case 0:
            parent.remove(node)
        case 1:
            node.set("type", rng.choice(NODES))
        case 2:
            node[:], node.text = [], rng.choice(NUMBERS).decode()
        case 3:
            parent.append(copy.deepcopy(rng.choice(list(root.iter()))))
        case _:
            node.set(rng.choice([*node.attrib, "scale", "maximum"]), rng.choice(NUMBERS).decode())
    prefixes = re.findall(r'xmlns:?(\w*)="(.*?)"', xml.decode())
    for prefix, uri in prefixes:
        ElementTree.register_namespace(prefix, uri)
    return ElementTree.tostring(root)


def crc32c_step(value):
    for _ in range(8):
        value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value


CRC_TABLE = list(map(crc32c_step, range(256)))


def crc32c(data):
    value = 0xFFFFFFFF
    for byte in data:
        value = value >> 8 ^ CRC_TABLE[(value ^ byte) & 0xFF]
    return value ^ 0xFFFFFFFF


def mutated_e57(data, rng):
    """With valid checksums and lengths, or the damage would go no further than those."""
    logical = b"".join(data[at : at + PAGE] for at in range(0, len(data), PAGE + 4))
    physical, length = struct.unpack_from("<QQ", logical, 24)
    start = physical - physical // (PAGE + 4) * 4
    body, xml = logical[48:start], logical[start : start + length]
    if rng.random() < 0.3:
        body = mutated(body, rng).ljust(len(body))[: len(body)]
    else:
        xml = rng.choice([mutated, mutated_tree, mutated_tree])(xml, rng)
    pages = -(-(start + len(xml)) // PAGE)
    head = logical[:16] + struct.pack("<QQQ", pages * (PAGE + 4), physical, len(xml))
    logical = (head + logical[40:48] + body + xml).ljust(pages * PAGE, b"\0")
    parts = (logical[at : at + PAGE] for at in range(0, len(logical), PAGE))
    return b"".join(part + struct.pack(">I", crc32c(part)) for part in parts)


def attempt(path, suffix):
    """The traceback of anything that should not happen."""
    faulthandler.dump_traceback_later(SECONDS, exit=True)
    try:
        cloud = planish.read(path)
        for each in (path.suffix, suffix):
            planish.write(path.with_name(f"output{each}"), cloud)
    except planish.PlanishError as error:
        if isinstance(error.__cause__, MemoryError):
            return traceback.format_exc()
    except Exception:
        return traceback.format_exc()
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("samples", type=Path, nargs="*")
    parser.add_argument("--rounds", type=int, default=500, help="for each sample")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)
    originals, findings = arguments.samples or samples(arguments.folder), 0
    if sys.platform == "linux":  # macOS does not enforce it
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY, resource.RLIM_INFINITY))
    for sample in originals:
        mutate = mutated_e57 if sample.suffix == ".e57" else mutated
        for number in range(arguments.rounds):
            rng = random.Random(f"{arguments.seed} {sample.name} {number}")
            path = arguments.folder / f"input{sample.suffix}"
            path.write_bytes(mutate(sample.read_bytes(), rng))
            if trouble := attempt(path, rng.choice(list(FORMATS))):
                findings += 1
                print(path.rename(path.with_stem(f"finding{findings}")), trouble, flush=True)
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
