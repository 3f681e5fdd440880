"""Cut an exported graph into its heavy layers, which may run in 16 bits, and the rest, which may not."""

import re
from collections.abc import Collection

import onnx
from onnx import NodeProto, ValueInfoProto, helper, shape_inference

# The layers that give scores and boxes are tiny, and the only ones where a rounding step shows in the result.
OUTPUT_LAYERS = re.compile(
    r"/(cls_score|bbox_pred|visible_pred|objectness_logits|anchor_deltas|output|rescorer)(_\d+)?/"
)
_PROPOSAL_LAYERS, _BOX_HEAD = "/proposal_generator/", "/roi_heads/box_head/fc"


def _reads(node: NodeProto) -> set[str]:
    """The branches of an If read the graph's tensors directly."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return set(node.input).union(*map(_reads, inner))


def _needed_for(graph: onnx.GraphProto, outputs: Collection[str], given: Collection[str] = ()) -> list[NodeProto]:
    wanted, nodes = set(outputs), []
    for node in reversed(graph.node):
        if any(name in wanted and name not in given for name in node.output):
            wanted |= _reads(node)
            nodes.append(node)
    return nodes[::-1]


def _part(model: onnx.ModelProto, given: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> onnx.ModelProto:
    nodes = _needed_for(model.graph, [each.name for each in outputs], {each.name for each in given})
    read = set().union(*map(_reads, nodes))
    inputs = [each for each in (*model.graph.input, *given) if each.name in read]
    graph = helper.make_graph(nodes, "part", inputs, outputs, [w for w in model.graph.initializer if w.name in read])
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _floats(name: str, shape: list[int | None] | None = None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _handed_on(graph: onnx.GraphProto, computed: set[str]) -> list[str]:
    """Those of the ``computed`` tensors that the rest of the graph reads."""
    outputs = [each.name for each in graph.output]
    return sorted(computed & set(outputs).union(*map(_reads, _needed_for(graph, outputs, computed))))


def _convolved(graph: onnx.GraphProto) -> set[str]:
    """The tensors up to the last convolution that may run in 16 bits. Proposals may, as they do in torch."""
    late, convolved, last = set[str](), set[str](), []
    for node in graph.node:
        is_output_layer = OUTPUT_LAYERS.search(node.name) and _PROPOSAL_LAYERS not in node.name
        if is_output_layer or node.op_type in ("TopK", "NonZero", "RoiAlign") or late & _reads(node):
            late.update(node.output)
        elif node.op_type == "Conv":
            last += node.output
    for node in _needed_for(graph, last):
        if node.op_type == "Conv" or (node.op_type != "Shape" and convolved & _reads(node)):
            convolved.update(node.output)
    return convolved


def _split_at_box_head(model: onnx.ModelProto) -> list[onnx.ModelProto]:
    """What comes before the first stage's fully connected layers, those layers, and what follows them."""
    head = [node for node in model.graph.node if node.name.startswith(_BOX_HEAD)]
    if not head or head[0].op_type != "Gemm":
        return [model]
    pooled, hidden = head[0].input[0], head[-1].output[0]
    early = {name for node in _needed_for(model.graph, [pooled]) if node.input for name in node.output}
    types = {
        each.name: each.type.tensor_type.elem_type for each in shape_inference.infer_shapes(model).graph.value_info
    }
    names = _handed_on(model.graph, early | {hidden})
    if not all(map(types.get, names)):
        return [model]
    kept = [helper.make_tensor_value_info(name, types[name], None) for name in names if name != hidden]
    return [
        _part(model, [], [*kept, _floats(pooled)]),
        _part(model, [_floats(pooled, [None, None])], [_floats(hidden)]),
        _part(model, [*kept, _floats(hidden)], list(model.graph.output)),
    ]


def split_by_precision(model: onnx.ModelProto) -> list[onnx.ModelProto]:
    """Parts to run in turn, in 16 and in 32 bits by turns. Each reads the image and the outputs of those before it.

    There are none for an int8 graph, which is fast whole.
    """
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        return []
    maps = [_floats(name) for name in _handed_on(model.graph, _convolved(model.graph))]
    return [_part(model, [], maps), *_split_at_box_head(_part(model, maps, list(model.graph.output)))] if maps else []
