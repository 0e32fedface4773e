"""The fused kernels' stages: free of races, and accepted by the CUDA compiler."""

import math
from pathlib import Path

import numpy as np
import pytest

from accel import features
from accel.backends import Ops
from accel.backends.numpy_backend import NUMPY

RNG = np.random.default_rng(0)
GREY = (RNG.random((9, 11)) ** 3 * 255).astype("uint8")
CALLS = {
    "hog": lambda: features.hog(GREY, 9, (3, 2), (2, 2)),
    "hog colour": lambda: features.hog(
        np.stack([GREY, GREY[::-1]], -1),
        4,
        (2, 3),
        (1, 2),
        "L1-sqrt",
        transform_sqrt=True,
        channel_axis=-1,
    ),
    "hog bool": lambda: features.hog(GREY > 50, 1, (3, 3), (1, 1), "L2"),
    "hog float": lambda: features.hog(GREY / np.float32(255), 6, (3, 3), (1, 1), "L1"),
    "hog double": lambda: features.hog(GREY // 64 / 3.3, 4, (3, 3), (1, 1)),
    "central": lambda: features.central_moments(GREY / 255, 4),
    "normalized": lambda: features.normalized_moments(GREY),
    "hu": lambda: features.hu_moments(GREY),
    "deskew": lambda: features.deskew(GREY),
    "deskew double": lambda: features.deskew(GREY / 255),
    "raw": lambda: features.raw_moments(GREY),
    "directions": lambda: features.direction_histograms(GREY, 5, (2, 3), deskew=False),
    "directions wide": lambda: features.direction_histograms(np.tile(GREY, 2), 3, deskew=False),
    "directions double": lambda: features.direction_histograms(GREY / 9, 2, (1, 1), deskew=False),
    "shape": lambda: np.stack(features.shape_features(GREY)),
    "shape float": lambda: np.stack(features.shape_features(GREY / np.float32(255), threshold=0.1)),
}


@pytest.fixture(params=CALLS)
def call(request, monkeypatch):
    """The kernel that a call asks for, its image, and the array form's answer."""
    asked = []
    monkeypatch.setattr(NUMPY, "run_kernel", lambda *arguments: asked.append(arguments))
    expected = CALLS[request.param]()
    fused, images, _ = asked[0]
    ((factory, spec),) = fused.steps
    return factory, spec, images[0].ravel(), expected.ravel()


@pytest.mark.parametrize("lanes", [1, 4, 16, 64])
def test_lanes_in_any_order(call, lanes):
    factory, spec, image, expected = call
    kernel = factory(Ops(np.sqrt, abs, np.floor, np.hypot, np.arctan2, lambda fn: fn), spec)
    table = np.ravel(kernel.table).astype(kernel.work_type)
    for order in (
        range(lanes),
        range(lanes)[::-1],
        np.random.default_rng(lanes).permutation(lanes),
    ):
        # Scratch starts as rubbish, and is exactly as large as declared.
        out = np.full(math.prod(kernel.out_shape), np.nan, kernel.out_type)
        work = np.full(kernel.work_size, np.nan, kernel.work_type)
        index = np.full(kernel.index_size, 10**9, "int32")
        for stage in kernel.stages:
            for lane in order:
                stage(int(lane), lanes, image, out, work, index, table)
        np.testing.assert_allclose(out, expected, rtol=2e-5, atol=1e-6 * np.abs(expected).max())


def test_compiles_to_an_sm_90_cubin(call):
    cupy = pytest.importorskip("cupy")
    from cuda.core import Program, ProgramOptions
    from cuda.pathfinder import find_nvidia_header_directory
    from cupyx.jit import _compile, _cuda_types

    from accel.backends.kernels.cuda import build

    factory, spec, image, _ = call
    kernel, entry = build(factory, spec)
    shapes = ((image.dtype, 2), (kernel.out_type, 2), (kernel.work_type, 1))
    types = [_cuda_types.CArray(dtype, ndim, True, True) for dtype, ndim in shapes]
    source = _compile.transpile(
        entry._func, ['extern "C"', "__global__"], "cuda", types, _cuda_types.void
    )
    assert source.code.count("__syncthreads") == len(kernel.stages) - 1
    include = Path(cupy.__file__).parent / "_core" / "include"
    cccl = [include / "cupy" / "_cccl" / part for part in ("libcudacxx", "thrust", "cub")]
    folders = [*map(str, [*cccl, include]), find_nvidia_header_directory("cudart")]
    options = ProgramOptions(
        arch="sm_90",
        std="c++17",
        define_macro="CUPY_JIT_MODE",
        device_as_default_execution_space=True,
        include_path=folders,
    )
    headers = "".join(f"#include <{name}>\n" for name in cupy._core.core._cupy_header_list)
    cubin = Program(headers + source.code, "c++", options).compile("cubin")
    assert bytes(cubin.code).startswith(b"\x7fELF")


def test_an_image_too_large_for_shared_memory_has_no_cuda_kernel():
    pytest.importorskip("cupy")
    from accel.backends.kernels.cuda import build
    from accel.features.kernels.moments import MomentSpec, moments_kernel

    assert build(moments_kernel, MomentSpec((28, 28), 3, "hu"))[1] is not None
    assert build(moments_kernel, MomentSpec((28, 4000), 3, "hu"))[1] is None
