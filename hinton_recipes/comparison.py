"""`compare`: did the unlabelled rows help?"""

import dataclasses
import math
from typing import Any

import keras
import numpy as np

from hinton_recipes import _checks, _efforts, backend, planning
from hinton_recipes._seeds import Seeds
from hinton_recipes.backend import replicas
from hinton_recipes.data import copies, sources, splitting, targets
from hinton_recipes.inspection.probe import Probe, read_rows
from hinton_recipes.models import building
from hinton_recipes.planning.own_network import pretraining_obstacle
from hinton_recipes.plans import Plan
from hinton_recipes.training import encoded_rows, fit_loop, run_data
from hinton_recipes.training.held_out import Answers
from hinton_recipes.training.time_limit import Deadline

_BASELINE = "labels alone"


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How one way of training did on the held-out rows.

    Attributes:
        error: The share of wrong answers, or for regression the mean squared
            error over the targets' variance.
        spread: Its standard deviation between the folds.
        sparsity: The share of hidden activations that are zero.
        verdict: `"better"`, `"worse"` or `"no clear difference"`, against
            labels alone.
    """

    error: float
    spread: float
    sparsity: float
    verdict: str


class Comparison(dict[str, Outcome]):
    """One `Outcome` for each way of training, by its name."""

    def __repr__(self) -> str:
        lines = [f"{'':<14}{'error':>8}{'spread':>8}{'zeros':>7}"]
        for name, way in self.items():
            figures = f"{way.error:8.1%}{way.spread:8.1%}{way.sparsity:7.0%}"
            lines.append(f"{name:<14}{figures}  {way.verdict}".rstrip())
        return "\n".join(lines)

    def plot(self, axes: Any = None) -> Any:
        """Draws the errors and their spreads, and returns the Matplotlib axes."""
        from matplotlib import pyplot

        axes = axes or pyplot.subplots(figsize=(6.5, 2.8), layout="constrained")[1]
        axes.barh(
            [f"{name}\n{way.verdict}".strip() for name, way in self.items()],
            [100 * way.error for way in self.values()],
            xerr=[100 * way.spread for way in self.values()],
            color="#7aa6d6",
            capsize=4,
        )
        axes.invert_yaxis()
        axes.set_xlabel("Held-out error (%), and its spread between folds")
        return axes


def verdict(baseline: list[np.ndarray], other: list[np.ndarray]) -> str:
    """Compares the held-out rows' errors, given as one array for each fold.

    A difference is clear if no fold contradicts it and it is over twice its
    standard error, taken between rows or between folds, whichever is larger.

    >>> verdict([np.ones(20)] * 3, [np.arange(20) % 2] * 3)
    'better'
    """
    gains = [a - b for a, b in zip(baseline, other, strict=True)]
    by_row, by_fold = np.concatenate(gains), np.array([gain.mean() for gain in gains])
    noise = max(a.std(ddof=1) / np.sqrt(len(a)) for a in (by_row, by_fold))
    if abs(by_row.mean()) <= 2 * noise or by_fold.min() < 0 < by_fold.max():
        return "no clear difference"
    return "better" if by_row.mean() > 0 else "worse"


def _ways(alone: Plan, full: Plan) -> dict[str, Plan]:
    ways = {_BASELINE: alone}
    can_pretrain = not (
        alone.pretrained or (alone.model and pretraining_obstacle(alone.model))
    )
    if full.self_training:
        ways["self-training"] = full.replace(consistency=0)
        full = full.replace(self_training=0)
    if can_pretrain:
        steps = full.pretrain_steps
        ways["pretraining"] = alone.replace(pretrain=True, pretrain_steps=steps)
    if full.consistency:
        ways["consistency"] = full.replace(pretrain=False)
    if full.consistency and can_pretrain:
        ways["both"] = full.replace(pretrain=True)
    return ways


def _trained(
    plan: Plan, rows: run_data.RawInputs, groups: Any, deadline: Deadline | None
) -> keras.Model:
    plan = plan.replace(trial_steps=0)  # Calibration changes no answer.
    data = run_data.gather(plan, rows, groups, None)
    parts, objective = building.compiled_parts(plan, None, None)
    fit_loop.Run(parts, objective, plan, data, deadline=deadline).fit()
    return parts.model


def _sparsities(model: keras.Model, rows: sources.Source) -> list[float]:
    healths = Probe(model, rows, 256, gradients=False).measure()[0].values()
    return [health.sparsity for health in healths] or [math.nan]


def _outputs(model: keras.Model, x: Any) -> np.ndarray:
    # As tensors, so that any offset of the targets stays out, as it is of the labels.
    x = keras.tree.map_structure(keras.ops.convert_to_tensor, x)
    return backend.to_numpy(model(x, training=False))


def _errors(outputs: np.ndarray, y: np.ndarray, plan: Plan) -> np.ndarray:
    y = targets.as_matrix(y, plan.task, plan.targets)
    answers = Answers(outputs.reshape(y.shape), y, np.ones(len(y)))
    return (
        answers.losses(plan) if plan.task == "regression" else answers.errors(plan.task)
    )


def compare(
    x: Any,
    y: Any = None,
    unlabeled: Any = None,
    *,
    model: keras.Model | None = None,
    backbone: keras.Model | None = None,
    folds: int = 3,
    effort: _efforts.Effort = "fast",
    time_limit: float | None = None,
    split: str | None = None,
    groups: Any = None,
    seed: int | None = None,
    verbose: Any = "auto",
    **planned: Any,
) -> Comparison:
    """Cross-validates training with and without each use of `unlabeled`.

    Every way sees the same folds of the labelled rows, which are read into
    memory. That is four runs a fold for classification, and otherwise two.

    Args:
        x: Labelled inputs, as in `hr.train`.
        y: Their labels, unless `x` is a data set.
        unlabeled: The rows in question.
        model: Your own network. Each run trains a copy, from its present weights.
        backbone: As in `hr.train`. All runs share its features.
        folds: How many parts of the labelled rows are held out in turn.
        effort: Of each run.
        time_limit: Seconds for the whole call. The runs share them equally, and any
            that would take longer is cut short.
        split: With `"ordered"`, each fold trains on earlier rows only.
        groups: One value a row. No group is both trained on and held out.
        seed: Makes the result repeatable.
        verbose: 0 prints no progress.
        **planned: `task`, `modality`, `sample_rate` or `augment`, for `hr.plan`.

    Returns:
        An `Outcome` for `"labels alone"` and `"pretraining"`, and for
        classification with few labels `"consistency"` and `"both"`, or where there are
        read-outs `"self-training"`. It prints as a table, and has a `plot` method.
    """
    _checks.count("folds", folds, minimum=2)
    _checks.verbosity(verbose)
    deadline = Deadline.of(time_limit)
    planned |= {"effort": effort, "split": split, "model": model, "backbone": backbone}
    encoding, (labeled, unlabeled, _, repeated) = encoded_rows.before_planning(
        (x, y, unlabeled, None), planned, groups
    )
    if unlabeled is None:
        raise ValueError("`compare` needs `unlabeled=` rows. Received: none.")
    planned |= {"encoding": encoding, "known_features": {}}
    whole = planning.make_plan(labeled, unlabeled, groups=groups, **planned)
    if len(_ways(whole, whole)) == 1:
        raise ValueError(f"No use of unlabelled rows applies to this model.\n{whole}")
    planned |= {"task": whole.task, "modality": whole.modality}
    if split == "ordered":
        splitting.check_order(labeled)
    rows, seeds = sources.join(labeled.chunks()), Seeds(seed)
    groups = None if groups is None else splitting.check_groups(groups, labeled, split)
    whole_units = groups
    if whole.split == "shuffled":
        whole_units = (
            copies.in_rows(sources.Arrays(rows)) if repeated is None else repeated
        )
    strata = targets.strata(rows[1], whole.task)

    runs_left = folds * len(_ways(whole, whole))
    errors: dict[str, list[np.ndarray]] = {}
    zeros: dict[str, list[float]] = {}
    for number, (kept, held) in enumerate(
        splitting.folds(folds, strata, whole.split, whole_units, seeds()), 1
    ):
        part = sources.Arrays(rows, kept)
        held_out = sources.Arrays(rows, held)
        # A fold may be left with one group, which cannot be split again.
        inner = None if groups is None or len(set(groups[kept])) < 2 else groups[kept]
        options: dict[str, Any] = {"groups": inner, "seed": seeds()}
        alone = planning.make_plan(part, **options, **planned)
        full = planning.make_plan(part, unlabeled, **options, **planned)
        for name, plan in _ways(alone, full).items():
            if not whole.consistency and plan.consistency:
                continue
            others = unlabeled if name != _BASELINE else None
            with replicas.scope_of(model):
                by = deadline and deadline.part(1 / max(runs_left, 1))
                raw = run_data.RawInputs(part, others, None)
                trained, runs_left = _trained(plan, raw, inner, by), runs_left - 1
            inputs = read_rows(trained, held_out)
            outputs = np.concatenate(
                [_outputs(trained, x) for x, *_ in inputs.chunks()]
            )
            errors.setdefault(name, []).append(_errors(outputs, held_out.labels, whole))
            zeros.setdefault(name, []).extend(_sparsities(trained, inputs))
            if verbose:
                print(f"Fold {number}/{folds}, {name}: {errors[name][-1].mean():.1%}")
    return Comparison(
        {
            name: Outcome(
                float(np.concatenate(found).mean()),
                float(np.std([fold.mean() for fold in found], ddof=1)),
                float(np.mean(zeros[name])),
                "" if name == _BASELINE else verdict(errors[_BASELINE], found),
            )
            for name, found in errors.items()
        }
    )
