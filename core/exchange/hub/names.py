"""How a pretrained model is named: as hf:OWNER/NAME, or by its folder."""

import os
import re
from pathlib import Path

from gradloom.core.base.errors import FileError

HUB_PREFIX = "hf:"
CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
PICKLES = ("*.bin", "*.pt", "*.pth", "*.ckpt")

_FILE_ENDINGS = (".json", ".onnx", ".safetensors", *(pattern[1:] for pattern in PICKLES))
_PART = r"\w(?:[\w.-]{0,94}\w)?"
_NAME = re.compile(rf"(?:{_PART}/)?{_PART}", re.ASCII)
_PAGE = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([^/?#]+/[^/?#]+).*")


def is_hub_name(spec: object) -> bool:
    return isinstance(spec, str) and spec.startswith(HUB_PREFIX)


def repository_name(text: str) -> str:
    """The OWNER/NAME in 'hf:OWNER/NAME', or in the address of a model's page."""
    name = text.strip().removeprefix(HUB_PREFIX).strip().strip("/")
    if page := _PAGE.fullmatch(name):
        name = page[1]
    if not _NAME.fullmatch(name) or "--" in name or ".." in name or name.endswith(".git"):
        raise FileError("A model's name has the form OWNER/NAME, as in timm/resnet18.a1_in1k.")
    return name


def naming_hint(text: str) -> str:
    """A sentence to add if what is no file seems meant as a model on the Hub; else nothing."""
    try:
        name = repository_name(text)
    except FileError:
        return ""
    owner, _, model = name.rpartition("/")
    if model.lower().endswith(_FILE_ENDINGS) or (Path(owner).is_dir() if owner else "." in model):
        return ""
    return f" For a model on the Hugging Face Hub, write hf:{name if owner else 'OWNER/NAME'}."


def model_folder(path: Path) -> Path | None:
    """The folder of a pretrained model, if `path` is one, or is its config or weights."""
    try:
        if not path.is_dir():
            is_part = path.name == CONFIG or path.name.endswith((".safetensors", SHARD_INDEX))
            if not (is_part and path.is_file()):
                return None
            path = path.parent
        if not (path / CONFIG).is_file():
            return None
        patterns = "*.safetensors", SHARD_INDEX, *PICKLES
        return path if any(any(path.glob(pattern)) for pattern in patterns) else None
    except (OSError, ValueError):
        return None


def title_of(spec: str | os.PathLike[str]) -> str:
    """What to call the document that the model becomes."""
    if is_hub_name(spec):
        return repository_name(str(spec)).rpartition("/")[2]
    return (model_folder(Path(spec)) or Path(spec)).resolve().name
