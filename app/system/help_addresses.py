"""Where things are in the manual. An address is a path under docs/, and perhaps an anchor."""

GUIDE = "guide.md"
REFERENCE = "reference/README.md"


def finding_address(code: str) -> str:
    return f"reference/findings.md#{code}"


def node_address(type_name: str) -> str:
    return f"reference/nodes.md#{type_name.lower()}"
