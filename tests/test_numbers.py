"""The kernel that parses plain numbers agrees with Python, and with the general reader."""

from decimal import Decimal

import numpy as np
import pytest

import planish
from planish.io.text import cells, reader
from planish.io.text.numbers import parsed

from conftest import wavy

RNG = np.random.default_rng(0)
POWERS = 2.0 ** np.arange(-9, 40)
VALUES = [
    *(RNG.normal(size=3000) * 10.0 ** RNG.integers(-5, 9, 3000)).tolist(),
    *np.nextafter(POWERS, [[0], [np.inf]]).ravel().tolist(),
    *POWERS.tolist(),
    -0.0,
]


def nearly_a_tie(value):
    return f"{(Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2:.18e}"


@pytest.mark.parametrize("spell", [repr, "{:.18e}".format, "{:+.3f}".format, nearly_a_tie])
def test_numbers_have_the_bits_that_python_gives(spell):
    words = list(map(spell, VALUES))
    found = parsed("\n".join([*words, ""]).encode(), 1, None, ".")
    done = np.delete(np.arange(len(words)), found.others[:, 1])
    assert len(done) > 0.97 * len(words)
    assert found.columns[0, done].tobytes() == np.array(words, float)[done].tobytes()


def outcome(path):
    """The cloud and what is written of it once half has moved, or the error."""
    try:
        cloud = planish.read(path)
    except planish.ReadError as error:
        return str(error)
    cloud.xyz[::2] += 0.5
    planish.write(copy := path.with_stem("copy"), cloud)
    fields = {name: repr(values.tolist()) for name, values in cloud.fields.items()}
    return cloud.xyz.tobytes(), fields, cloud.origin.notes, copy.read_bytes()


ODD_ROWS = [
    *("1|2|3|4", "+1.|.5|-0|04", "1e3|2E-2|3e+400|4", " 1 | 2 |3|4 ", "nan|NaN|inf|4", "1||3|4"),
    *("1|2|3", "1|2|3|4|5", "1|2|3|4|", "", "# note", "1|2|3|oak", "1|2|3|1_0", "1|2|3|4.5"),
    *("1|2|3-4", "1|-|3|4", "1|.|3|4", "1e|2|3|4", "1.2.3|2|3|4", '"1"|2|3|4', "1|2|3|é"),
    *("1|2|3|9007199254740993", "0.000000000000000000000000012|1.00000000000000000000001|3|4"),
]


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (" ", "."), (";", ",")])
def test_an_odd_row_is_read_alike_with_and_without_the_kernel(
    delimiter, decimal, tmp_path, monkeypatch
):
    monkeypatch.setattr(reader, "_SAMPLE", 10)
    monkeypatch.setattr(reader, "TEXT_CHUNK", 10)
    rows = ["x|y|z|tag", *(f"{x:.3f}|{y:.4f}|{z:.2e}|7" for x, y, z in wavy(50))]
    for odd in ODD_ROWS:
        text = "\r\n".join([*rows[:30], odd, *rows[30:]])
        text = text.replace(".", decimal).replace("|", delimiter)
        (path := tmp_path / "a.txt").write_bytes(text.encode())
        monkeypatch.setattr(cells, "_WORTH_LOADING", np.inf)
        expected = outcome(path)
        monkeypatch.setattr(cells, "_WORTH_LOADING", 0)
        assert outcome(path) == expected, odd
        assert odd != ODD_ROWS[0] or planish.read(path).raw["line"].dtype.kind == "S"
