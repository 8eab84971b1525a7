"""Reads how a sentence-transformers model makes one vector of a text's tokens."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gradloom.core.base.errors import FileError, listed
from gradloom.core.data.starter.pooling import Pooling
from gradloom.core.exchange.hub.config import Config, read_json

MODULES = "modules.json"
_OPTIONS = "sentence_bert_config.json"
_POOLING = "1_Pooling/config.json"
_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
}
"""In the order in which their vectors stand side by side."""


class SentenceModules(NamedTuple):
    """What a sentence model does around its transformer."""

    pooling: Pooling
    longest: int
    """The most tokens that it reads of a text."""
    is_lowercase: bool


def fetch_modules(fetch: Callable[[str], Path | None]) -> None:
    if fetch(MODULES):
        fetch(_POOLING)
        fetch(_OPTIONS)


def read_modules(folder: Path, longest: int) -> SentenceModules | None:
    """None unless it is a sentence model. A FileError names a module that is not implemented."""
    if not (folder / MODULES).exists():
        return None
    if not isinstance(modules := read_json(folder / MODULES), list):
        raise FileError(f"Its {MODULES} does not list modules.")
    kinds = [Config(module, MODULES).text("type", "").rpartition(".")[2] for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or kinds[2:] not in ([], ["Normalize"]):
        raise FileError(f"Gradloom does not implement its modules in a row, {listed(kinds)}.")
    pooling = Config(read_json(folder / _POOLING), _POOLING)
    pooling.require(pooling_mode_weightedmean_tokens=False, pooling_mode_lasttoken=False)
    modes = tuple(mode for mode, flag in _FLAGS.items() if pooling.flag(flag, False))
    if "pooling_mode" in pooling:
        modes = (pooling.choice("pooling_mode", "", {mode: mode for mode in _FLAGS}),)
    options = Config.read_if_any(folder / _OPTIONS, _OPTIONS)
    return SentenceModules(
        Pooling(modes or ("mean",), "Normalize" in kinds),
        min(options.size("max_seq_length", longest), longest),
        options.flag("do_lower_case", False),
    )
