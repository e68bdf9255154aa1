"""The three models in standard ONNX operators. A node names the bundle's arrays as the npz form does."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from oddwatch.edge.actions.dictionary import Dictionary
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.flatten import flatten
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.tracks.elm import ELM
from oddwatch.edge.tracks.isomap import Isomap
from oddwatch.edge.tracks.model import TRUST, TrackModel
from oddwatch.kernels.combinations import TAPER

OPSET, IR_VERSION = 17, 8
_FLOAT, _DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE


class _Graph:
    """The lists that a graph is made from."""

    def __init__(self, shared: bool) -> None:
        self._shared = shared
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self.defaults: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node and name its result. An operand that is not a name becomes a constant."""
        names = [
            item if isinstance(item, str) else self("Constant", value=numpy_helper.from_array(np.array(item)))
            for item in operands
        ]
        result = f"{operator}_{len(self.nodes)}"
        results = [result, f"{result}_indices"] if operator == "TopK" else [result]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return result

    def double(self, name: str) -> str:
        return self("Cast", name, to=_DOUBLE)

    def rows(self, head: str, width: int, kind: int = _FLOAT) -> str:
        """Declare a head's samples. Beside other heads they default to none, so that those run alone."""
        name = f"{head}/X"
        self.inputs.append(helper.make_tensor_value_info(name, kind, [f"{head}_rows", width]))
        if self._shared:
            self.defaults.append(helper.make_tensor(name, kind, [0, width], []))
        return name

    def output(self, name: str, value: str, *shape: int, kind: int = _FLOAT) -> None:
        self.nodes.append(helper.make_node("Cast", [value], [name], to=kind))
        self.outputs.append(helper.make_tensor_value_info(name, kind, [f"{name.split('/')[0]}_rows", *shape]))


def build(bundle: Bundle) -> ModelProto:
    """Return a model that holds all the bundle's arrays, and a head for each of its three models."""
    graph = _Graph(shared=sum(map(bool, (bundle.motion, bundle.tracks, bundle.actions))) > 1)
    if bundle.motion:
        _motion(graph, bundle.motion.combinations)
    if bundle.tracks:
        _tracks(graph, bundle.tracks)
    if bundle.actions:
        _actions(graph, bundle.actions.dictionary)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "oddwatch", graph.inputs, graph.outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="oddwatch",
    )
    # The arrays come last, since each of those helpers copies what it is given.
    for name, array in sorted(flatten(bundle).arrays.items()):
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    model.graph.initializer.extend(graph.defaults)
    return model


def _squares(g: _Graph, rows: str) -> str:
    """(n, 1) squared lengths."""
    return g("ReduceSumSquare", rows, axes=[1])


def _finite(g: _Graph, rows: str) -> str:
    """(n, 1) whether the kernels, which work in float32, can square each row."""
    return g("Less", _squares(g, g("Cast", rows, to=_FLOAT)), np.float32(np.inf))


def _flat(g: _Graph, column: str) -> str:
    return g("Squeeze", column, [1])


def _squared_distances(g: _Graph, rows: str, points: str) -> str:
    lengths = g("Add", _squares(g, rows), g("Transpose", _squares(g, points)))
    return g("Max", g("Sub", lengths, g("Mul", g("MatMul", rows, g("Transpose", points)), 2.0)), 0.0)


def _motion(g: _Graph, model: Combinations) -> None:
    k, p, _ = model.H.shape
    X, zero, infinity = g.rows("motion", p), np.float32(0), np.float32(np.inf)
    g.inputs.append(helper.make_tensor_value_info("motion/w", _FLOAT, [k]))
    g.defaults.append(numpy_helper.from_array(model.new_state().w.astype(np.float32), "motion/w"))
    residuals = g("MatMul", X, g("Transpose", g("Reshape", "motion/H", [k * p, p])))
    errors = discountable = g("ReduceSumSquare", g("Reshape", residuals, [-1, k, p]), axes=[2], keepdims=0)
    if model.reach is not None:
        room = g("Mul", g("Sub", np.float32(model.reach * model.threshold), errors), np.float32(TAPER))
        discountable = g("Min", errors, g("Max", room, zero))
    least = g("ReduceMin", g("Sub", errors, g("Mul", discountable, "motion/w")), axes=[1])
    finite = _finite(g, X)
    g.output("motion/errors", g("Where", finite, errors, infinity), k)
    g.output("motion/score", _flat(g, g("Where", finite, g("Max", least, zero), infinity)))


