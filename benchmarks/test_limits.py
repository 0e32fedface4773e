"""What this machine can do at best, to set the headline workloads against."""

import numpy as np
import pytest

from accel.backends.threads import share_out

SIZE = 400_000_000  # bytes: far beyond any cache


def test_reading(peer, benchmark):
    pieces = np.split(np.ones(SIZE // 8), 8)
    benchmark.extra_info["amount"] = SIZE
    peer("limit", "reading memory", lambda: share_out(lambda own: [x.max() for x in own], pieces))


def test_writing(peer, benchmark):
    """A result is new memory, which the system must first map and clear."""

    def fill():
        share_out(lambda own: [x.fill(1) for x in own], np.split(np.empty(SIZE, "uint8"), 8))

    benchmark.extra_info["amount"] = SIZE
    peer("limit", "writing new memory", fill)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products(peer, benchmark, dtype):
    a, b = np.ones((2, 2500, 2500), dtype)
    benchmark.extra_info["amount"] = 2 * 2500**3
    peer("limit", f"{dtype} products", lambda: a @ b)


def test_gpu_memory(gpu, peer, benchmark):
    x = gpu.xp.arange(SIZE, dtype="float64")
    benchmark.extra_info["amount"] = 2 * x.nbytes
    peer("limit", "GPU memory", lambda: gpu.wait(x.copy()), on_gpu=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gpu_products(gpu, peer, benchmark, dtype):
    a = gpu.asarray(np.random.default_rng(0).random((8192, 8192)), dtype)
    benchmark.extra_info["amount"] = 2 * 8192**3
    peer("limit", f"GPU {dtype} products", lambda: gpu.wait(a @ a), on_gpu=True)
