"""The base struct of a graph file's entries, and structs made from dataclasses."""

from dataclasses import MISSING, fields
from typing import Annotated, Any, get_type_hints

from msgspec import UNSET, Meta, Struct, defstruct

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Entry(Struct, forbid_unknown_fields=True):
    """A struct that refuses a misspelt key, since skipping it would quietly change the model."""


def mirror(kind: Any, stored_as: dict[Any, Any], **options: Any) -> Any:
    """A struct with the fields and defaults of a dataclass, so that new ones are saved unasked."""
    hints = get_type_hints(kind)
    members: list[Any] = []
    for member in fields(kind):
        declared = member.name, stored_as.get(hints[member.name], hints[member.name])
        if member.default is not MISSING:
            members.append((*declared, member.default))
        else:
            members.append(declared if member.default_factory is MISSING else (*declared, UNSET))
    return defstruct(f"{kind.__name__}Entry", members, bases=(Entry,), **options)
