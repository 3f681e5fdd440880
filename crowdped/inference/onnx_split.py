"""Cut an exported graph into its convolutions, which may run in 16 bits, and the rest, which may not."""

import re
from collections.abc import Collection

import onnx
from onnx import NodeProto, helper

# The layers that give scores and boxes are tiny, and the only ones where a rounding step shows in the result.
OUTPUT_LAYERS = re.compile(
    r"/(cls_score|bbox_pred|visible_pred|objectness_logits|anchor_deltas|output|rescorer)(_\d+)?/"
)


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


def _part(
    model: onnx.ModelProto, given: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    nodes = _needed_for(model.graph, [each.name for each in outputs], {each.name for each in given})
    read = set().union(*map(_reads, nodes))
    inputs = [each for each in (*model.graph.input, *given) if each.name in read]
    graph = helper.make_graph(nodes, "part", inputs, outputs, [w for w in model.graph.initializer if w.name in read])
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def split_after_convolutions(model: onnx.ModelProto) -> tuple[onnx.ModelProto, onnx.ModelProto] | None:
    """The second part takes the outputs of the first, and the image. None for an int8 graph, which is fast whole."""
    late, convolved, last = set[str](), set[str](), []
    for node in model.graph.node:
        if node.op_type == "QuantizeLinear":
            return None
        if OUTPUT_LAYERS.search(node.name) or node.op_type in ("TopK", "NonZero", "RoiAlign") or late & _reads(node):
            late.update(node.output)
        elif node.op_type == "Conv":
            last += node.output
    for node in _needed_for(model.graph, last):
        if node.op_type == "Conv" or (node.op_type != "Shape" and convolved & _reads(node)):
            convolved.update(node.output)
    rest = _needed_for(model.graph, [each.name for each in model.graph.output], convolved)
    names = sorted(convolved & set().union(*map(_reads, rest)))
    maps = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
    return (_part(model, [], maps), _part(model, maps, list(model.graph.output))) if maps else None
