"""A model as a flat list of calls, in which any tensor can be computed.

`keras.Model(outer.inputs, inner.output)` fails for a layer of a nested model,
and calling a user's layer on a symbolic tensor changes that layer. `Graph`
sees through nesting and leaves the model as it was.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from typing import Any

import keras
from keras import KerasTensor, tree

from hinton_recipes import _checks
from hinton_recipes.backend import Tensor


def _tensors(structure: Any) -> list[KerasTensor]:
    return [x for x in tree.flatten(structure) if isinstance(x, KerasTensor)]


def _substitute(structure: Any, values: dict[int, Any]) -> Any:
    return tree.map_structure(
        lambda x: values[id(x)] if isinstance(x, KerasTensor) else x, structure
    )


def _bind(structure: Any, values: Any) -> dict[int, Any]:
    pairs = zip(tree.flatten(structure), tree.flatten(values), strict=True)
    return {id(tensor): value for tensor, value in pairs}


def _like(structure: Any) -> Any:
    return tree.map_structure(
        lambda x: KerasTensor(x.shape, x.dtype, name=x.name), structure
    )


def _is(layer: Any, kind: Any) -> bool:
    """Returns whether `layer` is of this kind of model, with no `call` of its own."""
    return isinstance(layer, kind) and type(layer).call.__module__.startswith("keras.")


def has_graph(layer: Any) -> bool:
    """Returns whether `layer` is a Functional model, or a Sequential built as one.

    Keras builds none for a Sequential that takes several inputs.
    """
    is_stack = _is(layer, keras.Sequential) and hasattr(layer, "inputs")
    return is_stack or _is(layer, keras.Function)


def check_built(model: keras.Model) -> None:
    """Refuses anything but a built model."""
    _checks.model(model)
    if not model.built:
        raise ValueError(
            f"Model {model.name!r} is not built. Start it with `keras.Input(shape)`, "
            "or call it once."
        )


def check_graph(model: keras.Model) -> None:
    """Refuses anything but a built Sequential or Functional model."""
    if isinstance(model, keras.Sequential):
        check_built(model)
    if not has_graph(model):
        raise ValueError(
            "Expected a Functional model, or a Sequential with one input. Received: "
            f"{type(model).__name__}, which has no graph of layers to follow. "
            "For a subclassed model or several inputs, pass a `keras.Model(inputs, "
            "outputs)` made of the same layers: the two share their weights."
        )


def inputs_of(model: keras.Model) -> Any:
    """Returns a Sequential or Functional model's inputs, in its own structure."""
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns `layer` and every layer inside it, once each, custom ones included."""
    found: dict[int, keras.Layer] = {}
    pending: list[Any] = [layer]
    while pending:
        item = pending.pop(0)
        if isinstance(item, list | tuple | dict):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, keras.Layer) and id(item) not in found:
            found[id(item)] = item
            pending += item.layers if has_graph(item) else vars(item).values()
    return list(found.values())


class _StandIn(keras.Operation):
    """Takes a layer's place while `clone_model` walks a model."""

    def __init__(self) -> None:
        super().__init__(name="stand_in")

    def compute_output_spec(self, inputs: Any) -> Any:
        return _like(self.outputs)


@dataclasses.dataclass(eq=False)
class Call:
    """One use of a layer, or of a bare operation such as `x + y`."""

    layer: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any

    @property
    def inputs(self) -> list[KerasTensor]:
        return _tensors((self.args, self.kwargs))


def _apply(call: Call, args: Any, kwargs: Any) -> Tensor:
    return call.layer(*args, **kwargs)


