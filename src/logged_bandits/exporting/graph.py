"""A thin way to write an ONNX graph with Python's operators."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

DOUBLE, TEXT, BOOL, WHOLE = TensorProto.DOUBLE, TensorProto.STRING, TensorProto.BOOL, TensorProto.INT64
ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10  # The one of those opsets. By default it would be the newest, which older runtimes refuse.


class Graph:
    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    @classmethod
    def beside(cls, taken: Sequence[str]) -> "Graph":
        """Its own tensors have names other than these."""
        return cls(name for name in map("_{}".format, itertools.count()) if name not in taken)

    def constant(self, values: Any) -> "Tensor":
        """Floats get two axes, since onnxruntime folds a scalar factor into a product in single precision."""
        array = np.asarray(values)
        array = np.atleast_2d(array).astype(float) if array.dtype.kind == "f" else array
        tensor = Tensor(self, next(self.names))
        stored = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(numpy_helper.from_array(stored, tensor.name))
        return tensor

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        return self.several(operator, 1, *inputs, **attributes)[0]

    def several(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list["Tensor"]:
        names = [(one if isinstance(one, Tensor) else self.constant(one)).name for one in inputs]
        outputs = [next(self.names) for _ in range(count)]
        given = {
            name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in attributes.items()
        }
        self.nodes.append(helper.make_node(operator, names, outputs, **given))
        return [Tensor(self, name) for name in outputs]

    def joined(self, parts: Sequence["Tensor"]) -> "Tensor":
        return parts[0] if len(parts) == 1 else self.apply("Concat", *parts, axis=1)

    def branch(self, result: Callable[["Graph"], "Tensor"], kind: int) -> Any:
        """For an `If`. It may read this graph's tensors, through its own `apply`."""
        inner = Graph(self.names)
        output = helper.make_tensor_value_info(inner.apply("Identity", result(inner)).name, kind, None)
        return helper.make_graph(inner.nodes, next(self.names), [], [output], inner.constants)


def _binary(operator: str, *, reverse: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        if not isinstance(other, Tensor) and np.asarray(other).dtype.kind in "iu":
            other = np.asarray(other, float)
        return self.graph.apply(operator, *((other, self) if reverse else (self, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    """The first axis is the cases'. Arithmetic is in double precision."""

    __array_ufunc__ = None  # So that `array * tensor` comes here.

    graph: Graph
    name: str

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reverse=True)
    __truediv__, __matmul__ = _binary("Div"), _binary("MatMul")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __and__, __or__ = _binary("And"), _binary("Or")

    def __invert__(self) -> "Tensor":
        return self.then("Not")

    def then(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.apply(operator, self, *others, **attributes)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.then("Where", if_true, if_false)

    def columns(self, places: Any) -> "Tensor":
        return self.then("Gather", np.asarray(places, np.int64), axis=1)

    def affine(self, slopes: np.ndarray, intercepts: np.ndarray) -> "Tensor":
        return self.then("Gemm", slopes.astype(float), intercepts.astype(float))

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.then("Max", np.asarray(low, float)).then("Min", np.asarray(high, float))

    def reduced(self, how: str) -> "Tensor":
        """(n, 1), by Sum, Max or Min."""
        return self.then(f"Reduce{how}", np.array([1]))

    def to_double(self) -> "Tensor":
        return self.then("Cast", to=DOUBLE)

    def any(self) -> "Tensor":
        return self.to_double().reduced("Max") > 0

    def matches(self, pattern: str) -> "Tensor":
        return self.then("RegexFullMatch", pattern=pattern)
