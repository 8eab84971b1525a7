"""Writes the part of the file that runs: it loads the weights, and trains or predicts."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TypeVar

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.base.schedules import StepDecay
from gradloom.core.document.state import TrainingSettings
from gradloom.core.exchange.pytorch.model import Classes, Inputs
from gradloom.core.exchange.pytorch.spelling import (
    INDENT,
    Code,
    bracketed,
    call,
    comment,
    literal,
    sizes,
    torch_dtype,
    unusual_dtype,
)
from gradloom.core.lowering.lowered import Leaf

_TORCH_NAMES = {"Momentum": "SGD", "AdaGrad": "Adagrad", "AdaDelta": "Adadelta"}
_SCHEDULER = "torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor)"
_STAND_IN_ROWS = 64
_STAND_IN_LENGTH = 32

Trait = TypeVar("Trait")

_LOAD = '''

def load_model() -> Model:
    """The model with the weights that were exported beside this file, ready to predict."""
    model = Model()
    model.load_state_dict(load_file(Path(__file__).with_suffix(".safetensors")))
    return model.eval()'''
_PARAMETER_GROUP = '''

def parameter_group(model: Model, *modules: str, **options) -> dict:
    """The trainable weights of these modules, as an optimizer takes them."""
    prefixes = tuple(f"{module}." for module in modules)
    weights = [w for name, w in model.named_parameters() if f"{name}.".startswith(prefixes)]
    return {"params": [weight for weight in weights if weight.requires_grad], **options}'''
_SCHEDULERS = f"""\
    schedulers = {{
        group: {_SCHEDULER}
        for group, optimizer in optimizers.items()
    }}"""
_PREDICT = """

if __name__ == "__main__":
    # The graph has no loss that could train it, so this only predicts.
    with torch.no_grad():
        print(load_model()(*stand_in_data()))"""
_TRAIN = """

if __name__ == "__main__":
    torch.manual_seed({seed})
    print("Training on stand-in data. Put yours in its place.")
    data = stand_in_data()
    model = load_model()
    train(model, {batches})
    torch.save(model.state_dict(), Path(__file__).with_suffix(".trained.pt"))"""


def script(classes: Classes, settings: TrainingSettings, length: int | None = None) -> list[str]:
    """`length` is that of the Inputs' open axes, if the model depends on it."""
    inputs, length = classes.loss_inputs, length or _STAND_IN_LENGTH
    if inputs is None:
        stand_in = _stand_in(classes.forward_inputs, 2, length)
        return [*_LOAD.split("\n"), *stand_in, *_PREDICT.split("\n")]
    batches = "[data]"
    if inputs and all(given.shape and isinstance(given.shape[0], str) for given in inputs.values()):
        dataset = Code("TensorDataset(*data)")
        batches = call("DataLoader", dataset, batch_size=settings.batch_size, shuffle=True)
    # Whole batches only, since BatchNorm refuses one of a single row.
    rows = _STAND_IN_ROWS - _STAND_IN_ROWS % min(settings.batch_size, _STAND_IN_ROWS)
    return [
        *_LOAD.split("\n"),
        *_stand_in(inputs, rows, length),
        *(
            _turns(settings, classes)
            if classes.groups
            else _training(settings, _multipliers(classes))
        ),
        *_TRAIN.format(seed=settings.seed, batches=batches).split("\n"),
    ]


def _stand_in(inputs: Inputs, rows: int, length: int) -> list[str]:
    row_axes = {given.shape[0] for given in inputs.values() if given.shape}
    lines = []
    for name, given in inputs.items():
        shape = [
            n if isinstance(n, int) else rows if n in row_axes else length for n in given.shape
        ]
        if given.dtype is None or given.dtype in FLOATS:
            tensor = call("torch.rand", *sizes(shape), dtype=unusual_dtype(given.dtype))
        else:
            tensor = call("torch.zeros", *sizes(shape), dtype=torch_dtype(given.dtype))
        lines.append(f"{INDENT * 2}{tensor},  {comment(name)}")
    return [
        *("", "", "def stand_in_data() -> list[Tensor]:"),
        '    """NOT REAL DATA: it has the right shapes and types, and nothing to learn."""',
        *("    return [", *lines, "    ]"),
    ]


