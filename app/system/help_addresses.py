"""Where things are in the manual. An address is a path under docs/, and perhaps an anchor."""

from gradloom.core.nodes import BUILT_IN_TYPES

GUIDE = "guide.md"
REFERENCE = "reference/README.md"


def finding_address(code: str) -> str:
    return f"reference/findings.md#{code}"


def node_address(type_name: str) -> str:
    if type_name not in BUILT_IN_TYPES:
        return "reference/own-nodes.md#a-node-type-in-python"
    return f"reference/nodes.md#{type_name.lower()}"
