"""`Report`: how good a trained model is, and what its run found."""

import dataclasses
import html
import math
import textwrap
from typing import Any, NamedTuple, Self

import numpy as np

from hinton_recipes.inspection import tensorboard_logs
from hinton_recipes.plans import Plan
from hinton_recipes.tables import column_types
from hinton_recipes.training import baselines
from hinton_recipes.training.held_out import Answers, Score, standard_errors
from hinton_recipes.training.run_data import RunData

_MOST_CONFUSIONS = 3
_MOST_NAMES = 12
# In standard errors. The held-out rows also chose the epoch, so a useless model leads
# the constant a little.
_LEAST_LEAD = 2


class NoSkillWarning(UserWarning):
    """The trained model is not clearly better than predicting a constant."""


def _figure(answers: Answers, task: str) -> float:
    mean = float(np.average(answers.errors(task), weights=answers.weights))
    return math.sqrt(mean) if task == "regression" else mean


def _uncertainty(answers: Answers, task: str, distinct: float) -> float:
    weights, errors = answers.weights, answers.errors(task)
    rows = distinct * weights.sum() ** 2 / np.square(weights).sum()
    mean = np.average(errors, weights=weights)
    if task == "classification":
        # As Agresti and Coull do, or a few faultless rows would leave no doubt.
        mean = (mean * rows + 2) / (rows + 4)
        return math.sqrt(mean * (1 - mean) / (rows + 4))
    error = math.sqrt(np.average(np.square(errors - mean), weights=weights) / rows)
    return error / (2 * math.sqrt(mean) or 1) if task == "regression" else error


def _confusions(answers: Answers) -> list[tuple[int, int, int]]:
    pairs = np.c_[answers.y.argmax(axis=1), answers.predictions.argmax(axis=1)]
    pairs, counts = np.unique(
        pairs[pairs[:, 0] != pairs[:, 1]], return_counts=True, axis=0
    )
    most = np.argsort(-counts, kind="stable")[:_MOST_CONFUSIONS]
    return list(map(tuple, np.c_[pairs, counts][most].tolist()))


@dataclasses.dataclass
class Findings:
    """What a run finds out on its way.

    Attributes:
        score: The finished model's, on rows that it did not train on.
        is_from_short_runs: As in `Report`.
        linear: A linear member's answers, if it has one.
        members: What held-out rows made of each kind of member.
        without_and_with: The answers on folds, without and with unlabelled rows.
        is_self_trained: Whether the read-outs kept their pseudo-labels.
    """

    score: Score | None = None
    is_from_short_runs: bool = False
    linear: Answers | None = None
    members: list[Any] = dataclasses.field(default_factory=list)
    without_and_with: tuple[Answers | None, ...] = ()
    is_self_trained: bool = False


class Unlabeled(NamedTuple):
    """What the unlabelled rows gave.

    Attributes:
        stages: The uses that were kept.
        without: The score on folds of the labels alone, if they were tried.
        with_them: The score on the same folds with the unlabelled rows.
    """

    stages: list[str]
    without: float | None = None
    with_them: float | None = None


