"""An ONNX graph, put together one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from surefoot.errors import SurefootError

# Those of ONNX 1.8, so that runtimes of that age load the model too.
OPSET = 13
IR_VERSION = 7
ML_DOMAIN = "ai.onnx.ml"
ML_OPSET = 2


def require_onnx() -> Any:
    try:
        import onnx
    except ImportError:
        raise SurefootError("Exporting to ONNX needs the onnx package: pip install 'surefoot[onnx]'.") from None
    return onnx


class Graph:
    """A value is known by its name. Any argument of an operator that is not a name becomes a constant."""

    def __init__(self) -> None:
        self._onnx = require_onnx()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int]) -> str:
        if any(name == other.name for other in self._inputs):
            raise SurefootError(f"Two parts of the observation would both be the input {name!r}. Rename a key.")
        self._inputs.append(self._described(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: Sequence[int]) -> None:
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._described(name, dtype, shape))

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        names = [argument if isinstance(argument, str) else self._constant(argument) for argument in arguments]
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._type(dtype))

    def label_encoder(self, value: str, **attributes: Any) -> str:
        return self("LabelEncoder", value, domain=ML_DOMAIN, **attributes)

    def reshape(self, value: str, *shape: int) -> str:
        return self("Reshape", value, np.array(shape, np.int64))

    def row_sums(self, value: str) -> str:
        """(batch, 1)"""
        return self("ReduceSum", value, np.array([1], np.int64))

    def any(self, flags: str) -> str:
        """(batch, 1)"""
        return self("Greater", self.row_sums(self.cast(flags, np.float32)), np.float32(0))

    def serialised(self, description: str, metadata: Mapping[str, str]) -> bytes:
        helper = self._onnx.helper
        graph = helper.make_graph(self._nodes, "policy", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == ML_DOMAIN for node in self._nodes):
            opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="surefoot", doc_string=description
        )
        helper.set_model_props(model, dict(metadata))
        self._onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _described(self, name: str, dtype: Any, shape: Sequence[int]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", *map(int, shape)])

    def _type(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