def _multipliers(classes: Classes) -> dict[str, float]:
    """The rate multipliers other than 1, by module."""
    by_weight = {
        key: weight.source.rate_multiplier
        for key, weight in classes.weights.items()
        if isinstance(weight.source, Leaf) and weight.source.trainable
    }
    return {module: factor for module, factor in _by_module(by_weight).items() if factor != 1}


def _by_module(by_weight: Mapping[str, Trait]) -> dict[str, Trait]:
    """The weights' traits, each under the outermost module that has only that one."""
    within: dict[str, set[Trait]] = {}
    for key, trait in by_weight.items():
        for module in _enclosing(key):
            within.setdefault(module, set()).add(trait)
    return {
        next(module for module in _enclosing(key) if len(within[module]) == 1): trait
        for key, trait in by_weight.items()
    }


def _enclosing(key: str) -> list[str]:
    """'a', 'a.b' and 'a.b.c' for 'a.b.c'."""
    parts = key.split(".")
    return [".".join(parts[: end + 1]) for end in range(len(parts))]


def _parameter_groups(multipliers: Mapping[str, float], lr: float) -> list[str]:
    if not multipliers:
        return []
    return [
        "    multipliers = {",
        *(f'        "{module}": {multiplier!r},' for module, multiplier in multipliers.items()),
        "    }",
        "    groups = []",
        "    for name, weight in model.named_parameters():",
        '        found = (m for key, m in multipliers.items() if f"{name}.".startswith(f"{key}."))',
        f'        groups.append({{"params": [weight], "lr": {lr!r} * next(found, 1)}})',
    ]


def _training(settings: TrainingSettings, multipliers: Mapping[str, float]) -> list[str]:
    rate = _rate_factor(settings)
    clipping = call("nn.utils.clip_grad_norm_", Code("weights"), settings.clip_norm)
    weights = "    weights = [weight for weight in model.parameters() if weight.requires_grad]"
    lines = [
        f"def train(model: Model, batches, epochs: int = {settings.epochs}) -> None:",
        *[weights] * (not multipliers or settings.clip_norm is not None),
        *_parameter_groups(multipliers, settings.optimizer.lr),
        f"    optimizer = {_optimizer(settings.optimizer, 'groups' if multipliers else 'weights')}",
        *rate,
        *[f"    scheduler = {_SCHEDULER}"] * bool(rate),
        "    model.train()",
        "    for epoch in range(1, epochs + 1):",
        "        total = 0.0",
        "        for batch in batches:",
        "            optimizer.zero_grad()",
        "            loss = model.loss(*batch)",
        "            loss.backward()",
        *[f"            {clipping}"] * (settings.clip_norm is not None),
        "            optimizer.step()",
        *["            scheduler.step()"] * bool(rate),
        "            total += loss.item()",
        '        print(f"Epoch {epoch}: loss {total / len(batches):.4g}")',
        "    model.eval()",
    ]
    return ["", "", *lines]


def _turns(settings: TrainingSettings, classes: Classes) -> list[str]:
    """The loop of a graph with optimizer groups, which take turns on each batch."""
    names = [name for name, keys in classes.groups.items() if keys]
    order = [group.name for group in settings.groups_among(names)]
    rate, clips = _rate_factor(settings), settings.clip_norm is not None
    clipping = call("nn.utils.clip_grad_norm_", Code("weights"), settings.clip_norm)
    has_statistics = any(key.endswith("running_mean") for key in classes.weights)
    forward = ["loss = model.losses(*batch)[group]"]
    if classes.is_random and len(order) > 1:
        forward = [
            "# Every turn gets the same noise and dropout masks.",
            f"with torch.random.fork_rng(enabled=group != {literal(order[-1])}):",
            INDENT + forward[0],
        ]
    turn = [
        "optimizer.zero_grad()",
        *forward,
        'weights = [w for part in optimizer.param_groups for w in part["params"]]',
        "loss.backward(inputs=weights)",
        *[clipping] * clips,
        "optimizer.step()",
        *["schedulers[group].step()"] * bool(rate),
        "totals[group] += loss.item()",
    ]
    after = []
    if has_statistics and len(order) > 1:
        turn += [
            f"if group == {literal(order[0])}:",
            "    statistics = [buffer.clone() for buffer in model.buffers()]",
        ]
        after = [
            "# BatchNorm keeps the running statistics of the first turn.",
            "for buffer, first in zip(model.buffers(), statistics):",
            "    buffer.copy_(first)",
        ]
    return [
        *_PARAMETER_GROUP.split("\n"),
        *("", "", f"def train(model: Model, batches, epochs: int = {settings.epochs}) -> None:"),
        "    optimizers = {",
        *(INDENT * 2 + line for name in order for line in _group_entry(settings, classes, name)),
        "    }",
        *rate,
        *_SCHEDULERS.split("\n") * bool(rate),
        "    model.train()",
        "    for epoch in range(1, epochs + 1):",
        "        totals = dict.fromkeys(optimizers, 0.0)",
        "        for batch in batches:",
        "            for group, optimizer in optimizers.items():",
        *(INDENT * 4 + line for line in turn),
        *(INDENT * 3 + line for line in after),
        '        means = (f"{group} {totals[group] / len(batches):.4g}" for group in totals)',
        """        print(f"Epoch {epoch}: loss of {', '.join(means)}")""",
        "    model.eval()",
    ]


