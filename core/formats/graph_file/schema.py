"""The graph file's JSON schema. Run as a module, this prints the copy kept in resources/."""

import json
from typing import Any

import msgspec

from gradloom.core.base.dtypes import DTYPES
from gradloom.core.document.curves import SAVED_SERIES
from gradloom.core.document.state import DEVICES
from gradloom.core.formats.graph_file.entries import FORMAT, VERSION, GraphFile
from gradloom.core.nodes import BUILT_IN_TYPES, NodeType
from gradloom.core.tasks import METRICS


def file_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(GraphFile)
    entries = schema["$defs"]
    entries["GraphFile"]["properties"].update(format={"const": FORMAT}, version={"const": VERSION})
    entries["TensorEntry"]["properties"]["dtype"] = {"enum": list(DTYPES)}
    entries["TensorEntry"]["oneOf"] = [{"required": [k]} for k in ("numbers", "base64", "stored")]
    entries["CurvesEntry"]["properties"]["series"]["propertyNames"] = {"enum": list(SAVED_SERIES)}
    entries["TrainingSettingsEntry"]["properties"]["device"]["enum"] = list(DEVICES)
    entries["TrainingSettingsEntry"]["properties"]["metric"]["enum"] = [*METRICS, None]
    # Other types stay valid, as they open as placeholders.
    entries["NodeEntry"]["properties"]["type"]["examples"] = sorted(BUILT_IN_TYPES)
    entries["NodeEntry"]["allOf"] = [
        _settings_rule(BUILT_IN_TYPES[n]) for n in sorted(BUILT_IN_TYPES)
    ]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _settings_rule(declaration: NodeType) -> dict[str, Any]:
    settings = {
        "properties": {name: setting.schema() for name, setting in declaration.settings.items()},
        "additionalProperties": False,
    }
    return {
        "if": {"properties": {"type": {"const": declaration.name}}},
        "then": {"description": declaration.help, "properties": {"settings": settings}},
    }


if __name__ == "__main__":
    print(json.dumps(file_schema(), indent=1))
