"""The other libraries, each in its best form. One that is not installed is None.

With `BENCHMARK_WITHOUT_PEERS` set, none but NumPy is loaded.
"""

import importlib
import os
from collections.abc import Callable


def _optional(name):
    if os.environ.get("BENCHMARK_WITHOUT_PEERS"):
        return None
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


onednn = _optional("onednn")
torch = _optional("torch")
cv2 = _optional("cv2")
onnx = _optional("onnx")
ort = onnx and _optional("onnxruntime")
sklearn = _optional("sklearn.feature_extraction.image") and _optional("sklearn")
jax = _optional("jax")
pandas = _optional("pandas")
ndimage = _optional("scipy.ndimage")
monai = torch and _optional("monai")
sparse = _optional("scipy.sparse")
scipy = sparse and _optional("scipy")
numba = _optional("numba")
loops = numba and _optional("numba_loops")
numbagg = _optional("numbagg")
bottleneck = _optional("bottleneck")
numpy = importlib.import_module("numpy")
MODULES = {
    "NumPy": numpy, "torch": torch, "ORT": ort, "oneDNN": onednn, "OpenCV": cv2, "XLA": jax,
    "sklearn": sklearn, "MONAI": monai, "SciPy": scipy, "numba": numba, "numbagg": numbagg,
    "bottleneck": bottleneck,
}  # fmt: skip
_threads = 1


def set_threads(count: int) -> None:
    global _threads
    _threads = count
    if numba:  # First, since starting its threads resets OpenMP's count.
        numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    if torch:
        torch.set_num_threads(count)  # oneDNN shares its OpenMP runtime, and so this count
    if cv2:
        cv2.setNumThreads(count)
    if jax:
        os.environ["PJRT_NPROC"] = str(count)  # read once, when XLA first runs
        jax.config.update("jax_cpu_enable_async_dispatch", False)


def tensor(array):
    """Return torch's view of an array, or None for None."""
    return None if array is None else torch.from_numpy(array)


def compiled(function: Callable, *inputs) -> Callable:
    """Return a call of the function as XLA compiles it, on inputs that are on its device."""
    ready, on_device = jax.jit(function), jax.device_put(inputs)
    return lambda: ready(*on_device).block_until_ready()


def session(operator: str, inputs: list, constants: list = (), out=None, **attributes) -> Callable:
    """Return a ready call of one ONNX operator."""
    helper = onnx.helper
    names = [f"input{k}" for k in range(len(inputs) + len(constants))]
    types = [helper.np_dtype_to_tensor_dtype(x.dtype) for x in inputs]
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["result"], **attributes)],
        operator,
        [helper.make_tensor_value_info(n, t, x.shape) for n, t, x in zip(names, types, inputs)],
        [helper.make_tensor_value_info("result", types[0], None)],
        [
            onnx.numpy_helper.from_array(numpy.asarray(value), name)
            for name, value in zip(names[len(inputs) :], constants)
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = ort.SessionOptions()
    options.intra_op_num_threads = _threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    ready = ort.InferenceSession(model.SerializeToString(), options)
    feed = dict(zip(names, inputs))
    if out is None:
        return lambda: ready.run(None, feed)[0]
    binding = ready.io_binding()
    for name, x in feed.items():
        binding.bind_cpu_input(name, x)
    binding.bind_output("result", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
    return lambda keep=(feed, out): ready.run_with_iobinding(binding)
