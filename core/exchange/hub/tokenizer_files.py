"""Reads a pretrained model's tokenizer from its files, so that it gives transformers' ids."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from gradloom.core.base.errors import FileError
from gradloom.core.data.encoders.tokenizer import Tokenizer
from gradloom.core.exchange.hub.config import Config
from gradloom.core.exchange.hub.families.family import TextInput

WHOLE = "tokenizer.json"
OPTIONS = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"

_TOKEN_FLAGS = "single_word", "lstrip", "rstrip", "normalized", "special"


class HubTokenizer(NamedTuple):
    """A model's tokenizer, and the most tokens that a text may have."""

    tokenizer: Tokenizer
    longest: int


class _Scheme(ABC):
    """One of transformers' tokenizer classes, which need no tokenizer.json."""

    files: ClassVar[tuple[str, ...]]
    special_tokens: ClassVar[dict[str, str]]
    """By option, the token where the files name none."""

    @abstractmethod
    def build(self, paths: list[str], special: dict[str, str]) -> Any:
        """The library's tokenizer, from the `files`."""

    @abstractmethod
    def apply(self, options: Config, built: Any) -> None:
        """Set what the options say, which transformers puts before a tokenizer.json."""


class _WordPiece(_Scheme):
    """BERT's."""

    files = ("vocab.txt",)
    special_tokens: ClassVar = {
        f"{name}_token": f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")
    }

    def build(self, paths: list[str], special: dict[str, str]) -> Any:
        model = models.WordPiece.from_file(*paths, unk_token=special["unk_token"])
        built = tokenizers.Tokenizer(model)
        ids: dict[str, Any] = {name: built.token_to_id(token) for name, token in special.items()}
        for name in ("unk_token", "sep_token", "cls_token"):
            if ids[name] is None:
                raise FileError(f"Its {self.files[0]} lacks the token {special[name]!r:.80}.")
        built.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        built.post_processor = processors.BertProcessing(
            (special["sep_token"], ids["sep_token"]), (special["cls_token"], ids["cls_token"])
        )
        built.decoder = decoders.WordPiece()
        return built

    def apply(self, options: Config, built: Any) -> None:
        is_cased = not options.flag("do_lower_case", True)
        built.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=options.flag("tokenize_chinese_chars", True),
            strip_accents=options.flag("strip_accents", not is_cased),
            lowercase=not is_cased,
        )


class _BytePairs(_Scheme):
    """GPT-2's."""

    files = ("vocab.json", "merges.txt")
    special_tokens: ClassVar = dict.fromkeys(
        ("unk_token", "bos_token", "eos_token"), "<|endoftext|>"
    )

    def build(self, paths: list[str], special: dict[str, str]) -> Any:
        built = tokenizers.Tokenizer(models.BPE.from_file(*paths))
        built.decoder = decoders.ByteLevel()
        return built

    def apply(self, options: Config, built: Any) -> None:
        has_space = options.flag("add_prefix_space", False)
        built.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=has_space)


_SCHEMES: dict[str, _Scheme] = {
    "BertTokenizer": _WordPiece(),
    "DistilBertTokenizer": _WordPiece(),
    "ElectraTokenizer": _WordPiece(),
    "GPT2Tokenizer": _BytePairs(),
}


def fetch_tokenizer(text: TextInput, fetch: Callable[[str], Path | None]) -> None:
    """Ask for the files that `read_tokenizer` reads, and for no more than it needs."""
    options = Config.read_if_any(fetch(OPTIONS), OPTIONS)
    if fetch(WHOLE) is None:
        scheme = _SCHEMES.get(_class_name(text, options))
        if scheme is None or not all(map(fetch, scheme.files)):
            return
        fetch(ADDED_TOKENS)
    if "added_tokens_decoder" not in options:
        fetch(SPECIAL_TOKENS)


def has_tokenizer(folder: Path) -> bool:
    """Whether it has any of a tokenizer's files. Many a saved model has none."""
    names = WHOLE, OPTIONS, *(name for scheme in _SCHEMES.values() for name in scheme.files)
    return any((folder / name).exists() for name in names)


