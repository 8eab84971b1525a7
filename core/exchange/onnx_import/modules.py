"""Finds the module of the original model that each operator belongs to."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile

import onnx

from gradloom.core.exchange.onnx_import.naming import readable
from gradloom.core.exchange.onnx_import.values import DraftNode, Module

_NAME_SCOPES = "pkg.torch.onnx.name_scopes"
_DEEPEST = 24
_WEIGHT = re.compile(r"(.+)[./_](?:weight|bias|kernel|gamma|beta)(?::\d+)?")
# Keras has no modules, but names layers as in conv2_block1_0_bn or block1a_dwconv.
_KERAS_BLOCK = re.compile(r"(.*(?:block|stage|unit|module|mixed)_?\d+[a-z]?)_(.+)")


def module_of(node: onnx.NodeProto, weights: Sequence[str]) -> Module | None:
    """The module that an operator's metadata, name or weights tell of, if any does."""
    matches = (_WEIGHT.fullmatch(name) for name in weights if isinstance(name, str))
    of_weight = next((_parts(match[1]) for match in matches if match), None)
    if (recorded := _recorded(node)) is not None:
        # A convolution that took its BatchNorm in has the BatchNorm's scope.
        is_sibling = of_weight and node.op_type == "Conv" and of_weight[:-1] == recorded[:-1]
        return of_weight if is_sibling else recorded
    name = node.name if isinstance(node.name, str) else ""
    if "/" in name:
        return _parts(name.partition(";")[0].rpartition("/")[0])
    return of_weight or (_parts(name) if _KERAS_BLOCK.fullmatch(name[-320:]) else None)


def _recorded(node: onnx.NodeProto) -> Module | None:
    """From the list that torch.export writes: the modules around an operator, then its name."""
    for entry in node.metadata_props:
        if entry.key == _NAME_SCOPES:
            with suppress(ValueError, SyntaxError, TypeError, LookupError, RecursionError):
                return _parts(ast.literal_eval(entry.value[:10_000])[-2])
    return None


def _parts(path: str) -> Module:
    """('layer1', '0', 'conv1') for '/layer1/layer1.0/conv1'."""
    steps = [step for step in path[-1000:].replace("_._", ".").split("/") if step.strip()]
    parts: list[str] = []
    for step, following in zip(steps, [*steps[1:], ""], strict=False):
        if not following.startswith(f"{step}."):
            block = None if path.startswith("/") else _KERAS_BLOCK.fullmatch(step)
            parts += ".".join(block.groups() if block else [step]).split(".")
    return tuple(readable(part) for part in parts[:_DEEPEST] if part.strip())


def common_module(modules: Iterable[Module]) -> Module:
    """The innermost module that holds all of these."""
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*modules, strict=False))
    return tuple(parts[0] for parts in shared)


def infer_modules(drafts: Sequence[DraftNode]) -> dict[DraftNode, Module]:
    """A module for each of some drafts in order, also for those that name none."""
    readers: dict[DraftNode, list[DraftNode]] = defaultdict(list)
    after: dict[DraftNode, Module] = {}
    for draft in reversed(drafts):
        following = after[readers[draft][-1]] if readers[draft] else ()
        after[draft] = following if draft.module is None else draft.module
        for parent in draft.parents:
            readers[parent].append(draft)
    places = {draft: place for place, draft in enumerate(drafts)}
    modules: dict[DraftNode, Module] = {}
    for draft in drafts:
        computed = [parent for parent in draft.parents if parent.parents]
        latest = max(computed, key=places.__getitem__, default=None)
        if latest is not None and draft.type == "Element":
            modules[draft] = modules[latest]
        elif draft.module is not None or latest is None:
            modules[draft] = draft.module or ()
        else:
            # An activation or a sum stays with the layer before it. A pool may lie between blocks.
            before = modules[latest][:-1] if latest.module is not None else modules[latest]
            is_alike = draft.lengths == latest.lengths
            modules[draft] = before if is_alike else common_module([before, after[draft]])
    return modules
