"""Assembles the source file: imports, classes and script."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.hub_text import as_exported, hub_encoder
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.decision import decision_of
from gradloom.core.exchange.pytorch.deciding import deciding
from gradloom.core.exchange.pytorch.language import language_functions
from gradloom.core.exchange.pytorch.model import Classes, write_classes
from gradloom.core.exchange.pytorch.preparing import preparation
from gradloom.core.exchange.pytorch.script import script
from gradloom.core.exchange.pytorch.spelling import SourceLine, comment, paragraph
from gradloom.core.exchange.pytorch.texts import hub_preparation, predicting
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import array_type

EMPTY = "The graph is empty. Add some nodes."

_TITLE = '"""A model exported from Gradloom. `load_model()` gives it with its weights."""'
# Each is written only if its pattern is found. The empty pattern always is.
_IMPORTS = (
    (r"\bmath\.", "import math"),
    (r"\bdatetime\.", "from datetime import datetime, timedelta"),
    (r"@cache\b", "from functools import cache"),
    ("", "from pathlib import Path"),
    ("", ""),
    (r"\bnp\.", "import numpy as np"),
    ("", "import torch"),
    (r"\bF\.", "import torch.nn.functional as F"),
    (r"\bsafe_open\(", "from safetensors import safe_open"),
    ("", "from safetensors.torch import load_file"),
    (r"\bTokenizer\.from_str\(", "from tokenizers import Tokenizer"),
    ("", "from torch import Tensor, nn"),
    (r"\b(DataLoader|TensorDataset)\(", "from torch.utils.data import DataLoader, TensorDataset"),
)


@dataclass(frozen=True)
class Subject:
    """All that the source depends on. It holds no weights, so it is cheap to send."""

    graph: GraphModel
    types: Mapping[int, TensorType]
    """Of the data or the value that each Input has, if any."""
    training: TrainingSettings
    preprocessing: Preprocessing | None
    thresholded: Document | None = None
    """The document without its tensors, if it has a threshold."""
    hub_text: str | None = None
    """For a Hub model of whole texts, the column that its tokenizer is kept under."""

    @classmethod
    def of(
        cls,
        document: Document,
        data_types: Mapping[int, TensorType] | None = None,
        fitted: Preprocessing | None = None,
    ) -> "Subject":
        """`fitted` serves until training has settled the preprocessing."""
        types = {node_id: array_type(value) for node_id, value in input_values(document).items()}
        encoder, document = hub_encoder(document), as_exported(document)
        hub_text = encoder.name if isinstance(encoder, TextEncoder) else None
        preprocessing = document.kept_preprocessing or fitted or document.preprocessing
        types |= data_types or {}
        thresholded = document.without_history(tensors=False) if document.threshold else None
        return cls(document.graph, types, document.training, preprocessing, thresholded, hub_text)


@dataclass(frozen=True)
class Listing:
    """The source, with the line of each node."""

    source: str
    lines: dict[int, int]
    """For a node's id, the line from 0 on which it is computed, or else declared."""


def list_source(subject: Subject) -> Listing:
    """The source to show. What keeps a node from being written is told in a comment."""
    if not subject.graph.nodes:
        return Listing(f"{comment(EMPTY)}\n", {})
    return assemble(subject, write_classes(subject.graph, subject.types))


def assemble(subject: Subject, classes: Classes) -> Listing:
    fitted = subject.preprocessing
    decision = decision_of(subject.thresholded) if subject.thresholded else None
    if (prose := prose_encoder(fitted)) is not None:
        preparing = language_functions(prose, len(classes.forward_nodes) == 1)
    elif subject.hub_text is not None:
        preparing = hub_preparation(subject.hub_text, list(classes.forward_inputs))
    else:
        preparing = preparation(fitted, subject.graph) if fitted else []
    rest = [
        *preparing,
        *(deciding(decision) if decision else ()),
        *(
            predicting(fitted, subject.graph, classes.forward_nodes, bool(decision))
            if fitted
            else ()
        ),
        *script(classes, subject.training, prose.steps if prose else None),
    ]
    body = [*classes.lines, *map(SourceLine, rest)]
    text = "\n".join(line.text for line in body)
    head = [_TITLE, "", *(line for pattern, line in _IMPORTS if re.search(pattern, text))]
    if classes.obstacles:
        head[1:1] = ["", *paragraph(f"Not ready to export. {classes.obstacles[0]}")]
    places: dict[int, int] = {}
    for is_declaration in (False, True):
        for number, line in enumerate(body, len(head)):
            if (
                line.node_id is not None
                and line.text.lstrip().startswith("self.") == is_declaration
            ):
                places.setdefault(line.node_id, number)
    return Listing("\n".join([*head, text, ""]), places)