def _unlabeled(plan: Plan, findings: Findings) -> Unlabeled | None:
    stages = {"pretraining": plan.pretrain, "consistency": plan.consistency}
    stages["self-training"] = findings.is_self_trained
    scores = [_figure(one, plan.task) for one in findings.without_and_with if one]
    kept = [name for name, is_kept in stages.items() if is_kept]
    return (
        Unlabeled(kept, *scores[: 2 * len(scores[1:])]) if plan.num_unlabeled else None
    )


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """How a trained model does on rows that it did not train on.

    It prints, and renders in a notebook. Those rows also chose the epoch and the
    members' weights, so the score is slightly hopeful.

    Attributes:
        task: As in `hr.Plan`.
        metric: `"error"`, the share of wrong answers, or for regression `"RMSE"`.
        rows: How many were held out. With none, the figures are `None`.
        score: The model's.
        uncertainty: Its standard error.
        constant: The score of the commonest class, or of the mean.
        linear: The score of a linear model, where the inputs allow one.
        beats_constant: Whether the model's loss is clearly below the constant's.
        is_from_short_runs: Whether the score is that of shorter runs on folds of the
            labels. The model had them all, and usually does better.
        confidence: A classifier's mean probability for its own answer.
        unlabeled: What any unlabelled rows gave.
        left_out: The columns of a table that are not used.
        confusions: The commonest mistakes: true class, predicted class and count.
        class_names: For those class numbers, if the labels were names.
        members: Each kind of member, and its share.
        notes: Anything else that was found, such as wild targets.
    """

    task: str
    metric: str
    rows: int = 0
    score: float | None = None
    uncertainty: float | None = None
    constant: float | None = None
    linear: float | None = None
    beats_constant: bool | None = None
    is_from_short_runs: bool = False
    confidence: float | None = None
    unlabeled: Unlabeled | None = None
    left_out: list[Any] = dataclasses.field(default_factory=list)
    confusions: list[tuple[int, int, int]] = dataclasses.field(default_factory=list)
    class_names: list[Any] | None = None
    members: list[tuple[str, float]] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, plan: Plan, findings: Findings, stored: RunData) -> Self:
        """Returns the report of a run on these features."""
        task, table = plan.task, plan.encoding and plan.encoding.table
        kinds = table.kinds if table else {}
        wild = [
            f"some targets lie {plan.reasons.get('target_range')}",
            "the scores above count any such held-out target at that limit too",
        ]
        found: dict[str, Any] = {
            "is_from_short_runs": findings.is_from_short_runs,
            "unlabeled": _unlabeled(plan, findings),
            "left_out": [
                k for k, kind in kinds.items() if kind == column_types.IGNORED
            ],
            "class_names": plan.encoding.labels.names if plan.encoding else None,
            "members": [(str(one.kind), one.share) for one in findings.members],
            "notes": wild if plan.target_range else [],
        }
        answers, distinct = (
            findings.score and findings.score.answers,
            stored.splitter.distinct,
        )
        if answers:
            constant = baselines.constant(answers, plan)
            linear = findings.linear or baselines.linear(stored, plan)
            gains = (constant.losses(plan) - answers.losses(plan)) * answers.weights
            lead = standard_errors(gains) * math.sqrt(distinct)
            found |= {
                "rows": len(answers.y),
                "score": _figure(answers, task),
                "uncertainty": _uncertainty(answers, task, distinct),
                "constant": _figure(constant, task),
                "linear": _figure(linear, task) if linear else None,
                "beats_constant": lead > _LEAST_LEAD,
            }
        if answers and task == "classification":
            top = answers.predictions.max(axis=1)
            found["confidence"] = float(np.average(top, weights=answers.weights))
            found["confusions"] = _confusions(answers)
        return cls(task, "RMSE" if task == "regression" else "error", **found)

    def get_config(self) -> dict[str, Any]:
        """Returns the report as a dict that `json` can write."""
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Returns the report that `get_config` described."""
        fields = dict(config)
        for name in ("confusions", "members"):
            fields[name] = list(map(tuple, fields[name]))
        fields["unlabeled"] = fields["unlabeled"] and Unlabeled(*fields["unlabeled"])
        return cls(**fields)

    def _shown(self, value: float | None) -> str:
        if self.metric == "error":
            return f"{value:.1%}"
        return f"{value:,.0f}" if 1e3 <= (value or 0) < 1e12 else f"{value:.3g}"

    def _scores(self) -> dict[str, float]:
        found = {"model": self.score, "linear": self.linear, "constant": self.constant}
        return {name: value for name, value in found.items() if value is not None}

    def _of_unlabeled(self, found: Unlabeled) -> str:
        text = f"used for {' and '.join(found.stages)}" if found.stages else "not used"
        if found.without is None:
            return text
        is_despite = bool(found.stages) and (found.with_them or 0) > found.without
        return (
            f"{text}; a trial on folds gave {self._shown(found.with_them)} with them "
            f"and {self._shown(found.without)} without"
        ) + ", but short runs understate their gain" * is_despite

    def _lines(self) -> dict[str, str]:
        def name(label: int) -> str:
            return repr(self.class_names[label] if self.class_names else label)

        score = "not known: no rows were held out"
        if self.rows:
            score = (
                f"{self._shown(self.score)} +/- {self._shown(self.uncertainty)} on "
                f"{self.rows:,} rows{', from shorter runs' * self.is_from_short_runs}"
            )
        more = len(self.left_out) - _MOST_NAMES
        lines = {
            f"Held-out {self.metric}": score,
            "Linear model": self.linear is not None and self._shown(self.linear),
            "Constant": self.rows
            and self._shown(self.constant)
            + "; the model is not clearly better" * (not self.beats_constant),
            "Confidence": self.confidence and f"{self.confidence:.1%} on average",
            "Unlabelled rows": self.unlabeled and self._of_unlabeled(self.unlabeled),
            "Members": "; ".join(
                f"{kind.strip('<>')}: {share:.0%}"
                for kind, share in self.members
                if share >= 0.005
            ),
            "Left out": ", ".join(map(repr, self.left_out[:_MOST_NAMES]))
            + f" and {more:,} more" * (more > 0),
            "Most confused": ", ".join(
                f"{name(true)} as {name(given)} ({count:,})"
                for true, given, count in self.confusions
            ),
            "Note": "; ".join(self.notes),
        }
        return {title: str(text) for title, text in lines.items() if text}

    def __repr__(self) -> str:
        return "\n".join(
            textwrap.fill(f"{title:<17}{text}", 88, subsequent_indent=" " * 17)
            for title, text in self._lines().items()
        )

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (
            f"<tr>{cell('th', title)}{cell('td', html.escape(text))}</tr>"
            for title, text in self._lines().items()
        )
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'

    def plot(self, axes: Any = None) -> Any:
        """Draws the score beside the baselines, and returns the Matplotlib axes."""
        from matplotlib import pyplot

        axes = axes or pyplot.subplots(figsize=(6.5, 2.2), layout="constrained")[1]
        scores, unit = self._scores(), 100 if self.metric == "error" else 1
        bars = axes.barh(
            [*scores],
            [unit * value for value in scores.values()],
            xerr=[unit * (self.uncertainty or 0) * (k == "model") for k in scores],
            color=["#7aa6d6" if name == "model" else "#c4c4c4" for name in scores],
        )
        axes.bar_label(bars, list(map(self._shown, scores.values())), padding=4)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set_xlabel(f"Held-out {self.metric}{' (%)' * (unit > 1)}; lower is better")
        return axes

    def write(self, log_dir: tensorboard_logs.LogDir) -> None:
        """Writes the text and the scores for TensorBoard."""
        tensorboard_logs.write_text(log_dir, "report", str(self))
        with tensorboard_logs.writer(log_dir) as writer:
            for name, value in self._scores().items() if writer else ():
                writer.add_scalar(f"held_out_{self.metric.lower()}/{name}", value, 0)
