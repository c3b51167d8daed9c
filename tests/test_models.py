"""Model files."""

import hashlib
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import planish
from planish.core.storage import FORMAT, Stored

from conftest import wavy


def format_1(path, version=1, kind="points.graph", informed=False, **changes):
    """Format 1, spelled out so that no change to the writer can move it."""
    sizes = {
        "neighbours": [16],
        "layers": [0],
        "scalars": 16,
        "vectors": 16,
        "edges": 16,
        "hidden": 16,
    }
    shapes = {"0.scalars": (16, 16), "0.vectors": (8, 16)}
    shapes |= {f"0.flow{i}.{name}": (16, 16) for i in (0, 1) for name in ("stretch", "rotation")}
    if informed:
        sizes["informed"], shapes["0.prior"] = True, (6, 16)
    tensors = {
        name: np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape).astype("f4") / 10
        for name, shape in shapes.items()
    }
    description = {"format": version, "kind": kind, "architecture": sizes}
    safetensors.numpy.save_file(tensors | changes, path, {"planish": json.dumps(description)})
    return path


def test_format_1_gives_the_result_that_it_always_gave(tmp_path):
    moves = planish.denoise(wavy(100), format_1(tmp_path / "m")) - wavy(100)
    expected = [1.8990e-06, 6.2608e-04, 1.5435e-04, 2.5155e-03, 4.8698e-04, -1.1793e-04]
    assert moves[:2].ravel() == pytest.approx(expected, rel=1e-3)


def test_an_informed_model_gives_the_result_that_it_always_gave(tmp_path):
    grid = np.indices((30, 30, 1)).reshape(3, -1).T
    points = grid + np.sin(np.arange(2700) ** 2.0).reshape(-1, 3) / 10
    moves = planish.denoise(points, format_1(tmp_path / "m", informed=True))
    moves -= planish.denoise(points, format_1(tmp_path / "m"))
    assert moves[465] == pytest.approx([2.605e-5, -7.453e-5, -1.605e-3], abs=2e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": FORMAT + 1}, "Upgrade planish"),
        ({"kind": "views"}, "not one for points"),
        ({"0.scalars": np.zeros((16, 3), "f4")}, "not a model"),
        ({"0.scalars": np.full((16, 16), np.nan, "f4")}, "not a model"),
    ],
)
def test_unusable_models_are_refused(tmp_path, changes, message):
    with pytest.raises(planish.ModelError, match=message):
        planish.load_model(format_1(tmp_path / "m", **changes))


def with_checksum(path, version, sizes, tensors):
    """Formats 2 and 3, spelled out like format 1."""
    digest = hashlib.sha256(
        json.dumps(["points.graph", {"architecture": sizes}], sort_keys=True).encode()
    )
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, "<f4", tensor.shape]).encode() + tensor.tobytes())
    description = {"format": version, "kind": "points.graph", "architecture": sizes}
    description["checksum"] = digest.hexdigest()
    safetensors.numpy.save_file(tensors, path, {"planish": json.dumps(description)})
    return path


def contents(path):
    with safetensors.safe_open(path, "numpy") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return json.loads(file.metadata()["planish"])["architecture"], tensors


def test_format_3_adds_halting(tmp_path):
    sizes, stage = contents(format_1(tmp_path / "one"))

    def moves(stages, halting):
        tensors = {f"{i}{name[1:]}": w for i in range(stages) for name, w in stage.items()}
        more = {"neighbours": [16] * stages, "layers": [0] * stages, "halting": halting}
        model = with_checksum(tmp_path / "three", 3, sizes | more, tensors)
        return planish.denoise(wavy(100), model) - wavy(100)

    assert np.array_equal(moves(3, 9.0), moves(2, None))
    assert np.array_equal(moves(3, -9.0), moves(3, None))
    expected = [7.2403e-04, 2.8098e-03, 1.3088e-03, -1.8637e-02, -2.1230e-02]
    assert moves(3, -2.0).ravel()[:5] == pytest.approx(expected, rel=1e-3)


def test_format_2_adds_a_checksum_and_the_sensors_inputs(tmp_path):
    """It gives format 1's result until a sensor is known."""
    sizes, tensors = contents(format_1(tmp_path / "one"))
    for name, rows in (("0.ray_scalars", 8), ("0.ray_vectors", 4)):
        tensors[name] = np.cos(np.arange(rows * 16) ** 2.0).reshape(rows, 16).astype("f4") / 10
    with_checksum(tmp_path / "two", 2, sizes | {"sensors": True}, tensors)
    one, two = (planish.denoise(wavy(100), tmp_path / name) for name in ("one", "two"))
    assert np.array_equal(one, two)
    told = planish.denoise(wavy(100), tmp_path / "two", sensor="scanner") - two
    assert told[0] == pytest.approx([-1.2452e-4, -2.3751e-4, 1.2137e-4], rel=1e-3)


def test_a_damaged_model_is_refused(tmp_path):
    planish.load_model().stored().save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes()
    (tmp_path / "m").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(planish.ModelError, match="checksum"):
        planish.load_model(tmp_path / "m")


def test_a_billion_layers_are_refused_at_once(tmp_path):
    sizes = {"neighbours": [16], "layers": [10**9]}
    Stored("points.graph", {}, {"architecture": sizes}).save(tmp_path / "m")
    with pytest.raises(planish.ModelError, match="not a model"):
        planish.load_model(tmp_path / "m")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_runs_no_code(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save({"weights": Touch(tmp_path / "ran")}, tmp_path / "torch.ckpt")
    torch.save({"weights": torch.zeros(3)}, tmp_path / "other.ckpt")
    (tmp_path / "plain.ckpt").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    for name in ("torch", "other", "plain"):
        with pytest.raises(planish.ModelError, match=f"{name}.ckpt is not a model"):
            planish.load_model(tmp_path / f"{name}.ckpt")
    assert not (tmp_path / "ran").exists()
