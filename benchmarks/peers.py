"""The other libraries, each in its best form. One that is not installed is None."""

import importlib
from collections.abc import Callable


def _optional(name):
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
numpy = importlib.import_module("numpy")
MODULES = {
    "NumPy": numpy, "torch": torch, "ORT": ort, "oneDNN": onednn, "OpenCV": cv2, "sklearn": sklearn,
}  # fmt: skip
_threads = 1


def set_threads(count: int) -> None:
    global _threads
    _threads = count
    if torch:
        torch.set_num_threads(count)  # oneDNN shares its OpenMP runtime, and so this count
    if cv2:
        cv2.setNumThreads(count)


def session(operator: str, inputs: list, constants: list = (), **attributes) -> Callable:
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
    return lambda: ready.run(None, feed)[0]
