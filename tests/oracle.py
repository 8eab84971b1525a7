"""What each node type means, in float64 NumPy. It shares no code with the product."""

import string

import numpy as np
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from scipy.special import erf

from tests.oracle_layers import LAYERS, log_softmax, sigmoid


def _gelu_step(x, approximate):
    if approximate:
        return np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return erf(x / np.sqrt(2))


def hard_sigmoid(x, alpha, beta):
    return np.clip(alpha * x + beta, 0, 1)


def by_class(t, class_weights):
    return 1 if class_weights is None else class_weights[0] * (1 - t) + class_weights[1] * t


def binary_cross_entropy(p, t, weight, class_weights):
    with np.errstate(divide="ignore"):
        yes, no = np.maximum(np.log(p), -100), np.maximum(np.log(1 - p), -100)
    return -weight * np.mean(by_class(t, class_weights) * (t * yes + (1 - t) * no))


def cross_entropy(logits, labels, weight, class_weights, axis, label_smoothing):
    if axis is None:
        axis = -1 if logits.shape[:-1] == labels.shape else 1
    logs = np.moveaxis(log_softmax(logits, axis), axis, -1)
    classes = logs.shape[-1]
    wanted = np.eye(classes)[labels] * (1 - label_smoothing) + label_smoothing / classes
    shares = np.ones(classes) if class_weights is None else np.array(class_weights)
    return -weight * np.sum(np.where(wanted > 0, logs, 0) * wanted * shares) / shares[labels].sum()


def disagreement(members, weight, of):
    """The members' mean loss less the loss of their mean, for one target: any gives the same."""

    def loss(answers):
        return np.mean((answers - 1) ** 2 if of == "numbers" else -log_softmax(answers)[..., 0])

    return weight * (loss(members) - loss(members.mean(1)))


def divide(a, b):
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def dot_general(left, right, batch_axes, reduce_axes):
    ours, theirs = (
        list(string.ascii_lowercase[: left.ndim]),
        list(string.ascii_uppercase[: right.ndim]),
    )
    for i, j in zip(batch_axes[0] + reduce_axes[0], batch_axes[1] + reduce_axes[1], strict=True):
        theirs[j] = ours[i]
    result = [ours[i] for i in batch_axes[0]]
    result += [axis for axis in ours + theirs if (axis in ours) != (axis in theirs)]
    return np.einsum(f"{''.join(ours)},{''.join(theirs)}->{''.join(result)}", left, right)


def broadcast_in_dim(x, shape, axes):
    result = np.empty(shape, x.dtype)
    for index in np.ndindex(shape):
        result[index] = x[tuple(index[axis] % n for axis, n in zip(axes, x.shape, strict=True))]
    return result


def set_(x, updates, index):
    result = x.copy()
    result[tuple(index.ravel())] = updates
    return result


def pad(x, pads, mode, value):
    return np.pad(x, pads, mode, **({"constant_values": value} if mode == "constant" else {}))


def cumulative_sum(x, axis, exclusive):
    return np.cumsum(x, axis) - x * exclusive


def arg_top_k(x, k, axis, largest):
    order = np.argsort(-x if largest else x, axis, kind="stable")
    return order.take(np.arange(x.shape[axis])[:k], axis)


def gather_nd(x, indices, batch_axes):
    places = np.ndindex(indices.shape[:-1])
    picked = np.array([x[(*place[:batch_axes], *indices[place])] for place in places])
    return picked.reshape(indices.shape[:-1] + picked.shape[1:])


def resize(x, like=None, *, scale, size, axes, mode, mapping, rounding):
    """By the reference implementation of ONNX's operator."""
    shape = np.array(x.shape)
    scales = np.ones(x.ndim, np.float32)
    scales[list(axes)] = scale
    shape[list(axes)] = size or [(x if like is None else like).shape[a] * scale for a in axes]
    method = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    target = ["scales"] if size is None and like is None else ["", "sizes"]
    node = make_node("Resize", ["x", "", *target], ["y"], **method)
    return ReferenceEvaluator(node).run(None, {"x": x, "scales": scales, "sizes": shape})[0]


def reduction(function):
    return lambda x, axes, keepdims: function(x, axis=axes, keepdims=keepdims)


