"""Time and memory for shuffled LAZ files, by default of 3 and 30 million points. POSIX only."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import laspy
import numpy as np
from common import table, timed

import planish
from planish.points.denoiser import GraphModel


def survey(path, count):
    """Rolling ground with flat-roofed blocks, at 20 points a square metre, in no order."""
    rng, header = np.random.default_rng(0), laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = [0.001] * 3, [500_000, 5_400_000, 0]
    with laspy.open(path, "w", header=header) as file:
        for size in np.diff([*range(0, count, 10**6), count]):
            x, y = rng.uniform(0, np.sqrt(count / 20), (2, size))
            z = 3 * np.sin(x / 17) * np.cos(y / 23) + rng.normal(0, 0.05, size)
            points = laspy.ScaleAwarePointRecord.zeros(size, header=header)
            points.x, points.y = x + 500_000, y + 5_400_000
            points.z = z + 8 * ((x % 60 < 20) & (y % 50 < 15))
            points.gps_time, points.intensity = rng.random(size), rng.integers(0, 4096, size)
            file.write_points(points)


def measure(path):
    """In a process of its own: seconds in all and in the model, the model's points, peak bytes."""
    estimate, spent = GraphModel.estimate, np.zeros(2)

    def counted(model, points, *more):
        result, seconds = timed(estimate, model, points, *more, clock=time.perf_counter)
        spent[:] += seconds, len(points)
        return result

    GraphModel.estimate = counted
    _, seconds = timed(planish.denoise_file, path, path.with_stem("out"), clock=time.perf_counter)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, *spent, peak * (1 if sys.platform == "darwin" else 1024)


def row(count):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        survey(path := Path(folder, "in.laz"), count)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, model, seen, peak = pool.submit(measure, path).result()
    shares = (f"{share - 1:.0%}" for share in (seconds / model, seen / count))
    return [f"{count:,}", f"{seconds:.1f}", f"{model:.1f}", *shares, f"{peak / 2**30:.2f}"]


if __name__ == "__main__":
    header = ["points", "seconds", "in the model", "added to that", "overlap", "peak GiB"]
    table(header, (row(int(float(count))) for count in sys.argv[1:] or ["3e6", "3e7"]))
