"""Node names that people can read, from the names that exporters make up."""

import re

import onnx

_LONGEST = 80
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "LayerNormalization"}


def readable(name: object) -> str:
    """A name fit for a node.

    '/layer1/layer1.0/conv1' becomes 'layer1.0.conv1'. A slash would mean a subgraph.
    """
    text = name if isinstance(name, str) else ""  # protobuf gives bytes for broken UTF-8
    text = "".join(c if c.isprintable() else " " for c in text[-4 * _LONGEST :])
    parts = [part.strip() for part in text.removeprefix("onnx::").split("/") if part.strip()]
    pairs = zip(parts, [*parts[1:], ""], strict=False)
    kept = [part for part, following in pairs if not following.startswith(f"{part}.")]
    return ".".join(kept)[-_LONGEST:].strip() or "value"


def operator_name(node: onnx.NodeProto) -> str:
    """The module that PyTorch names in the operator's name or its weight's, or else its own."""
    name = str(node.name)
    weight = next((str(n) for n in node.input[:2] if str(n).endswith(".weight")), None)
    if weight and (not name or name.startswith("node_")):
        return _of_module(weight.removesuffix(".weight"), node)
    module, _, last = name.rpartition("/")
    if module and last == node.op_type and node.op_type in _LAYERS:
        return _of_module(module, node)
    return readable(name.removeprefix("node_") or str(node.op_type).lower())


def _of_module(module: str, node: onnx.NodeProto) -> str:
    """A node name from a module's. The members of a Sequential have only numbers."""
    name = readable(module)
    return readable(f"{node.op_type.lower()}_{name}") if name.isdigit() else name


def names_a_statistic(name: object) -> bool:
    """Whether scikit-learn's exporter has named a scaler's numbers, as in 'Di_Divcst'."""
    return re.fullmatch(r"[A-Z][a-z]_[A-Za-z]+cst\d*", str(name)) is not None