FORWARD = {
    "Output": lambda x, labels: x,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "ScalarAdd": lambda x, scalar: x + x.dtype.type(scalar),
    "ScalarSub": lambda x, scalar: x - x.dtype.type(scalar),
    "ScalarMul": lambda x, scalar: x * scalar,
    "ScalarDiv": lambda x, scalar: divide(x, np.array(scalar, x.dtype)),
    "MatMul": np.matmul,
    "ReLU": lambda x: np.maximum(x, 0),
    "Sigmoid": sigmoid,
    "Tanh": np.tanh,
    "Swish": lambda x: x * sigmoid(x),
    "LeakyReLU": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "ELU": lambda x, alpha: np.where(x > 0, x, alpha * (np.exp(np.minimum(x, 0)) - 1)),
    "SELU": lambda x: 1.0507009873554805 * FORWARD["ELU"](x, 1.6732632423543772),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "SoftClip": lambda x, limit: limit * np.tanh(x / limit),
    "Disagreement": disagreement,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x, alpha, beta: x * hard_sigmoid(x, alpha, beta),
    "Softmax": lambda x, axis: np.exp(log_softmax(x, axis)),
    "Cast": lambda x, dtype: x if "float" in dtype and x.dtype.kind == "f" else x.astype(dtype),
    "Detach": lambda x: x,
    "MeanSquaredError": lambda p, t, weight: weight * np.mean((p - t) ** 2),
    "BinaryCrossEntropy": binary_cross_entropy,
    "BinaryCrossEntropyWithLogits": lambda z, t, weight, class_weights: (
        weight
        * np.mean(
            by_class(t, class_weights) * (np.logaddexp(0, -z) * t + np.logaddexp(0, z) * (1 - t))
        )
    ),
    "CrossEntropy": cross_entropy,
}
FORWARD |= {
    "Constant": lambda value, dtype: widened(np.array(value, dtype)),
    "Iota": lambda shape, axis, dtype: widened(np.indices(shape)[axis].astype(dtype)),
    "Div": divide,
    "Mod": np.fmod,
    "Pow": np.power,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sign": np.sign,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.round,
    "Square": np.square,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: x**-0.5,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sin": np.sin,
    "Cos": np.cos,
    "Erf": erf,
    "Clip": lambda x, min, max: np.clip(x, min, max),
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "And": np.bitwise_and,
    "Or": np.bitwise_or,
    "Xor": np.bitwise_xor,
    "Not": np.invert,
    "ShiftLeft": np.left_shift,
    "ShiftRight": np.right_shift,
    "Where": np.where,
    "GELU": lambda x, approximate=False: x * (1 + _gelu_step(x, approximate)) / 2,
    "Softplus": lambda x: np.logaddexp(0, x),
    "LogSoftmax": log_softmax,
    "DotGeneral": dot_general,
    "Sum": reduction(np.sum),
    "Mean": reduction(np.mean),
    "Max": reduction(np.max),
    "Min": reduction(np.min),
    "ArgMax": np.argmax,
    "ArgMin": np.argmin,
    "CumSum": cumulative_sum,
    "ArgTopK": arg_top_k,
    "TopK": lambda x, k, axis, largest: np.take_along_axis(x, arg_top_k(x, k, axis, largest), axis),
    "GatherND": gather_nd,
    "Resize": resize,
    "Reshape": lambda x, shape: x.reshape(shape),
    "Flatten": lambda x: x.reshape(len(x), -1),
    "Transpose": np.transpose,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "BroadcastInDim": broadcast_in_dim,
    "Slice": lambda x, index: x[index],
    "SliceRange": lambda x, axis, start, stop, step: x.take(
        np.arange(x.shape[axis])[start:stop:step], axis
    ),
    "Set": set_,
    "Gather": lambda x, indices, axis: x.take(indices.astype(np.int64), axis),
    "Pad": pad,
    "OneHot": lambda indices, classes, dtype: np.eye(classes)[indices],
    "MeanAbsoluteError": lambda p, t, weight: weight * np.mean(abs(p - t)),
    "Loss": lambda x, weight: weight * x.mean(),
    "Tuple": lambda *parts: parts,
    "Element": lambda group, index: group[index],
}


def widened(array):
    return array.astype(np.float64) if "float" in array.dtype.name else array


def flat(values):
    return [leaf for v in values for leaf in (flat(v) if isinstance(v, tuple) else [v])]


class Interpreter:
    """Evaluates a graph again and again, from what its public interface showed once."""

    def __init__(self, graph):
        self.graph = graph
        self.nodes = {}
        self.stored = {}

    def run(self, replaced=None):
        """Every node's value by name. `replaced` overrides leaves or any node's result."""
        self.replaced, self.values = replaced or {}, {}
        self.call(None, "", [])
        return self.values

    def leaf(self, name):
        if name not in self.stored and name not in self.replaced:
            self.stored[name] = widened(self.graph[name].value)
        return self.replaced[name] if name in self.replaced else self.stored[name]

    def call(self, subgraph, prefix, arguments):
        if subgraph not in self.nodes:
            scope = self.graph if subgraph is None else self.graph.subgraph(subgraph)
            nodes = [scope[name] for name in scope.topological_sort()]
            self.nodes[subgraph] = [(n.name, n.operation, n.parents, n.settings) for n in nodes]
        arguments, outputs = iter(flat(arguments)), []
        for name, operation, parents, settings in self.nodes[subgraph]:
            name, operands = prefix + name, [self.values[prefix + parent] for parent in parents]
            value = next(arguments) if operation == "Argument" else None
            if operation in ("Input", "Parameter") or name in self.replaced:
                value = self.leaf(name)
            elif value is None:
                value = self.compute(name, operation, operands, settings)
            self.values[name] = value if isinstance(value, tuple) else np.asarray(value)
            outputs += [self.values[name]] * (operation == "Output")
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compute(self, name, operation, operands, settings):
        if operation == "Call":
            return self.call(settings["subgraph"], f"{name}/", operands)
        if operation == "While":
            state = operands[0] if len(operands) == 1 else tuple(operands)
            while self.call(settings["cond"], f"{name}/", [state]):
                state = self.call(settings["body"], f"{name}/", [state])
            return state
        settings = {k: v for k, v in settings.items() if k not in ("rate_multiplier", "group")}
        if operation in LAYERS:
            return LAYERS[operation](
                lambda part: self.leaf(f"{name}.{part}"), *operands, **settings
            )
        return FORWARD[operation](*operands, **settings)


def evaluate(graph, replaced=None):
    return Interpreter(graph).run(replaced)


def numeric_gradient(graph, name, objective, step=1e-6):
    """Central differences of the sum of the node `objective`, by one leaf or inner node."""
    interpreter = Interpreter(graph)
    values = interpreter.run()
    centre = values[name] if name in values else widened(graph[name].value)
    # A Detach holds its output still, however its input moves.
    held = {node.name: values[node.name] for node in graph if node.operation == "Detach"}
    gradient = np.zeros(centre.shape)
    for index in np.ndindex(centre.shape):
        for sign in (1, -1):
            moved = centre.copy()
            moved[index] += sign * step
            gradient[index] += sign * interpreter.run(held | {name: moved})[objective].sum()
    return gradient / (2 * step)