class Graph:
    """The calls of a Sequential or Functional model, in order, nesting removed.

    Attributes:
        input: The model's inputs, in the model's own structure.
        output: Its outputs.
        calls: Each call comes after those that it reads from.
    """

    def __init__(self, model: keras.Model) -> None:
        check_graph(model)
        self.calls: list[Call] = []
        self.input = _like(inputs_of(model))
        self.output = self._add(model, self.input)
        self._makers = {id(t): c for c in self.calls for t in _tensors(c.output)}

    def _add(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if _is(layer, keras.Sequential):
            x = args[0]
            for inner in layer.layers:
                x = self._add(inner, x)
            return x
        if _is(layer, keras.Function):
            return self._add_functional(layer, args[0])
        output = _like(layer.compute_output_spec(*args, **kwargs))
        self.calls.append(Call(layer, args, kwargs, output))
        return output

    def _add_functional(self, model: keras.Model, inputs: Any) -> Any:
        stand_ins = tree.map_structure(
            lambda x: keras.Input(batch_shape=x.shape, dtype=x.dtype, name=x.name),
            model.input,
        )
        if isinstance(inputs, dict) and not isinstance(stand_ins, dict):
            inputs = [inputs[x.name] for x in tree.flatten(model.input)]
        ours = _bind(stand_ins, inputs)

        def record(layer: Any, *args: Any, **kwargs: Any) -> Any:
            stand_in = _StandIn()
            stand_in.name = f"call_{len(ours)}"
            stand_in.outputs = self._add(
                layer, *_substitute(args, ours), **_substitute(kwargs, ours)
            )
            outputs = stand_in(_tensors((args, kwargs)))
            ours.update(_bind(outputs, stand_in.outputs))
            return outputs

        # An uncompiled view: cloning would also rebuild the user's loss.
        view = keras.Model(model.input, model.output)
        clone = keras.models.clone_model(
            view, stand_ins, clone_function=lambda layer: layer, call_function=record
        )
        return _substitute(clone.output, ours)

    def readers(self, tensor: KerasTensor) -> list[Call]:
        """Returns the calls that take `tensor` as an input."""
        return [c for c in self.calls if any(t is tensor for t in c.inputs)]

    def upstream(
        self, wanted: Any, known: Any = ()
    ) -> tuple[list[Call], list[KerasTensor]]:
        """Returns the calls that lead from `known` to `wanted`, in order, and
        the model inputs that they need besides."""
        seen = {id(tensor) for tensor in _tensors(known)}
        needed, inputs, pending = set(), [], _tensors(wanted)
        while pending:
            tensor = pending.pop()
            if id(tensor) in seen:
                continue
            seen.add(id(tensor))
            if call := self._makers.get(id(tensor)):
                needed.add(call)
                pending += call.inputs
            else:
                inputs.append(tensor)
        return [call for call in self.calls if call in needed], inputs

    def downstream(self, starts: Collection[Any], reads: Any = any) -> list[Call]:
        """Returns the calls of these layers, and those that read from them.

        With `reads=all`, it leaves out calls that also read from elsewhere.
        """
        calls, reached = [], set()
        for call in self.calls:
            if call.layer in starts or reads(id(x) in reached for x in call.inputs):
                calls.append(call)
                reached |= set(map(id, _tensors(call.output)))
        return calls

    def run(
        self,
        wanted: Any,
        known: Any,
        values: Any,
        training: bool | None = False,
        apply: Callable[[Call, Any, Any], Tensor] = _apply,
    ) -> Tensor:
        """Computes the tensors `wanted`, given `values` for the tensors `known`.

        `training=None` leaves the mode to the caller, for building a model.
        `apply` makes each call, given its arguments and keyword arguments.
        """
        computed = _bind(known, values)
        for call in self.upstream(wanted, known)[0]:
            args, kwargs = _substitute((call.args, call.kwargs), computed)
            if isinstance(call.layer, keras.Layer) and training is not None:
                kwargs = {**kwargs, "training": training}
            computed.update(_bind(call.output, apply(call, args, kwargs)))
        return _substitute(wanted, computed)


def graph_of(model: keras.Model, inputs: Any) -> Graph | None:
    """Returns any model's graph, or `None` if its `call` fails on symbolic `inputs`."""
    if has_graph(model):
        return Graph(model)
    try:
        return Graph(keras.Model(inputs, model.call(inputs)))
    except Exception:  # The user's own `call` can fail in any way.
        return None


def activation_name(layer: Any) -> str:
    """Returns the nonlinearity that `layer` applies: "linear" if it has none."""
    if isinstance(layer, keras.layers.ReLU):
        plain = layer.max_value is None and not layer.threshold
        return "relu" if plain else "bounded_relu"
    function = getattr(layer, "activation", None)
    if function is not None:
        return getattr(function, "__name__", None) or activation_name(function)
    # Activation layers, and the operations behind `keras.ops.relu(x)`.
    name = type(layer).__name__.lower()
    known = {"relu", "relu6", "leakyrelu", "prelu", "elu", "selu", "gelu", "silu"}
    return name if name in known | {"sigmoid", "tanh", "softmax"} else "linear"


def has_kernel(layer: Any) -> bool:
    """Returns whether `layer` mixes its inputs through a matrix of weights."""
    weights: Iterable[Any] = getattr(layer, "weights", ())
    return any(len(w.shape) > 1 and "kernel" in w.name for w in weights)
