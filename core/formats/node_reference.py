"""The node reference. Run as a module, this prints the page kept in docs/."""

import re
import sys
from collections.abc import Sequence

from gradloom.core.base.dtypes import DTYPES
from gradloom.core.base.limits import MAX_RANK
from gradloom.core.nodes import BUILT_IN_TYPES, Family, NodeType
from gradloom.core.nodes.settings import Choice, Dtype, Flag, Setting

_PREFACE = """\
<!-- Generated from the declarations in core/nodes by `make generated`. Do not edit. -->

# Node reference

Semantics are NumPy's and PyTorch's. Inputs are listed in port order, from port 0.

- **Dtypes** are {dtypes}.
  Operands never promote silently: differing dtypes are a finding whose fix is a [Cast](#cast).
  16-bit floats are computed as float32, and rounded at the end of each node.
- **Broadcasting** lines up shapes from the last axis, and stretches an absent axis or one of
  length 1. A name in a shape, such as `batch`, is an axis whose length the data fixes. A tensor
  has at most {rank} axes, and a negative axis counts from the end.
- **Layouts**: images are (N, C, H, W), for batch, channels, height and width. Conv1D takes
  (N, C, L). Attention and recurrent layers take (batch, time, features).
- **Losses** are means, and training lowers the sum of those at the top level. A loss inside a
  subgraph counts only if its value is routed to a top-level loss, such as [Loss](#loss).\
"""


def node_reference() -> str:
    families = {
        family: [declared for declared in BUILT_IN_TYPES.values() if declared.family is family]
        for family in Family
        if family is not Family.OWN
    }
    index = [
        (_link(family.value), ", ".join(_link(declared.name) for declared in members))
        for family, members in families.items()
    ]
    blocks = [
        _PREFACE.format(dtypes=", ".join(DTYPES), rank=MAX_RANK),
        _table(("Family", "Node types"), index),
    ]
    for family, members in families.items():
        blocks.append(f"## {family.value}")
        blocks += [block for declared in members for block in _entry(declared)]
    return "\n\n".join(blocks) + "\n"


def _entry(declared: NodeType) -> list[str]:
    blocks = [f"### {declared.name}", _escaped(declared.help), _ports(declared)]
    if declared.aliases:
        blocks.append(f"Also found as: {_escaped(', '.join(declared.aliases))}.")
    if declared.settings:
        rows = [(f"`{s.name}`", _default(s), _meaning(s)) for s in declared.settings.values()]
        blocks.append(_table(("Setting", "Default", "Meaning"), rows))
    return blocks


def _ports(declared: NodeType) -> str:
    ports = [
        f"`{name}`" + (" (optional)" if port >= declared.required_ports else "")
        for port, name in enumerate(declared.ports)
    ]
    if declared.more_ports is not None:
        ports.append("then any number more" if ports else "any number")
    output = "" if declared.has_output else " It has no output."
    return f"Inputs: {', '.join(ports) or 'none'}.{output}"


def _default(setting: Setting) -> str:
    text = setting.format(setting.default)
    return f"`{text.lower() if isinstance(setting, Flag) else text}`" if text else "empty"


def _meaning(setting: Setting) -> str:
    meaning = _escaped(setting.help)
    if not isinstance(setting, Choice) or (
        isinstance(setting, Dtype) and setting.options == DTYPES
    ):
        return meaning
    return f"{meaning} One of {', '.join(f'`{option}`' for option in setting.options)}."


def _table(heading: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (heading, *rows))
    return "\n".join([first, "|" + "---|" * len(heading), *rest])


def _link(heading: str) -> str:
    return f"[{heading}](#{heading.lower().replace(' ', '-')})"


def _escaped(text: str) -> str:
    """Help text as Markdown, in which its formulas do not turn into emphasis, tags or cells."""
    return re.sub(r"[\\*|<`]", r"\\\g<0>", text)


if __name__ == "__main__":
    sys.stdout.buffer.write(node_reference().encode())  # UTF-8, whatever the locale