def read_tokenizer(folder: Path, text: TextInput, lowers_case: bool = False) -> HubTokenizer:
    """A FileError says why the folder has none that can be used."""
    options = Config.read_if_any(folder / OPTIONS, OPTIONS)
    has_options = bool(options.options)
    if "added_tokens_decoder" not in options:  # the newer files state every token there
        older = Config.read_if_any(folder / SPECIAL_TOKENS, SPECIAL_TOKENS)
        options = Config({**options.options, **older.options}, OPTIONS)
    scheme = _SCHEMES.get(_class_name(text, options))
    stated = (name for name in options.options if name.endswith("_token"))
    special = {name: token for name in stated if (token := _token(options.options[name]))}
    defaults = scheme.special_tokens if scheme else {}
    spellings = defaults | {name: token.content for name, token in special.items()}
    built = _built(folder, scheme, spellings, options)
    is_whole = (folder / WHOLE).exists()
    if scheme is not None and (has_options or not is_whole):
        scheme.apply(options, built)
    known = {token.content for token in built.get_added_tokens_decoder().values()}
    if not is_whole:
        for token in _added_tokens(folder, options):
            built.add_tokens([token])
            known.add(token.content)
    for name, spelling in spellings.items():
        if spelling not in known and built.token_to_id(spelling) is not None:
            built.add_special_tokens([special.get(name, spelling)])
    if lowers_case:
        steps = [normalizers.Lowercase(), *filter(None, [built.normalizer])]
        built.normalizer = normalizers.Sequence(steps)
    built.no_padding()
    built.no_truncation()
    paddings = (built.token_to_id(spellings.get(name, "")) for name in ("pad_token", "eos_token"))
    tokenizer = Tokenizer.of(built, next((n for n in paddings if n is not None), 0))
    if (size := max(built.get_vocab().values(), default=0) + 1) > text.words:
        raise FileError(f"Its tokenizer has {size:,} tokens, but its weights only {text.words:,}.")
    # transformers writes a huge number for a tokenizer that has no limit.
    limits = (options.options.get(name) for name in ("model_max_length", "max_len"))
    longest = next((n for n in limits if type(n) is int and n > 0), text.longest)
    return HubTokenizer(tokenizer, min(longest, text.longest))


def _class_name(text: TextInput, options: Config) -> str:
    return options.text("tokenizer_class", text.tokenizer_class).removesuffix("Fast")


def _built(folder: Path, scheme: _Scheme | None, special: dict[str, str], options: Config) -> Any:
    names = (WHOLE,) if scheme is None or (folder / WHOLE).exists() else scheme.files
    if lacking := [name for name in names if not (folder / name).is_file()]:
        if scheme is None and "tokenizer_class" in options:
            kind = options.text("tokenizer_class", "")
            raise FileError(f"Its tokenizer is a {kind:.80} without a {WHOLE}.")
        raise FileError(f"It has no {' or '.join(dict.fromkeys([WHOLE, lacking[0]]))}.")
    paths = [str(folder / name) for name in names]
    try:
        if scheme is None or names == (WHOLE,):
            return tokenizers.Tokenizer.from_file(*paths)
        return scheme.build(paths, special)
    except FileError:
        raise
    except Exception as error:  # the library raises no narrower type
        raise FileError(f"Its {' or '.join(names)} cannot be read: {error!s:.200}.") from None


def _added_tokens(folder: Path, options: Config) -> Iterator[Any]:
    """The tokens that are matched whole, in the order of their ids."""
    if listed := options.section("added_tokens_decoder").options:
        numbers = sorted(filter(str.isdecimal, listed), key=int)
        yield from filter(None, (_token(listed[number]) for number in numbers))
        return
    ids = Config.read_if_any(folder / ADDED_TOKENS, ADDED_TOKENS)
    yield from map(tokenizers.AddedToken, sorted(ids.options, key=lambda t: ids.size(t, 0, 0)))


def _token(stated: object) -> Any:
    """The AddedToken for a spelling, or for an object with one and its flags. Else None."""
    if isinstance(stated, str):
        return tokenizers.AddedToken(stated, special=True, normalized=False)
    if not isinstance(stated, dict) or not isinstance(stated.get("content"), str):
        return None
    flags = {name: stated[name] for name in _TOKEN_FLAGS if isinstance(stated.get(name), bool)}
    return tokenizers.AddedToken(stated["content"], **flags)
