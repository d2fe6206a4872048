"""Damaged copies of valid models. Each must run between the fences, or be refused clearly."""

import contextlib
import pickle
import threading
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

import onnxjit
from onnxjit.core.errors import ERRORS
from onnxjit.ops.registry import DEFINITIONS
from tests.fuzz.fences import fenced
from tests.fuzz.graphs import RandomModel, text_of
from tests.fuzz.runner import Finding, session_for

_INTEGERS = [
    0,
    0,
    1,
    -1,
    -1,
    2,
    -2,
    3,
    5,
    7,
    -9,
    64,
    1000,
    2**16,
    2**31 - 1,
    2**31,
    -(2**31),
    2**40,
    2**62,
    2**63 - 1,
    -(2**63),
]
_FLOATS = [0.0, -0.0, -1.0, 0.5, 1e-30, 1e9, 3e38, -3e38, np.inf, -np.inf, np.nan]
_COPIES = 8  # of each random model, which takes longer to make than to damage
_SECONDS_TO_RUN = 2


def _messages(message):
    """It and all within it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(item)


class Damage:
    def __init__(self, rng, model, feeds):
        self.rng, self.model, self.feeds = rng, model, dict(feeds)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def any(self, kind):
        return self.pick([x for x in _messages(self.model) if isinstance(x, kind)] or [kind()])

    def integer(self, old=0):
        return self.pick(
            [self.pick(_INTEGERS), int(np.clip(old, -(2**62), 2**62)) + self.pick([-1, 1])]
        )

    def name(self):
        return self.pick(
            ["", "unknown", *self.any(onnx.NodeProto).output, *self.any(onnx.NodeProto).input]
        )

    def change_list(self, items, new):
        place = int(self.rng.integers(max(len(items), 1)))
        match self.pick(["set", "set", "set", "drop", "add", "clear"]) if items else "add":
            case "set":
                items[place] = new(items[place])
            case "drop":
                del items[place]
            case "add":
                items.insert(place, new(items[place]) if items else new())
            case "clear":
                del items[:]

    def changed_array(self, x):
        match self.pick(["value", "value", "longer", "shorter", "empty", "rank", "type"]):
            case "value" if x.size and x.dtype.kind in "iuf":
                x, options = x.copy(), _FLOATS if x.dtype.kind == "f" else _INTEGERS
                x.flat[self.rng.integers(x.size)] = np.array(self.pick(options)).astype(x.dtype)
                return x
            case "longer" | "shorter" | "empty" as change if x.ndim:
                axis = int(self.rng.integers(x.ndim))
                length = x.shape[axis]
                count = {
                    "longer": length + self.pick([1, length]),
                    "shorter": self.pick([length - 1, 1]),
                    "empty": 0,
                }[change]
                return x.take(np.arange(count if length else 0), axis, mode="wrap")
            case "type" if x.dtype.kind in "iufb":
                return x.astype(self.pick(["f4", "f8", "f2", "i8", "i4", "i1", "u1", "?"]))
        return self.pick(
            [x[None], x[..., None], x.reshape(-1), x[0, ...] if x.ndim and len(x) else x]
        )

    def change_attribute(self):
        attribute = self.any(AttributeProto)
        match attribute.type:
            case AttributeProto.INT:
                attribute.i = self.integer(attribute.i)
            case AttributeProto.FLOAT:
                attribute.f = self.pick(_FLOATS)
            case AttributeProto.INTS:
                self.change_list(attribute.ints, self.integer)
            case AttributeProto.FLOATS:
                self.change_list(attribute.floats, lambda _=0: self.pick(_FLOATS))
            case AttributeProto.STRING:
                attribute.s = self.pick(
                    [
                        b"",
                        b"\xff",
                        b"{}",
                        attribute.s[1:],
                        attribute.s * 2,
                        self.any(AttributeProto).s,
                    ]
                )
            case AttributeProto.STRINGS:
                self.change_list(attribute.strings, lambda old=b"x": self.pick([b"", b"(", old]))

    def change_attribute_type(self):
        self.any(AttributeProto).type = self.pick(AttributeProto.AttributeType.values())

    def change_attributes(self):
        """Drop one, or add one that the operator has."""
        node = self.any(onnx.NodeProto)
        if node.attribute and self.rng.random() < 0.3:
            del node.attribute[self.rng.integers(len(node.attribute))]
        elif onnx.defs.has(node.op_type, node.domain):
            known = onnx.defs.get_schema(node.op_type, domain=node.domain).attributes
            for name in self.rng.permutation(sorted(known))[:1]:
                integers = [self.integer(1) for _ in range(self.pick([1, 2, 2, 4]))]
                values = {
                    "INT": integers[0],
                    "INTS": integers,
                    "FLOAT": self.pick(_FLOATS),
                    "FLOATS": [self.pick(_FLOATS)],
                }
                node.attribute.append(
                    helper.make_attribute(name, values.get(known[name].type.name, "x"))
                )

    def change_weight(self):
        tensor = self.any(onnx.TensorProto)
        with contextlib.suppress(Exception):  # it may be damaged already
            tensor.CopyFrom(
                numpy_helper.from_array(
                    self.changed_array(numpy_helper.to_array(tensor)), tensor.name
                )
            )

    def change_weight_header(self):
        tensor = self.any(onnx.TensorProto)
        if self.rng.random() < 0.5:
            tensor.data_type = self.rng.integers(30)
        else:
            self.change_list(tensor.dims, self.integer)

    def change_feed(self):
        """The model is made to accept it, and may get it as a weight."""
        graph = self.model.graph
        ports = [x for x in graph.input if isinstance(self.feeds.get(x.name), np.ndarray)]
        for port in ports and [self.pick(ports)]:
            x = self.feeds[port.name] = self.changed_array(self.feeds[port.name])
            shape = self.pick([x.shape, [None] * x.ndim, None])
            code = helper.np_dtype_to_tensor_dtype(x.dtype)
            port.type.CopyFrom(helper.make_tensor_type_proto(code, shape))
            if self.rng.random() < 0.3:
                graph.initializer.append(
                    numpy_helper.from_array(self.feeds.pop(port.name), port.name)
                )
                graph.input.remove(port)

    def change_declaration(self):
        kind = self.any(onnx.TypeProto.Tensor)
        match self.pick(["type", "length", "rank", "no shape"]):
            case "type":
                kind.elem_type = self.rng.integers(30)
            case "length":
                self.any(onnx.TensorShapeProto.Dimension).dim_value = self.integer()
            case "rank":
                kind.shape.dim.add()
            case _:
                kind.ClearField("shape")

    def change_names(self):
        node = self.any(onnx.NodeProto)
        self.change_list(self.pick([node.input, node.input, node.output]), lambda _="": self.name())

    def change_ports(self):
        graph = self.any(onnx.GraphProto)
        if ports := self.pick([graph.input, graph.output]):
            place = self.rng.integers(len(ports))
            if self.rng.random() < 0.5:
                ports[place].name = self.name()
            else:
                del ports[place]

    def change_operator(self):
        node = self.any(onnx.NodeProto)
        node.domain, node.op_type = self.pick(sorted(DEFINITIONS))
        if self.rng.random() < 0.7:
            del node.attribute[:]

    def change_opset(self):
        self.any(onnx.OperatorSetIdProto).version = self.pick([*range(30), self.integer()])

    def damaged_bytes(self):
        changes = [
            name for name in dir(self) if name.startswith("change_") and name != "change_list"
        ]
        changes += [
            "change_attribute",
            "change_attributes",
            "change_weight",
            "change_feed",
            "change_feed",
        ] * 2
        if self.rng.random() < 0.85:
            for _ in range(self.pick([1, 1, 1, 2, 3])):
                getattr(self, self.pick(changes))()
            return self.model.SerializeToString()
        data = bytearray(self.model.SerializeToString())
        for _ in range(self.pick([1, 1, 2, 8])):
            # The nodes come first and the ports last, with the weights between.
            place = int(self.rng.integers(min(len(data), self.pick([300, len(data)])))) * self.pick(
                [1, -1]
            )
            data[place] = self.pick(
                [data[place] ^ 1 << self.rng.integers(8), self.rng.integers(256)]
            )
        return bytes(data[: self.pick([None] * 5 + [self.rng.integers(len(data))])])


def _original(seed, corpus, last={}):  # noqa: B006
    if corpus:
        return pickle.loads(corpus[np.random.default_rng(seed).integers(len(corpus))].read_bytes())
    if (number := seed // _COPIES) not in last:
        last.clear()
        case = RandomModel(number)
        last[number] = case.model.SerializeToString(), case.feeds(0)
    return last[number]


def check(seed, corpus=(), show=False):
    try:
        model, feeds = _original(seed, corpus)
    except Finding:  # it is the other fuzzer's to report
        return
    damage = Damage(np.random.default_rng([seed, 2]), onnx.load_from_string(model), feeds)
    data = damage.damaged_bytes()
    if show:
        with contextlib.suppress(Exception):
            print(text_of(onnx.load_from_string(data)), flush=True)
        print(damage.feeds, flush=True)
    options = onnxjit.RunOptions()  # a damaged loop may have no end
    timer = threading.Timer(_SECONDS_TO_RUN, setattr, (options, "terminate", True))
    try:
        session = session_for(SimpleNamespace(SerializeToString=lambda: data), seed)
        feeds = {
            x.name: fenced(damage.feeds.get(x.name, np.zeros(1))) for x in session.get_inputs()
        }
        timer.start()
        session.run(None, feeds, options)
    except ERRORS as failure:
        if show:
            print(failure, flush=True)
    finally:
        timer.cancel()
