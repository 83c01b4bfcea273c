"""The two rules that are judged from activations: initialization and ReLUs."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np

from hinton_recipes import rules
from hinton_recipes.auditing import outputs
from hinton_recipes.auditing.report import Finding
from hinton_recipes.auditing.subject import Subject, listed
from hinton_recipes.inspection.graph import has_graph, has_kernel
from hinton_recipes.inspection.health import (
    Health,
    centred_rms,
    duplicate_fraction,
    rms,
)
from hinton_recipes.inspection.hidden_layers import NORMALIZATIONS

SCALE_INPUTS = "Scale the inputs, with `Rescaling` or `Normalization`."
_RESTART = (
    "Start from `he_normal`, or from `hr.initializers.HePositive` where a layer reads "
    "ReLUs. `hr.repair` does so."
)
_RECTIFY = "Use `activation='relu'`. `hr.repair` does so."


class _Problem(NamedTuple):
    layers: list[str]
    evidence: str
    remedy: str
    fault: bool = True


def _failure(rule: str, problems: Iterator[_Problem]) -> Finding | None:
    found = [problem for problem in problems if problem.layers]
    if not found:
        return None
    return Finding(
        rule,
        "fail",
        " ".join(p.evidence.replace("{}", listed(p.layers), 1) for p in found),
        " ".join(dict.fromkeys(problem.remedy for problem in found)),
        tuple(dict.fromkeys(name for problem in found for name in problem.layers)),
        any(problem.fault for problem in found),
    )


def _live(subject: Subject) -> dict[str, Health]:
    """Returns the layers whose signal can be judged: those below any dead one.

    A linear layer may be zero on purpose, at the end of a residual branch.
    """
    live = {}
    for name, health in subject.health.items():
        if health.dead_fraction == 1:
            break
        if health.activation != "linear" and not subject.blocks[name].is_gate:
            live[name] = health
    all_linear = all(h.activation == "linear" for h in subject.health.values())
    return dict(list(subject.health.items())[:1]) if all_linear else live


def _weight_problems(subject: Subject) -> Iterator[_Problem]:
    copies = [
        name
        for name, block in subject.blocks.items()
        if block.activation != "linear"
        and hasattr(block.layer, "use_bias")
        and duplicate_fraction(_kernel(block.layer)) > rules.MAX_DUPLICATES
    ]
    yield _Problem(copies, "Most units of {} have identical weights.", _RESTART)
    broken = [n for n, h in subject.health.items() if not math.isfinite(h.signal_size)]
    if broken and not math.isfinite(rms(subject.first_input)):
        yield _Problem(broken[:1], "Missing values reach {}.", "Fill them in first.")
    else:
        yield _Problem(broken[:1], "The output of {} is not finite.", _RESTART)


def _kernel(layer: keras.Layer) -> np.ndarray:
    kernel = layer.get_weights()[0]
    # A depthwise kernel's units are its last two axes.
    depthwise = hasattr(layer, "depth_multiplier")
    return kernel.reshape(*kernel.shape[:-2], -1) if depthwise else kernel


def _signal_problems(subject: Subject) -> Iterator[_Problem]:
    live = _live(subject)
    size = rms(subject.first_input)
    spread = centred_rms(subject.first_input)
    if not live or not math.isfinite(size):
        return
    floor = rules.VANISHED * min(spread, 1)
    least = min(health.signal_spread for health in live.values())
    yield _Problem(
        [name for name, health in live.items() if health.signal_spread < floor],
        f"The signal vanishes in {{}}: its spread falls from {spread:.2g} to "
        f"{least:.2g}.",
        _RESTART,
    )
    # Training may grow a healthy signal.
    ceiling = rules.EXPLODED ** (1 + subject.trained) * max(size, 1)
    most = max(health.signal_size for health in live.values())
    yield _Problem(
        [name for name, health in live.items() if health.signal_size > ceiling],
        f"The signal explodes in {{}}: its size grows from {size:.2g} to {most:.2g}.",
        _RESTART,
    )
    slopes = {name: health.gradient_size or 0 for name, health in live.items()}
    top = list(slopes.values())[-1]
    yield _Problem(
        [
            name
            for name, slope in slopes.items()
            # Exactly zero is a residual branch that starts switched off.
            if 0 < slope < rules.VANISHED * top
            and subject.blocks[name].layer.trainable
            # A large signal has a small gradient, and that is no loss.
            and slope * live[name].signal_size < rules.VANISHED * top
        ],
        f"The gradient vanishes in {{}}: it falls from {top:.2g} to "
        f"{min(slopes.values()):.2g} on its way down.",
        _RESTART,
    )
    name, first = next(iter(subject.blocks.items()))
    normalized = any(isinstance(call.layer, NORMALIZATIONS) for call in first.tail)
    if (
        min(size, subject.health[name].signal_size) > rules.LARGE_INPUT
        and not normalized
    ):
        evidence = (
            f"Inputs of size {size:.3g} reach {{}}, whose weights suit a size of 1."
        )
        yield _Problem([name], evidence, SCALE_INPUTS, fault=False)


def _output_problems(subject: Subject) -> Iterator[_Problem]:
    assert subject.probe
    graph, hidden = subject.probe.graph, {b.call for b in subject.blocks.values()}
    last = [c.layer for c in graph.calls if has_kernel(c.layer) and c not in hidden]
    kernels = {
        layer.name: _kernel(layer) for layer in last if hasattr(layer, "use_bias")
    }
    gains = {n: rms(k) * math.sqrt(k[..., 0].size) for n, k in kernels.items()}
    limit = rules.EXPLODED ** (1 + subject.trained)
    yield _Problem(
        [name for name, gain in gains.items() if not gain < limit],
        "The output weights in {} are huge, or not finite.",
        _RESTART,
    )
    healths = subject.health.values()
    judged = not subject.trained and all(h.dead_fraction < 1 for h in healths)
    passed = max(health.gradient_size or 0 for health in healths)
    yield _Problem(
        # Not "is zero": a constant output leaves a gradient of rounding errors.
        # A zero kernel passes none down only until its own first step.
        [n for n, gain in gains.items() if judged and passed < rules.ROUNDING * gain],
        "No gradient passes the output layer {}.",
        "Check its activation: a softmax needs two units, and a ReLU may be dead.",
    )


def initialization(subject: Subject) -> Finding:
    """Judges whether units differ, and signal and gradient keep their size."""
    if wrong := outputs.mismatch(subject):
        mended = (
            " `hr.repair` does so."
            if wrong.last_layer and has_graph(subject.model)
            else ""
        )
        names = ((wrong.last_layer or subject.model).name,)
        return Finding(
            "initialization", "fail", wrong.evidence, wrong.remedy + mended, names, True
        )
    if not subject.blocks:
        return Finding("initialization", "skipped", subject.obstacle)
    # Each of these would also show as the next.
    for problems in (_weight_problems, _signal_problems, _output_problems):
        if failure := _failure("initialization", problems(subject)):
            return failure
    sizes = [health.signal_size for health in subject.health.values()]
    evidence = f"The signal's size stays between {min(sizes):.2g} and {max(sizes):.2g}."
    if subject.trained:
        evidence = f"A trained model's first weights cannot be known. {evidence}"
    return Finding("initialization", "skipped" if subject.trained else "pass", evidence)


def _unit_problems(subject: Subject) -> Iterator[_Problem]:
    health = {n: h for n, h in subject.health.items() if not subject.blocks[n].is_gate}
    dead = {n: h.dead_fraction for n, h in health.items() if h.is_dying}
    # Layers above a wholly dead one only look dead.
    first_lost = next(
        (i for i, share in enumerate(dead.values()) if share == 1), len(dead)
    )
    worst = max(dead.values(), default=0)
    yield _Problem(
        list(dead)[: first_lost + 1],
        f"Up to {worst:.0%} of the ReLUs in {{}} are dead: no row switches them on.",
        rules.REVIVE,
        fault=worst >= rules.DEAD,
    )
    worst = max((h.saturated_fraction for h in health.values()), default=0)
    limit = rules.SATURATED[subject.trained]
    yield _Problem(
        [name for name, h in health.items() if h.saturated_fraction > limit],
        f"Up to {worst:.0%} of the activations in {{}} are saturated.",
        _RECTIFY,
    )
    others = [name for name in health if subject.blocks[name].lacks_rectifier]
    kinds = " and ".join(sorted({health[name].activation for name in others}))
    yield _Problem(others, f"The units of {{}} are {kinds}.", _RECTIFY, fault=False)


def relu(subject: Subject) -> Finding:
    """Judges whether the hidden units are rectifiers, and alive."""
    if not subject.blocks:
        return Finding("relu", "skipped", subject.obstacle)
    if failure := _failure("relu", _unit_problems(subject)):
        return failure
    rectified = [h for h in subject.health.values() if h.activation in rules.RECTIFIERS]
    if not rectified:
        return Finding("relu", "skipped", "The activations are inside other layers.")
    dead = max(health.dead_fraction for health in rectified)
    zeros = sum(health.sparsity for health in rectified) / len(rectified)
    evidence = (
        f"At most {dead:.0%} of a layer is dead; {zeros:.0%} of activations are zero."
    )
    return Finding("relu", "pass", evidence)
