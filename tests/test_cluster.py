import os
import signal

import numpy as np
import pytest

import planish
from planish.points.denoiser import GraphModel

from conftest import wavy

distributed = pytest.importorskip("distributed")


def test_a_cluster_gives_the_local_result_though_a_worker_dies(tmp_path, monkeypatch):
    monkeypatch.setattr(GraphModel, "whole", 8000)
    monkeypatch.setattr(GraphModel, "tile", 8000)
    np.save(tmp_path / "in.npy", wavy(90_000, noise=0.001))
    planish.denoise_file(tmp_path / "in.npy", tmp_path / "local.npy")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings, local_directory=tmp_path / "dask") as cluster:
        alive = [worker.pid for worker in cluster.workers.values()]

        def kill_one(stage, done, total):
            if stage == "denoising" and done and len(alive) == 2:
                os.kill(alive.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        address = cluster.scheduler_address
        planish.denoise_file(
            tmp_path / "in.npy", tmp_path / "out.npy", scheduler=address, progress=kill_one
        )
    assert len(alive) == 1
    assert (np.load(tmp_path / "out.npy") == np.load(tmp_path / "local.npy")).all()
