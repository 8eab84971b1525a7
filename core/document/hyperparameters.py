"""Hyperparameters: their names and values, and the parsing and checking of distributions."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from gradloom.core.base.errors import DataError, GraphError, suggestion
from gradloom.core.base.optimizers import OPTIMIZERS, Optimizer
from gradloom.core.base.schedules import SCHEDULES, CosineDecay, Schedule
from gradloom.core.document.model import Model
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Distribution,
    Hyperparameter,
    RangeDistribution,
)
from gradloom.core.document.state import TrainingSettings, whole_number
from gradloom.core.graph.model import GraphModel
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.nodes.settings import (
    Choice,
    Integer,
    Names,
    Number,
    Setting,
    SettingError,
    Sizes,
)

_OF_OPTIMIZERS = [
    *dict.fromkeys(f.name for kind in OPTIMIZERS.values() for f in fields(kind) if f.name != "lr")
]
_OF_SCHEDULES = {f"schedule_{field.name}": field.name for field in fields(CosineDecay)}
_PLAIN = (
    Integer("batch_size", None, "The rows in each step."),
    Integer("epochs", None, "The passes over the training rows."),
    Integer("warmup_steps", None, "The steps over which the learning rate rises."),
    Number("clip_norm", None, "The largest joint norm of the gradients.", optional=True),
    Integer("patience", None, "The epochs to wait for a better loss.", optional=True),
)

TRAINING_HYPERPARAMETERS: dict[str, Setting] = {
    setting.name: setting
    for setting in (
        Number("learning_rate", None, "The size of the optimizer's steps."),
        Choice("optimizer", None, "The update rule.", options=tuple(OPTIMIZERS)),
        *(Number(name, None, "A setting of the optimizer.") for name in _OF_OPTIMIZERS),
        *_PLAIN,
        Choice("schedule", None, "How the rate falls.", optional=True, options=tuple(SCHEDULES)),
        *(Number(name, None, "A setting of the schedule.") for name in _OF_SCHEDULES),
        Integer("seed", None, "Fixes the starting weights. The split stays as it is."),
    )
}


def training_values(settings: TrainingSettings) -> dict[str, Any]:
    """The training hyperparameters that the optimizer and schedule have, and the model's seed."""
    tuning, schedule = asdict(settings.optimizer), settings.schedule
    return {
        "learning_rate": tuning.pop("lr"),
        "optimizer": settings.optimizer.name,
        **tuning,
        **{setting.name: getattr(settings, setting.name) for setting in _PLAIN},
        "schedule": schedule and schedule.name,
        **{
            hyperparameter: getattr(schedule, name)
            for hyperparameter, name in _OF_SCHEDULES.items()
            if schedule
        },
    }


def with_values(settings: TrainingSettings, values: Mapping[str, Any]) -> TrainingSettings:
    """The settings with these values. One for an unused optimizer or schedule is passed over."""
    settings = replace(settings, **{s.name: values[s.name] for s in _PLAIN if s.name in values})
    optimizer = _optimizer(settings.optimizer, values)
    settings = settings.with_optimizer(replace(settings.optimizer, lr=optimizer.lr))
    return replace(settings, optimizer=optimizer, schedule=_schedule(settings, values))


def user_of(hyperparameter: str) -> dict[str, str]:
    """A choice under which this hyperparameter has an effect, if it needs one."""
    if hyperparameter in _OF_SCHEDULES:
        return {"schedule": CosineDecay.__name__}
    users = [name for name, kind in OPTIMIZERS.items() if hyperparameter in asdict(kind())]
    return {"optimizer": users[0]} if hyperparameter in _OF_OPTIMIZERS else {}


def _optimizer(old: Optimizer, values: Mapping[str, Any]) -> Optimizer:
    """An optimizer of this type, with the old one's learning rate and deliberate settings."""
    kind, usual = OPTIMIZERS[values.get("optimizer", old.name)], asdict(type(old)())
    wanted = {name: value for name, value in asdict(old).items() if value != usual[name]}
    wanted |= {**values, "lr": values.get("learning_rate", old.lr)}
    return kind(**{f.name: wanted[f.name] for f in fields(kind) if f.name in wanted})


def _schedule(settings: TrainingSettings, values: Mapping[str, Any]) -> Schedule | None:
    schedule = settings.schedule
    name = values.get("schedule", schedule and schedule.name)
    if name is None:
        return None
    if schedule is None or schedule.name != name:
        kind = SCHEDULES[name]
        schedule = kind(max(settings.epochs, 1)) if kind is CosineDecay else kind()
    return replace(schedule, **{n: values[k] for k, n in _OF_SCHEDULES.items() if k in values})


_ALIASES = {"lr": "learning_rate"}
_FIXED = {
    "validation": "trials can be compared only on the same validation rows",
    "device": "it says where trials run, not what they learn",
}