def _tracks(g: _Graph, model: TrackModel) -> None:
    if model.scaling is None:
        _elm(g, model.elm, g.rows("tracks", len(model.elm.centre)))
        return
    X = g.rows("tracks", len(model.scaling.centre), _DOUBLE)
    # NaN is kept from the search for neighbours, whose order it would leave undefined.
    finite = _finite(g, X)
    centred = g("Where", finite, g("Sub", X, "tracks/scaling/centre"), 0.0)
    rows = g("MatMul", centred, "tracks/scaling/mixing")
    if model.isomap:
        rows = _isomap(g, model.isomap, rows)
    output, distance = _elm(g, model.elm, g("Cast", g("Where", finite, rows, np.inf), to=_FLOAT))
    trust = g("Mul", g("Sub", 1.0, g("Max", g("Min", output, 1.0), -1.0)), TRUST / 2)
    first = g("Gather", X, 0, axis=1)
    raw = g("Where", g("Equal", first, first), g("Mul", distance, g("Sub", 1.0, trust)), np.nan)
    g.output("tracks/raw", raw)
    g.output("tracks/score", g("Div", raw, float(model.alarm.level) if model.alarm else 1.0))


def _isomap(g: _Graph, model: Isomap, rows: str) -> str:
    # TopK of no rows kills the process in older versions of ONNX Runtime, so one row is lent.
    rows = g("Concat", rows, g("Slice", "tracks/isomap/landmarks", [0], [1], [0]), axis=0)
    gaps = g("Sqrt", _squared_distances(g, rows, "tracks/isomap/landmarks"))
    hops = g("TopK", gaps, [model.neighbours], axis=1, largest=0)
    onward = g("Gather", "tracks/isomap/geodesics", f"{hops}_indices")
    ways = g("ReduceMin", g("Add", onward, g("Unsqueeze", hops, [2])), axes=[1], keepdims=0)
    places = g("Add", g("MatMul", g("Mul", ways, ways), "tracks/isomap/projection"), "tracks/isomap/origin")
    return g("Slice", g("Concat", places, g("ReduceMax", hops, axes=[1]), axis=1), [0], [-1], [0])


def _elm(g: _Graph, model: ELM, rows: str) -> tuple[str, str]:
    """Return the output, and the distance to the nearest usual node if there is one."""
    z = g("Mul", g("Sub", g.double(rows), g.double("tracks/centre")), g.double("tracks/scale"))
    nodes, finite, distance = g.double("tracks/nodes"), _flat(g, _finite(g, z)), ""
    if model.offsets is None:
        gaps = _squared_distances(g, z, nodes)
        hidden = g("Exp", g("Neg", gaps))
        if model.usual:
            least = g("ReduceMin", g("Slice", gaps, [0], [model.usual], [1]), axes=[1], keepdims=0)
            distance = g("Where", finite, g("Sqrt", least), np.inf)
            g.output("tracks/distance", distance)
    else:
        hidden = g("Sigmoid", g("Add", g("MatMul", z, g("Transpose", nodes)), g.double("tracks/offsets")))
    summed = _flat(g, g("MatMul", hidden, g("Unsqueeze", g.double("tracks/beta"), [1])))
    output = g("Where", finite, g("Add", summed, float(model.bias)), np.inf)
    g.output("tracks/output", output)
    return output, distance


def _actions(g: _Graph, model: Dictionary) -> None:
    X = g.rows("actions", len(model.centre))
    finite, lift, tiny = _finite(g, X), float(model.lift), 1e-300
    rows = g("Where", finite, g.double(X), 0.0)
    z = g("Sub", g("Div", rows, g("Sqrt", g("Max", _squares(g, rows), tiny))), g.double("actions/centre"))
    gallery = g.double("actions/gallery")
    products = g("MatMul", g("MatMul", z, g.double("actions/Omega")), g("Transpose", gallery))
    lengths = g("Transpose", g("Sqrt", g("Add", _squares(g, gallery), lift * lift)))
    nearest = g("ArgMax", g("Div", g("Add", products, lift * lift), lengths), axis=1, keepdims=0)
    label = g("Gather", "actions/labels", nearest)
    square = _squares(g, z)
    if model.variation.size:
        square = g("Sub", square, _squares(g, g("MatMul", z, g.double("actions/variation"))))
    along = g("ReduceSum", g("Mul", z, g("Gather", g.double("actions/prototypes"), label)), [1])
    cosine = g("Where", g("Greater", square, 0.0), g("Div", along, g("Sqrt", square)), 0.0)
    distance = g("Sqrt", g("Max", g("Sub", 2.0, g("Mul", cosine, 2.0)), 0.0))
    distance = _flat(g, g("Where", finite, distance, np.inf))
    g.output("actions/label", g("Where", _flat(g, finite), label, np.int32(0)), kind=TensorProto.INT32)
    g.output("actions/distance", distance)
    g.output("actions/score", g("Div", distance, float(model.reach)))
