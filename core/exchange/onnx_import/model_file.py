"""Takes the bytes of an ONNX model apart, trusting none of them."""

import math
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import helper, numpy_helper

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError
from gradloom.core.base.limits import MAX_NODES, require_memory
from gradloom.core.exchange.onnx_wiring import names_read

STANDARD_DOMAINS = ("", "ai.onnx")
_FIRST_OPSET = 7


def parse_model(data: bytes) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(data)
    except (DecodeError, UnicodeError):
        raise damaged("its bytes cannot be decoded") from None


def damaged(cause: str) -> FileError:
    return FileError(
        f"This is not a whole ONNX model: {cause}. It may be cut short or damaged; "
        "export or download it again."
    )


def opset_among(imports: Iterable[onnx.OperatorSetIdProto]) -> int | None:
    return next((int(o.version) for o in imports if o.domain in STANDARD_DOMAINS), None)


def opset_of(model: onnx.ModelProto) -> int:
    if not model.graph.output:
        raise damaged("it holds no graph with an output")
    version = opset_among(model.opset_import)
    newest = onnx.defs.onnx_opset_version()
    if version is None:
        if not model.opset_import or any(n.domain in STANDARD_DOMAINS for n in model.graph.node):
            raise damaged("it does not name its opset")
        return newest
    if not _FIRST_OPSET <= version <= newest:
        raise FileError(
            f"The model uses ONNX opset {version}, and Gradloom reads {_FIRST_OPSET} to "
            f"{newest}. Export it again with one of those."
        )
    return version


def dtype_name(code: int) -> str:
    try:
        return str(helper.tensor_dtype_to_np_dtype(code).name)
    except KeyError:
        raise damaged(f"it uses the unknown element type {code}") from None


def read_tensor(tensor: onnx.TensorProto, folder: Path | None) -> Array:
    """A tensor's values.

    Nothing is allocated for a declared shape, only for bytes that are there.
    """
    name, shape = tensor.name, tuple(tensor.dims)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        stored = _external_bytes(tensor, folder)
        tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=stored)
    dtype = dtype_name(tensor.data_type)
    # The densest types pack four elements in a byte.
    if min(shape, default=0) >= 0 and math.prod(shape) <= 8 * tensor.ByteSize():
        try:
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, OverflowError):
            pass
    raise damaged(f"the tensor {name!r:.80} lacks the {dtype} values of its shape {shape!s:.80}")


def _external_bytes(tensor: onnx.TensorProto, folder: Path | None) -> bytes:
    path, offset, length = external_range(tensor, folder)
    require_memory(3 * length, f"The tensor {tensor.name!r:.80}")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def external_range(tensor: onnx.TensorProto, folder: Path | None) -> tuple[Path, int, int]:
    """The file that holds a tensor's bytes, and their offset and length. It can be read."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = str(entries.get("location", ""))
    subject = f"The tensor {tensor.name!r:.80} is kept in {location!r:.120}"
    if folder is None:
        raise FileError(f"{subject}. Load the model together with its external data.")
    written = PureWindowsPath(location)  # knows both kinds of slash
    try:
        path = (folder / location).resolve()
        if written.anchor or ".." in written.parts or not path.is_relative_to(folder.resolve()):
            raise FileError(f"{subject}, but only files in the model's own folder are read.")
        if not path.is_file():
            raise FileError(f"{subject}, which is missing. Put that file beside the model.")
        offset = int(entries.get("offset", 0))
        available = path.stat().st_size - offset
        length = int(entries.get("length", available))
        if offset < 0 or not 0 <= length <= available:
            raise FileError(f"{subject}, which is too short. Copy that file again.")
        with path.open("rb"):
            return path, offset, length
    except (OSError, ValueError, RuntimeError) as error:
        raise FileError(f"{subject}, which cannot be read: {error}.") from None


def ordered_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes in topological order, which is the file's own if that is one."""
    nodes = list(graph.node)
    if len(nodes) > MAX_NODES:
        raise FileError(f"The model has {len(nodes):,} operators, and the limit is {MAX_NODES:,}.")
    made = [(name, index) for index, node in enumerate(nodes) for name in node.output if name]
    makers = dict(made)
    if len(makers) < len(made):
        raise damaged("two of its operators give a value of the same name")
    parents = {i: {makers[n] for n in names_read(o) if n in makers} for i, o in enumerate(nodes)}
    if all(parent < index for index in parents for parent in parents[index]):
        return nodes
    try:
        return [nodes[index] for index in TopologicalSorter(parents).static_order()]
    except CycleError as error:
        member = nodes[error.args[1][0]]
        raise damaged(f"{member.name or member.op_type!r:.80} is part of a cycle") from None