def hyperparameter_name(model: Model, hyperparameter: Hyperparameter) -> str:
    """A name like 'learning_rate' or 'hidden.units'; in a subgraph, 'block/layer.units'."""
    if hyperparameter.node_id is None:
        return hyperparameter.setting
    home = model.graph.owner_of(hyperparameter.node_id)
    return f"{_prefix(home)}{home.nodes[hyperparameter.node_id].name}.{hyperparameter.setting}"


def find_hyperparameter(model: Model, text: str) -> Hyperparameter:
    text, graph = text.strip(), model.graph
    if (name := _ALIASES.get(text, text)) in TRAINING_HYPERPARAMETERS:
        return Hyperparameter(None, name)
    if text in _FIXED:
        raise DataError(f"{text} cannot vary, because {_FIXED[text]}.")
    scopes = (*graph.subgraphs.values(), graph)
    nodes = {_prefix(g) + node.name: node for g in scopes for node in g.nodes.values()}
    owner, _, setting = (text, "", "") if text in nodes else text.rpartition(".")
    path = graph.path_of(owner)
    node = nodes.get(owner) or (path and graph.node(path[-1]))
    if node and node.declaration is None and node.package:
        absence = NODE_TYPES.plugins.absence(node.package)
        raise GraphError(f"{node.type} '{node.name}' {absence}.", [node.name])
    if node:
        declared = node.declaration.settings if node.declaration else {}
        if setting in declared:
            return Hyperparameter(node.id, setting)
        known = [f"{owner}.{name}" for name in declared]
        listed = f" It has {', '.join(known)}." if known else f" A {node.type} has none."
        hint = suggestion(text, known) if suggestion(setting, declared) else listed
        raise GraphError(f"{text!r:.80} is no setting of '{node.name}'.{hint}", [node.name])
    known = [f"{name}.{setting}" for name, node in nodes.items() for setting in node.settings]
    offered = ", ".join(training_hyperparameters(model))
    hint = suggestion(text, [*TRAINING_HYPERPARAMETERS, *known]) or (
        f" Name a node's as NODE.SETTING, or one of {offered}."
    )
    raise GraphError(f"There is no setting {text!r:.80}.{hint}")


def hyperparameter_setting(model: Model, hyperparameter: Hyperparameter) -> Setting | None:
    """Its declaration, or None if its node is gone or has become a type without it."""
    if hyperparameter.node_id is None:
        return TRAINING_HYPERPARAMETERS.get(hyperparameter.setting)
    if not model.graph.holds(hyperparameter.node_id):
        return None
    declaration = model.graph.node(hyperparameter.node_id).declaration
    return declaration.settings.get(hyperparameter.setting) if declaration else None


def declared_setting(model: Model, hyperparameter: Hyperparameter) -> Setting:
    if (setting := hyperparameter_setting(model, hyperparameter)) is None:
        raise GraphError(f"There is no setting {hyperparameter.setting!r:.80} to vary.")
    return setting


def search_space_of(model: Model) -> dict[Hyperparameter, Distribution]:
    """The distributions that are in force: training settings first, and then by node."""
    hyperparameters = [
        hyperparameter
        for hyperparameter in model.search_space
        if hyperparameter_setting(model, hyperparameter)
    ]
    hyperparameters.sort(
        key=lambda hyperparameter: (
            -1 if hyperparameter.node_id is None else hyperparameter.node_id,
            hyperparameter.setting,
        )
    )
    return {
        hyperparameter: model.search_space[hyperparameter] for hyperparameter in hyperparameters
    }


def effective_hyperparameters(model: Model) -> set[str]:
    """The training settings that count under some optimizer and schedule that a trial may get."""
    choices = [
        {name: value}
        for name in ("optimizer", "schedule")
        if isinstance(
            distribution := model.search_space.get(Hyperparameter(None, name)),
            CategoricalDistribution,
        )
        for value in distribution.values
    ]
    setups = (with_values(model.training, choice) for choice in [{}, *choices])
    return {"seed"}.union(*map(training_values, setups))


def training_hyperparameters(model: Model) -> list[str]:
    """The training settings to offer: those that would have an effect, and any that is varied."""
    effective = effective_hyperparameters(model)
    return [
        n
        for n in TRAINING_HYPERPARAMETERS
        if n in effective or Hyperparameter(None, n) in model.search_space
    ]


def hyperparameter_value(model: Model, hyperparameter: Hyperparameter) -> Any:
    """Its present value; None for a setting that the optimizer or schedule lacks."""
    if hyperparameter.node_id is not None:
        return model.graph.node(hyperparameter.node_id).settings[hyperparameter.setting]
    return {"seed": model.seed, **training_values(model.training)}.get(hyperparameter.setting)