def _group_entry(settings: TrainingSettings, classes: Classes, name: str) -> list[str]:
    """A group's entry in the dictionary of optimizers, with one parameter group for each rate."""
    optimizer, own = settings.optimizer_of(name), set(classes.groups[name])
    by_weight = {
        key: weight.source.rate_multiplier if key in own else None
        for key, weight in classes.weights.items()
        if isinstance(weight.source, Leaf) and weight.source.trainable
    }
    modules: dict[float, list[str]] = {}
    for module, factor in _by_module(by_weight).items():
        if factor is not None:
            modules.setdefault(factor, []).append(module)
    parts = []
    for factor, names in modules.items():
        members = ["model", *map(literal, names)]
        rate = [f"lr={optimizer.lr!r} * {factor!r}"] * (factor != 1)
        parts += bracketed("parameter_group(", [*members, *rate], "),", 4)
    kind, options = _torch_optimizer(optimizer)
    return [
        f"{literal(name)}: {kind}(",
        *(f"{INDENT}[", *(INDENT * 2 + line for line in parts), f"{INDENT}],"),
        *(f"{INDENT}{key}={literal(value)}," for key, value in options.items()),
        "),",
    ]


def _optimizer(optimizer: Optimizer, weights: str) -> str:
    kind, options = _torch_optimizer(optimizer)
    return call(kind, Code(weights), **options)


def _torch_optimizer(optimizer: Optimizer) -> tuple[str, dict[str, object]]:
    """PyTorch's class for it, and the options to give that."""
    options = asdict(optimizer)
    usual = asdict(type(optimizer)())
    for values in (options, usual):
        if "beta1" in values:
            values["betas"] = values.pop("beta1"), values.pop("beta2")
    # Our defaults are PyTorch's, but for the momentum that sets Momentum apart from SGD.
    options = {k: v for k, v in options.items() if k in ("lr", "momentum") or v != usual[k]}
    return f"torch.optim.{_TORCH_NAMES.get(optimizer.name, optimizer.name)}", options


def _rate_factor(settings: TrainingSettings) -> list[str]:
    lines, factors = [], []
    if (schedule := settings.schedule) is not None:
        floor = asdict(schedule)["factor"]
        if isinstance(schedule, StepDecay):
            lines.append(f"elapsed = step / len(batches) / {schedule.epochs}")
            factors.append(f"{floor} ** math.floor(elapsed)")
        else:
            lines.append(f"phase = step / len(batches) % {schedule.epochs} / {schedule.epochs}")
            lines.append("height = (1 + math.cos(math.pi * phase)) / 2")
            factors.append(f"({floor} + (1 - {floor}) * height)" if floor else "height")
    if settings.warmup_steps:
        factors.append(f"min((step + 1) / {settings.warmup_steps}, 1)")
    if not factors:
        return []
    return [
        *("", "    def rate_factor(step: int) -> float:"),
        *(INDENT * 2 + line for line in [*lines, f"return {' * '.join(factors)}"]),
        "",
    ]
