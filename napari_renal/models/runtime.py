"""Running a converted network with ONNX Runtime."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from cachetools import cached

# Takes uint8 images, N x H x W x 3. Gives probabilities, N x C x H x W or N x C.
Predictor = Callable[[np.ndarray], np.ndarray]


def onnx_session(graph: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # tiles run side by side, which scales better
    # Otherwise each network keeps working memory of its own, and more for each size of tile.
    _share_memory()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@cached({}, condition=threading.Condition())
def _share_memory() -> None:
    import onnxruntime as ort

    kind = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(kind, ort.OrtArenaCfg({}))


def onnx_predictor(graph: bytes) -> Predictor:
    session = onnx_session(graph)

    def predict(images: np.ndarray) -> np.ndarray:
        singles = np.ascontiguousarray(images)[:, None]  # one image stays in the processor's cache
        results = [session.run(None, {"pixels": one})[0] for one in singles]
        return results[0] if len(results) == 1 else np.concatenate(results)

    return predict


def give_way() -> None:
    """Let this thread yield to the one that waits for its results, or a core soon stands idle."""
    if sys.platform == "linux":  # elsewhere this would slow the whole process
        os.nice(5)


def core_count() -> int:
    """The cores that this process may use, which on a cluster is fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
