"""What the benchmarks share: the peers, timing and tables."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import planish

SHARED = Path(__file__).parents[2] / "shared" / "points"
PLANISH = [sys.executable, "-m", "planish"]
MODELS = ("fast", "default", "best")


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def timed(function, *arguments, clock=time.process_time, **options):
    """The result, and the seconds that it took."""
    start = clock()
    return function(*arguments, **options), clock() - start


def ours(points, model="default"):
    """Here and below: the denoised points, and the CPU-seconds with search but without files."""
    return timed(planish.denoise, points, model, threads=1)


def jet(points, k=64):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "points.npy"), points)
        script = Path(__file__).with_name("jet_smoothing.py")
        seconds = command("uv", "run", "--quiet", "--script", script, path, k)().stdout
        return np.load(path), float(seconds)


def mls(points, radius):
    """PCL's moving least squares, of second order. It drops points with few neighbours."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.pcd"), Path(folder, "out.pcd")
        planish.write(source, points.astype(np.float32))
        command = ["pcl_mls_smoothing", source, result, "-radius", str(radius)]
        start = os.times()
        log = subprocess.run([*command, "-polynomial_order", "2"], capture_output=True, text=True)
        *_, user, system, elapsed = np.subtract(os.times(), start)
        running = min((user + system) / elapsed, 1)  # PCL times by the wall's clock
        milliseconds = re.search(r"Computing smoothed.*?done, ([\d.]+) ms", log.stdout, re.S)
        return planish.read(result).xyz, running * float(milliseconds[1]) / 1000


def wall(function, *arguments, repeats=3, **options):
    """The least seconds of up to `repeats` runs. Runs stop once two seconds are spent."""
    runs = []
    while len(runs) < repeats and sum(runs) < 2:
        runs.append(timed(function, *arguments, clock=time.perf_counter, **options)[1])
    return min(runs)


def command(*words):
    """A function that runs that command."""
    return lambda: subprocess.run(list(map(str, words)), check=True, capture_output=True)


def survey(count):
    """Coloured points of the Autzen survey, repeated side by side as often as needed."""
    cloud = planish.read(SHARED / "scans" / "airborne_autzen_trim.laz")
    copy, rows = np.divmod(np.arange(count), len(cloud))
    xyz = cloud.xyz[rows] - cloud.xyz.min(0) + copy[:, None] * np.ptp(cloud.xyz, axis=0) * (1, 0, 0)
    colours = {name: cloud.fields[name][rows].astype("u1") for name in ("red", "green", "blue")}
    return planish.Cloud(xyz.round(2), colours)
