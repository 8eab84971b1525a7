"""Writes names, values and remarks as Python. Users' text reaches the source only through here."""

import builtins
import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gradloom.core.ir.trees import Tree

INDENT = "    "
WIDTH = 100

_LONGEST_NAME = 60
_KEYWORDS = frozenset(keyword.kwlist)
TAKEN_FROM_VARIABLES = _KEYWORDS | {*dir(builtins), "self", "torch", "nn", "np", "F", "Tensor"}
TAKEN_FROM_CLASSES = TAKEN_FROM_VARIABLES | {
    "Model",
    "Path",
    "DataLoader",
    "TensorDataset",
    "LogMel",
}
TAKEN_FROM_ATTRIBUTES = _KEYWORDS | {
    *("T_destination", "add_module", "apply", "bfloat16", "buffers", "call_super_init"),
    *("children", "compile", "cpu", "cuda", "double", "dump_patches", "eval", "extra_repr"),
    *("float", "forward", "get_buffer", "get_extra_state", "get_parameter", "get_submodule"),
    *("half", "ipu", "load_state_dict", "modules", "mtia", "named_buffers", "named_children"),
    *("named_modules", "named_parameters", "parameters", "register_backward_hook"),
    *("register_buffer", "register_forward_hook", "register_forward_pre_hook"),
    *("register_full_backward_hook", "register_full_backward_pre_hook", "register_module"),
    *("register_load_state_dict_post_hook", "register_load_state_dict_pre_hook"),
    *("register_parameter", "register_state_dict_post_hook", "register_state_dict_pre_hook"),
    *("requires_grad_", "set_extra_state", "set_submodule", "share_memory", "state_dict", "to"),
    *("to_empty", "train", "training", "type", "xpu", "zero_grad"),
    *("loss", "losses", "outputs", "trunk"),  # the methods that Model adds
}


class SourceLine(NamedTuple):
    """A line of source, with the node that it belongs to, if any."""

    text: str = ""
    node_id: int | None = None


class Code(str):
    """Source text, which `literal` leaves as it is."""

    __slots__ = ()


class Namespace:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._last_number: dict[str, int] = {}

    def claim(self, wish: str) -> str:
        stem = identifier(wish)
        name = stem
        while name in self._taken:
            number = self._last_number[stem] = self._last_number.get(stem, 0) + 1
            name = f"{stem}_{number if number > 1 else ''}"
        self._taken.add(name)
        return name


def identifier(text: str) -> str:
    """A Python name for some text, normalised as Python does, and without a leading underscore."""
    normal = unicodedata.normalize("NFKC", text)[:_LONGEST_NAME]
    kept = "".join(c if c.isprintable() and f"a{c}".isidentifier() else " " for c in normal)
    name = "_".join(kept.split()).lstrip("_")
    return name if name.isidentifier() else f"node_{name}".rstrip("_")


def class_name(text: str) -> str:
    """A class name. It holds a small letter, which sets it apart from the script's constants."""
    name = "".join(word[:1].upper() + word[1:] for word in re.split("_+", identifier(text)))
    return name if any(c.isascii() and c.islower() for c in name) else f"{name}Block"


def literal(value: object) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        quoted = repr(str(value))
        return quoted if '"' in value or "'" in value else f'"{quoted[1:-1]}"'
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value).replace("inf", "torch.inf").replace("nan", "torch.nan")
    if isinstance(value, tuple):
        return grouped(tuple(map(literal, value)))
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return repr(value)


def grouped(expressions: Tree[str]) -> str:
    if isinstance(expressions, str):
        return expressions
    return f"({', '.join(map(grouped, expressions))}{',' * (len(expressions) == 1)})"


def call(function: str, *arguments: object, **keywords: object) -> Code:
    """The source of a call. A keyword that is None is left out."""
    named = [f"{key}={literal(value)}" for key, value in keywords.items() if value is not None]
    return Code(f"{function}({', '.join([*map(literal, arguments), *named])})")


def sizes(shape: Sequence[object]) -> Sequence[object]:
    """For `call`: one argument an axis, or the empty tuple that PyTorch needs for none."""
    return shape or [()]


def unless(value: object, default: object) -> object:
    """For `call`: None in place of PyTorch's default."""
    return None if value == default else value


def torch_dtype(dtype: str | None) -> Code:
    return Code(f"torch.{dtype or 'float32'}")


def unusual_dtype(dtype: str | None) -> Code | None:
    return None if dtype in (None, "float32") else torch_dtype(dtype)


def comment(text: str) -> str:
    return "# " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def paragraph(text: str) -> list[str]:
    """A comment of any length, narrow enough for the body of a method."""
    return [comment(row) for row in textwrap.wrap(text, WIDTH - 2 * len(INDENT) - 2)]


def bracketed(opening: str, members: Sequence[str], closing: str, depth: int = 0) -> list[str]:
    """Members in brackets: on one line if they fit, and else on as many as they fill."""
    room = WIDTH - len(INDENT) * depth
    if len(whole := f"{opening}{', '.join(members)}{closing}") <= room:
        return [whole]
    rows: list[str] = []
    for member in members:
        if rows and len(rows[-1]) + len(member) + 2 <= room:
            rows[-1] += f" {member},"
        else:
            rows.append(f"{INDENT}{member},")
    return [opening, *rows, closing]


def indented(lines: Iterable[SourceLine]) -> list[SourceLine]:
    return [line._replace(text=INDENT + line.text) if line.text else line for line in lines]
