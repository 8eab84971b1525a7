import json
from importlib.resources import files

from gradloom.core.formats.graph_file.schema import file_schema


def test_the_shipped_schema_is_current():
    shipped = json.loads((files("gradloom.resources") / "gradloom.schema.json").read_bytes())
    assert shipped == json.loads(json.dumps(file_schema())), "Run: make generated"


def test_the_schema_describes_each_types_settings():
    rules = file_schema()["$defs"]["NodeEntry"]["allOf"]
    (dense,) = [rule for rule in rules if rule["if"]["properties"]["type"]["const"] == "Dense"]
    units = dense["then"]["properties"]["settings"]["properties"]["units"]
    assert (units["type"], units["default"]) == ("integer", 32)
