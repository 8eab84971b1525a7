import re
from pathlib import Path

from gradloom.core.formats.node_reference import node_reference
from gradloom.core.nodes import BUILT_IN_TYPES

PAGE = Path(__file__).parents[3] / "docs" / "reference" / "nodes.md"


def entry(name):
    return node_reference().split(f"### {name}\n")[1].split("\n#")[0]


def test_the_shipped_reference_is_current():
    assert PAGE.read_text("utf-8") == node_reference(), "Run: make generated"


def test_every_type_has_an_entry_and_every_link_one_heading():
    page = node_reference()
    assert sorted(re.findall(r"^### (.+)", page, re.M)) == sorted(BUILT_IN_TYPES)
    anchors = [title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.+)", page, re.M)]
    assert all(anchors.count(link) == 1 for link in re.findall(r"\]\(#(.+?)\)", page))


def test_an_entry_gives_ports_and_defaults():
    attention = entry("MultiHeadAttention")
    assert "Inputs: `query`, `key` (optional), `value` (optional)," in attention
    assert "| `causal` | `false` |" in attention
    assert "Inputs: `first`, then any number more." in entry("Concat")
    assert "Inputs: none." in entry("Constant")
