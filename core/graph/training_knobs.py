"""The training settings that a sweep can vary, declared as a node's settings are."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from gradloom.core.graph.state import TrainingSettings
from gradloom.core.nodes.settings import Choice, Integer, Number, Setting
from gradloom.core.optimizers import OPTIMIZERS, Optimizer
from gradloom.core.schedules import SCHEDULES, CosineDecay, Schedule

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

TRAINING_KNOBS: dict[str, Setting] = {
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
    """By knob, without those that its optimizer and schedule lack. The seed is the document's."""
    tuning, schedule = asdict(settings.optimizer), settings.schedule
    return {
        "learning_rate": tuning.pop("lr"),
        "optimizer": settings.optimizer.name,
        **tuning,
        **{setting.name: getattr(settings, setting.name) for setting in _PLAIN},
        "schedule": schedule and schedule.name,
        **{knob: getattr(schedule, name) for knob, name in _OF_SCHEDULES.items() if schedule},
    }


def with_values(settings: TrainingSettings, values: Mapping[str, Any]) -> TrainingSettings:
    """A value for an optimizer or schedule that is not in use is passed over."""
    settings = replace(settings, **{s.name: values[s.name] for s in _PLAIN if s.name in values})
    optimizer = _optimizer(settings.optimizer, values)
    return replace(settings, optimizer=optimizer, schedule=_schedule(settings, values))


def user_of(knob: str) -> dict[str, str]:
    """A choice under which this knob has an effect, if it needs one."""
    if knob in _OF_SCHEDULES:
        return {"schedule": CosineDecay.__name__}
    users = [name for name, kind in OPTIMIZERS.items() if knob in asdict(kind())]
    return {"optimizer": users[0]} if knob in _OF_OPTIMIZERS else {}


def _optimizer(old: Optimizer, values: Mapping[str, Any]) -> Optimizer:
    """Another type takes over the learning rate, and whatever else was set on purpose."""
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