def apply_values(model: Model, values: Mapping[Hyperparameter, Any]) -> None:
    """Set these hyperparameters, as one edit."""
    training = {
        hyperparameter.setting: value
        for hyperparameter, value in values.items()
        if hyperparameter.node_id is None
    }
    with model.journal.transaction():
        model.training = with_values(model.training, training)
        model.seed = training.get("seed", model.seed)
        for hyperparameter, value in values.items():
            if hyperparameter.node_id is not None:
                model.set_settings(hyperparameter.node_id, {hyperparameter.setting: value})


def _prefix(graph: GraphModel) -> str:
    return "" if graph.name is None else f"{graph.name}/"


_QUOTED = r'"(?:[^"]|"")*"'


def parse_distribution(model: Model, hyperparameter: Hyperparameter, text: str) -> Distribution:
    """A range such as '1e-4:1e-1:log', or a list such as '16,32,64' or '[3,3],[5,5]'."""
    setting, name = (
        declared_setting(model, hyperparameter),
        hyperparameter_name(model, hyperparameter),
    )
    items = _items(text)
    if not all(items):
        raise DataError(f"{name} lacks a value. Give a list such as 1,2,4, or a range such as 1:8.")
    distribution: Distribution
    if len(items) == 1 and ":" in re.sub(_QUOTED, "", text):
        _require_numeric(setting, name)
        low, high, *scale = (part.strip() for part in text.split(":"))
        if scale not in ([], ["log"]):
            raise DataError(f"Write {name}'s range as LOW:HIGH or LOW:HIGH:log, not {text!r:.80}.")
        distribution = RangeDistribution(
            _parsed(setting, name, low), _parsed(setting, name, high), bool(scale)
        )
    else:
        distribution = CategoricalDistribution(
            tuple(_parsed(setting, name, item) for item in items)
        )
    return checked_distribution(model, hyperparameter, distribution)


def checked_distribution(
    model: Model, hyperparameter: Hyperparameter, distribution: Distribution
) -> Distribution:
    """The distribution with its values validated, in their stored form, and none twice.

    A listed value that cannot work, such as zero units, is kept as a node keeps it, and its trial
    fails. A range must work from end to end.
    """
    setting, name = (
        declared_setting(model, hyperparameter),
        hyperparameter_name(model, hyperparameter),
    )
    if isinstance(distribution, CategoricalDistribution):
        values = [_checked(setting, hyperparameter, name, value) for value in distribution.values]
        if not values:
            raise DataError(f"{name} needs at least one value.")
        return CategoricalDistribution(tuple({repr(value): value for value in values}.values()))
    _require_numeric(setting, name)
    low, high = (
        _checked(setting, hyperparameter, name, end)
        for end in (distribution.low, distribution.high)
    )
    if (
        not all(isinstance(end, int | float) for end in (low, high))
        or not abs(high - low) < math.inf
    ):
        raise DataError(f"The ends of {name}'s range must be finite numbers.")
    if low >= high:
        raise DataError(f"{name}'s range must go from low to high, not from {low} to {high}.")
    if distribution.log and low <= 0:
        raise DataError(f"{name}'s range must start above 0 to be logarithmic, not at {low}.")
    if problem := setting.problem(low) or setting.problem(high):
        raise DataError(f"{name} must be {problem}, so it cannot range from {low} to {high}.")
    return RangeDistribution(low, high, distribution.log)


def _require_numeric(setting: Setting, name: str) -> None:
    if not isinstance(setting, Integer | Number | Sizes):
        raise DataError(f"{name} cannot be a range. List its values, with commas between them.")


def _items(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for piece in re.findall(f"{_QUOTED}|.", text, re.S):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items]


def _parsed(setting: Setting, name: str, text: str) -> Any:
    bare = text
    if isinstance(setting, Names):
        bare = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
    elif re.fullmatch(_QUOTED, text):
        bare = text[1:-1].replace('""', '"')
    if isinstance(setting, Choice):
        bare = next((o for o in setting.options if o.casefold() == bare.casefold()), bare)
    try:
        return setting.parse(bare)
    except SettingError as expected:
        hint = suggestion(bare, setting.options) if isinstance(setting, Choice) else ""
        raise DataError(f"{name} must be {expected}, not {text!r:.80}.{hint}") from None


def _checked(setting: Setting, hyperparameter: Hyperparameter, name: str, value: object) -> Any:
    try:
        value = setting.validate(value)
    except SettingError as expected:
        raise DataError(f"{name} must be {expected}, not {value!r:.80}.") from None
    if hyperparameter.node_id is None:
        with_values(TrainingSettings(), {**user_of(name), name: value})
        if name in ("seed", "epochs"):
            whole_number(name, value, minimum=int(name == "epochs"))
    return value
