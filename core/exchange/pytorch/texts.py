"""Writes the functions that take a script's user from strings to answers."""

from collections.abc import Sequence

from gradloom.core.data.encoding import FEATURES, as_encoders
from gradloom.core.data.hub_text import IDS, MASK, TYPES
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.exchange.pytorch.spelling import INDENT, bracketed, literal
from gradloom.core.exchange.texts import TOKENIZER_KEY
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord

TOKENIZER = f'''

@cache
def tokenizer(name: str) -> Tokenizer:
    """A text column's tokenizer, which is kept with the weights."""
    with safe_open(Path(__file__).with_suffix(".safetensors"), "pt") as weights:
        return Tokenizer.from_str(weights.metadata()[f"{TOKENIZER_KEY.format("{name}")}"])'''
TOKEN_IDS = '''

def token_ids(cells, name: str) -> np.ndarray:
    """Texts as rows of ids, each cut or padded. A missing text is an empty one."""
    cells = [cells] if isinstance(cells, str) else cells
    is_empty = ("None", "nan", "<NA>")
    texts = [c if isinstance(c, str) else "" if str(c) in is_empty else str(c) for c in cells]
    rows = tokenizer(name).encode_batch([text.strip() for text in texts])
    return np.array([row.ids for row in rows], "int64")'''
TEXT_BRANCH = """\
        elif "tokens" in fitted:
            parts.append(token_ids(columns[name], name))"""
_CELLS = {"text": "texts", "sound": "paths of recordings"}
_HUB_FIELDS = {IDS: "ids", MASK: "attention_mask", TYPES: "type_ids"}
_LONE_TEXT = """\
    if isinstance(columns, str | list | tuple):
        columns = {{{name}: columns}}"""


def hub_preparation(column: str, parameters: Sequence[str]) -> list[str]:
    """`prepare`, for a model that has the Inputs of transformers."""
    if not _HUB_FIELDS.keys() >= set(parameters):
        return TOKENIZER.split("\n")
    return [
        *TOKENIZER.split("\n"),
        *("", "", "def prepare(texts: list[str]) -> dict[str, Tensor]:"),
        '    """Turns texts into what the model takes: model(**prepare(texts))."""',
        f"    rows = tokenizer({literal(column)}).encode_batch(list(texts))",
        "    return {",
        *(
            f'        "{p}": torch.tensor([row.{_HUB_FIELDS[p]} for row in rows]),'
            for p in parameters
        ),
        "    }",
    ]


def predicting(
    fitted: Preprocessing, graph: GraphModel, inputs: Sequence[NodeRecord], has_threshold: bool
) -> list[str]:
    """`predict`, for a model whose `inputs` all take features, a text or recording among them."""
    features, feeds = as_encoders(fitted.features), input_feeds(graph)
    cells = next((_CELLS[encoder.kind] for encoder in features if encoder.kind in _CELLS), None)
    if not cells or any(feeds.get(node.id) != FEATURES for node in inputs):
        return []
    arguments = [
        f"prepare(columns, COLUMNS[{literal(node.name)}])"
        if node.settings["columns"]
        else "prepare(columns)"
        for node in inputs
    ]
    takes = f"a list of {cells}" if len(features) == 1 else "a dict of lists or a DataFrame"
    gives, result = _reading(fitted, graph, has_threshold)
    return [
        *("", "", "@torch.no_grad()", "def predict(model: Model, columns):"),
        f'    """The {gives} for {takes}."""',
        *_LONE_TEXT.format(name=literal(features[0].name)).split("\n") * (len(features) == 1),
        *(INDENT + line for line in bracketed("prediction = model(", arguments, ")", 1)),
        f"    return {result}",
    ]


def _reading(fitted: Preprocessing, graph: GraphModel, has_threshold: bool) -> tuple[str, str]:
    """What `predict` gives, and the expression for it."""
    if has_threshold:
        return "classes", "[LABELS[index] for index in classify(prediction).tolist()]"
    if fitted.labels and all(loss.type == "CrossEntropy" for loss in graph.losses()):
        return "classes", "[LABELS[index] for index in prediction.argmax(-1).tolist()]"
    if fitted.targets and not fitted.labels:
        return "targets' values", "restore(prediction)"
    return "model's output", "prediction"
