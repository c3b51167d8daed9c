"""The PU-Net benchmark: 20 shapes at two densities and three levels of noise."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.geometry.mesh import Mesh
from planish.io.output import finite
from planish.io.reading import point_files, read_archive
from planish.io.references import read_points, read_shape
from planish.points.evaluation.measures import OnMesh, Scores

CELLS = tuple(f"{size}_noise_{level}" for size in ("10k", "50k") for level in ("1", "2", "2.5"))

Method = Callable[[str, str, Array], Array]  # from a cell, a shape's name and its noisy points


def from_folder(folder: Path) -> Method:
    """Another method's results: CELL.npz with an array for each shape, or CELL/SHAPE.xyz."""

    @cache
    def results(cell: str) -> dict[str, Array]:
        if (folder / f"{cell}.npz").exists():
            return read_archive(folder / f"{cell}.npz")
        if not (folder / cell).is_dir():
            raise InputError(f"{folder} has neither {cell}.npz nor a folder {cell}. See --cells")
        return {path.stem: read_points(path) for path in point_files([folder / cell])}

    def method(cell: str, name: str, noisy: Array) -> Array:
        points = results(cell).get(name)
        if points is None or not len(points) or not finite(points).all():
            raise InputError(f"{folder} has no whole result for {name} in {cell}")
        return points

    return method


def evaluate(
    folder: Path,
    method: Method,
    cells: Sequence[str] = CELLS,
    threads: int = 1,
    progress: Callable[[str, int, int], None] = lambda cell, done, total: None,
) -> Iterator[tuple[str, Scores]]:
    """The mean scores of each cell. `folder` holds the archives and `meshes/`, or `test/` does."""
    folder = folder / "test" if (folder / "test").is_dir() else folder
    if unknown := set(cells) - set(CELLS):
        raise InputError(f"{unknown.pop()} is not one of the cells {', '.join(CELLS)}")

    shape_in = cache(read_shape)  # every cell has the same meshes

    def score(cell: str, clean: dict[str, Array], name: str, noisy: Array) -> Scores:
        mesh = shape_in(folder / "meshes" / f"{name}.off")
        points = method(cell, name, noisy)
        on_mesh = OnMesh(points, mesh) if isinstance(mesh, Mesh) else None
        return Scores.of(points, clean[name], on_mesh)

    with ThreadPoolExecutor(threads) as pool:
        for cell in cells:
            clean = read_archive(folder / f"{cell.partition('_')[0]}_clean.npz")
            noisy, scores = read_archive(folder / f"{cell}.npz"), []
            for each in pool.map(partial(score, cell, clean), noisy, noisy.values()):
                scores.append(each)
                progress(cell, len(scores), len(noisy))
            yield cell, Scores.mean(scores)
