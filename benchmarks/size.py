"""Time, memory and use of threads for shuffled LAZ files. Linux only.

With `--stub`, a model that does nothing stands in, which shows what lies around it.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from common import MODELS, table, timed

import planish
from planish.core.allocator import share_one_arena
from planish.points.denoiser import GraphModel
from planish.points.model.estimate import ESTIMATE

MANY = 16  # threads, for the serial share


class Run(NamedTuple):
    seconds: float
    cpu: float  # seconds
    in_model: float  # seconds
    seen: int  # points, by the model
    peak: int  # bytes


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


def stub(model, points, *_):
    estimates = np.zeros(len(points), ESTIMATE)
    estimates["noise"], estimates["move"][:, 2] = 0.05, 0.02
    return estimates


def prepare(folder, threads, model):
    """Start a process of its own, and load its kernels. `model` is None for the stub."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)  # these two as in the command
    share_one_arena()
    if model is None:
        GraphModel.estimate = stub
    sizes = GraphModel.whole, GraphModel.tile
    GraphModel.whole = GraphModel.tile = 3000
    planish.denoise_file(folder / "small.laz", folder / "out.laz", model, threads=threads)
    GraphModel.whole, GraphModel.tile = sizes
    return os.getpid()


def measure(folder, threads, model):
    estimate, spent = GraphModel.estimate, np.zeros(2)

    def counted(model, points, *more):
        if getattr(model, "first_pass", None) and model.prior is None:  # it calls another
            return estimate(model, points, *more)
        result, seconds = timed(estimate, model, points, *more, clock=time.perf_counter)
        spent[:] += seconds, len(points)
        return result

    GraphModel.estimate, start = counted, time.perf_counter()
    files = folder / "in.laz", folder / "out.laz"
    cpu = timed(planish.denoise_file, *files, model, threads=threads)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Run(time.perf_counter() - start, cpu, *spent, peak)


def run(folder, threads, model, watch=None):
    """A `Run`, or what `watch` makes of the process and its job."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        process = pool.submit(prepare, folder, threads, model).result()
        job = pool.submit(measure, folder, threads, model)
        return watch(process, job) if watch else job.result()


def status(path):
    """The fields of a process's or a thread's `stat`, from its state on."""
    return (path / "stat").read_text().rpartition(")")[2].split()


def runnable(process):
    """How many threads run or wait for a core. One that waits for the GIL or a lock sleeps."""
    count = 0
    for thread in (process / "task").iterdir():
        with suppress(OSError):  # it has ended
            count += status(thread)[0] == "R"
    return count


def serial_share(process, job):
    """The CPU-seconds of a run on `MANY` threads, and their serial share. It needs only two cores.

    Work that is done while n threads are runnable would go n times as fast with a core for each.
    The sum is the time on `MANY` cores, and Amdahl's law gives the share from that (Karp and Flatt,
    1990). Limits of memory bandwidth and of the disk do not show.
    """
    process, ticks, counts = Path(f"/proc/{process}"), [], []
    while not job.done():
        ticks.append(sum(map(int, status(process)[11:13])))  # user and system time
        counts.append(runnable(process))
        time.sleep(0.005)
    work = np.diff(ticks)
    on_many = (work / np.clip(counts[:-1], 1, MANY)).sum() / work.sum()
    return job.result().cpu, (MANY * on_many - 1) / (MANY - 1)


def sizes(folder, counts, model):
    for count in counts:
        survey(folder / "in.laz", count)
        done = run(folder, 2, model)
        added = f"{done.seconds / done.in_model - 1:.0%}" if model else ""
        times = (f"{seconds:.1f}" for seconds in (done.seconds, done.cpu, done.in_model))
        yield [
            f"{count:,}",
            *times,
            added,
            f"{done.seen / count - 1:.0%}",
            f"{done.peak / 2**30:.2f}",
        ]


def scaling(folder, count, models, rounds):
    """One and two threads take turns, so that both meet the machine's changes of speed."""
    survey(folder / "in.laz", count)
    for model in models:
        pairs = [[run(folder, n, model).seconds for n in (1, 2)] for _ in range(rounds)]
        (one, two), (cpu, share) = np.median(pairs, axis=0), run(folder, MANY, model, serial_share)
        gain, serial = f"{one / two:.2f}", f"{share:.1%}, or {share * cpu:.2f} s"
        yield [model or "stub", f"{one:.1f}", f"{two:.1f}", gain, serial]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("sizes", "threads"), nargs="?", default="sizes")
    parser.add_argument("counts", type=float, nargs="*", help="default: 3e6, and for sizes 3e7")
    parser.add_argument("--models", nargs="+", default=["default"], choices=MODELS)
    parser.add_argument("--stub", action="store_const", dest="models", const=[None])
    parser.add_argument("--rounds", type=int, default=3, help="of one and two threads")
    asked = parser.parse_args()
    counts = [int(count) for count in asked.counts or (3e6, 3e7)]
    with tempfile.TemporaryDirectory(dir=".") as name:
        survey((folder := Path(name)) / "small.laz", 5000)
        if asked.what == "threads":
            header = ["model", "1 thread, s", "2 threads", "gain", f"serial share on {MANY}"]
            table(header, scaling(folder, counts[0], asked.models, asked.rounds))
            return
        for model in asked.models:
            times = ["seconds", "CPU-seconds", "seconds in the model", "added to that"]
            table(["points", *times, "overlap", "peak GiB"], sizes(folder, counts, model))


if __name__ == "__main__":
    main()
