"""`hr.train` behind scikit-learn's interface."""

import contextlib
import dataclasses
import random
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from keras import ops
from sklearn import base, utils
from sklearn.utils import multiclass, validation

from hinton_recipes import _checks, backend
from hinton_recipes.data import encoding, reading
from hinton_recipes.estimators import intervals, storage
from hinton_recipes.plans import Member, Plan
from hinton_recipes.tables import frames
from hinton_recipes.tables.encoder import TableEncoder
from hinton_recipes.training import recipe, run_data

# Medians this many spreads apart, or spreads by this factor, are in other units.
_UNIT_FACTOR = 5


@contextlib.contextmanager
def _keeping_global_seed() -> Iterator[None]:
    # Keras draws from Python's generator for every layer that it makes.
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


def _check_units(frame: pd.DataFrame, unlabeled: Any) -> None:
    """Refuses unlabelled rows that a pipeline's scaler has not seen."""
    if unlabeled is None:
        return
    ours, theirs = (
        frames.as_frame(rows).iloc[:2000].infer_objects().select_dtypes("number")
        for rows in (frame, unlabeled)
    )
    ours, theirs = ours.astype(float).align(theirs.astype(float), "inner", axis=1)
    centre, spread = ours.median(), ours.quantile(0.75) - ours.quantile(0.25)
    gap = ((theirs.median() - centre) / spread).abs()
    ratio = (theirs.quantile(0.75) - theirs.quantile(0.25)) / spread
    differs = (gap > _UNIT_FACTOR) | (ratio > _UNIT_FACTOR) | (ratio < 1 / _UNIT_FACTOR)
    looks_scaled = (centre.abs() <= 1) & (spread <= 2)
    if len(theirs) >= 20 and (differs & looks_scaled)[spread > 0].mean() > 0.5:
        raise ValueError(
            "Most columns of `unlabeled` are in other units than those of `X`. A "
            "`Pipeline` does not transform it: transform it yourself, or leave the "
            "scaler out, since the estimator scales its inputs."
        )


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class _Recipe(base.BaseEstimator):
    _task: ClassVar[str]

    effort: str | float | None = None
    time_limit: float | None = None
    n_networks: int | None = None
    units: Sequence[int] | None = None
    dropout: float | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    plan_changes: dict[str, Any] | None = None
    random_state: Any = None
    verbose: Any = 0

    def __sklearn_tags__(self) -> utils.Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = self._task == "regression"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return storage.to_data(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _keeping_global_seed():
            self.__dict__.update(storage.from_data(state))

    def _checked(self, X: Any, reset: bool) -> Any:
        """Returns `X` as a table, having checked it as scikit-learn does."""
        if frames.has_names(X):
            X = frames.as_frame(X)
            utils.check_array(np.empty(X.shape, bool), estimator=self)
            if reset or not self.encoder_.by_name:
                # scikit-learn refuses column names of mixed types.
                is_mixed = len(set(map(type, X.columns))) > 1
                named = X.rename(columns=str) if is_mixed else X
                validation.validate_data(
                    self, named, reset=reset, skip_check_array=True
                )
            return X
        cells = np.array(X, object) if isinstance(X, list) else X
        cells = utils.check_array(
            cells, dtype=None, ensure_all_finite=False, estimator=self
        )
        validation.validate_data(self, X, reset=reset, skip_check_array=True)
        return frames.as_frame(cells) if reset else cells

    def _changed(self, plan: Plan) -> Plan:
        names = ("units", "dropout", "learning_rate", "epochs")
        given = {n: getattr(self, n) for n in names if getattr(self, n) is not None}
        if (count := self.n_networks) is not None:
            _checks.count("n_networks", count)
            if plan.members or count > 1:
                plan = plan.replace(
                    members=plan.members or [Member(plan.dropout)], folds=count
                )
        return plan.replace(**(self.plan_changes or {}) | given)

    def _fit(
        self,
        X: Any,
        y: np.ndarray,
        unlabeled: Any,
        validation_data: Any,
        **options: Any,
    ) -> Self:
        frame = self._checked(X, reset=True)
        utils.check_consistent_length(frame, y)

        def like_x(other: Any) -> Any:
            if frames.has_names(X) and frames.has_names(other):
                return other
            return frames.as_frame(other).set_axis(frame.columns, axis=1)

        unlabeled = None if reading.is_empty(unlabeled) else like_x(unlabeled)
        _check_units(frame, unlabeled)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = utils.check_random_state(seed).randint(2**31 - 1)
        with _keeping_global_seed():
            self.model_ = recipe.train(
                frame,
                y,
                unlabeled,
                self._changed,
                validation_data and (like_x(validation_data[0]), *validation_data[1:]),
                verbose=self.verbose,
                task=self._task,
                modality="table",
                effort=self.effort,
                time_limit=self.time_limit,
                seed=int(seed),
                **options,
            )
        history = self.model_.history
        self.plan_, self.report_ = history.plan, history.report
        self._held_out = history.held_out
        self.encoder_.by_name = frames.has_names(X)
        return self

    @property
    def encoder_(self) -> TableEncoder:
        return self.model_.encoding.table

    def transform_inputs(self, X: Any) -> np.ndarray:
        """Returns the rows of `X` as the numbers that the layers of `model_` take."""
        validation.check_is_fitted(self, "model_")
        return self.encoder_.transform(self._checked(X, reset=False))

    def _predict(self, X: Any) -> np.ndarray:
        x = self.transform_inputs(X)
        chunks = reading.read(x, labeled=False).chunks()
        found = np.vstack(
            [self._outputs(chunk) for (chunk,) in chunks], dtype="float64"
        )
        return encoding.of(self.model_).labels.restored(found)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        # Rows past the last full block of a matrix product are rounded differently.
        padded = np.pad(x, [(0, -len(x) % 96), (0, 0)])
        # Eagerly, since tracing takes longer than most tables do.
        return backend.to_numpy(self.model_(ops.convert_to_tensor(padded)))[: len(x)]


def _check_targets(y: Any) -> None:
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    if missing := pd.isna(np.asarray(y, object)).sum():
        raise ValueError(
            f"`y` must have no empty cells or NaN. Received: {missing}. Pass those "
            "rows as `unlabeled=`."
        )


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class RecipeClassifier(base.ClassifierMixin, _Recipe):
    """A classifier for tables with text, categories, dates and gaps in them.

    Args:
        effort: As in `hr.plan`. By default it is standard, or what fits `time_limit`.
        time_limit: Seconds for `fit`, as in `hr.train`.
        n_networks: How many of each kind to train and average. By default the effort
            and the number of rows decide.
        units: The hidden widths. This and the next three replace the plan's.
        dropout: The rate after each hidden layer.
        learning_rate: Adam's peak rate.
        epochs: As in `hr.Plan`.
        plan_changes: Any other arguments for `Plan.replace`.
        class_weight: `"balanced"`, or a dict from each class name to its weight.
        random_state: Makes `fit` repeatable.
        verbose: As in Keras.

    Attributes:
        classes_: The class names, in the order of `predict_proba`'s columns.
        model_: The `keras.Model`, as `hr.train` gives it. It takes tables, and what
            `transform_inputs` returns.
        plan_: Its `hr.Plan`.
        report_: Its `hr.Report`, or `None` if 0.1.0 fitted it.
        encoder_: Its `kinds` say how each column was read.

    Example:

    >>> table = pd.DataFrame({"sky": ["blue", "grey"] * 20, "wind": range(40)})
    >>> weather = RecipeClassifier(effort="fast").fit(table, ["dry", "wet"] * 20)
    >>> weather.predict(pd.DataFrame({"wind": [7], "sky": ["Grey"]})).tolist()
    ['wet']
    """

    _task = "classification"

    class_weight: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        unlabeled: Any = None,
        groups: Any = None,
        validation_data: Any = None,
    ) -> Self:
        """Trains on `X`, a DataFrame or an array. The rest is as in `hr.train`."""
        _check_targets(y)
        y = validation.column_or_1d(y, warn=True)
        if y.dtype == object:  # Booleans or numbers, once the gaps were dropped.
            y = pd.Series(y).infer_objects().to_numpy()
        utils.assert_all_finite(y, input_name="y")
        multiclass.check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        weights = self.class_weight
        if isinstance(weights, dict):
            if not set(weights) <= set(self.classes_):
                raise ValueError(
                    f"The keys of `class_weight` must be among "
                    f"{self.classes_.tolist()}. "
                    f"Received: {list(weights)}."
                )
            weights = {
                k: weights.get(name, 1.0) for k, name in enumerate(self.classes_)
            }
        if validation_data is not None:
            x, given, *rest = run_data.validation_parts(validation_data)
            known = pd.Index(self.classes_).get_indexer(validation.column_or_1d(given))
            if (known < 0).any():
                raise ValueError(
                    f"`validation_data` must hold the classes of `y`: "
                    f"{self.classes_.tolist()}. "
                    f"Received: {np.ravel(given)[known.argmin()]!r}."
                )
            validation_data = (x, known, *rest)
        options = {"sample_weight": sample_weight, "class_weight": weights}
        self._fit(X, labels, unlabeled, validation_data, groups=groups, **options)
        self.model_.encoding = self.model_.encoding.with_names(self.classes_.tolist())
        names = self.model_.encoding.labels.names
        self.report_ = dataclasses.replace(self.report_, class_names=names)
        self.model_.history.report = self.report_
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns calibrated probabilities, one column for each of `classes_`."""
        found = self._predict(X)
        return found / found.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's most likely class name."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class RecipeRegressor(base.RegressorMixin, _Recipe):
    """A regressor for tables with text, categories, dates and gaps in them.

    Its arguments and attributes are those of `RecipeClassifier`, without classes.
    `y` may have several columns.
    """

    _task = "regression"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        unlabeled: Any = None,
        groups: Any = None,
        validation_data: Any = None,
    ) -> Self:
        """Trains on `X`, a DataFrame or an array. The rest is as in `hr.train`."""
        _check_targets(y)
        y = utils.check_array(y, ensure_2d=False, dtype="float64", input_name="y")
        self._row_shape = y.shape[1:]
        if validation_data is not None:
            validation_data = run_data.validation_parts(validation_data)
        options = {"groups": groups, "sample_weight": sample_weight}
        return self._fit(X, y, unlabeled, validation_data, **options)

    def predict(self, X: Any) -> np.ndarray:
        """Returns predictions in the units and the shape of `y`."""
        found = self._predict(X)
        return found.reshape(-1, *self._row_shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Returns a lower and an upper bound for each prediction, on the last axis.

        They come from the errors on held-out rows, so they hold for rows like those.

        Args:
            X: As in `predict`.
            coverage: The share of rows whose target should lie between the bounds.
        """
        _checks.number("coverage", coverage, zero=False, below=1)
        found = self._predict(X)
        if getattr(self, "_held_out", None) is None:
            raise ValueError(
                "Intervals need held-out rows, and this estimator kept none. Fit it "
                "again, with `validation_data=` if its plan holds none out."
            )
        offset = encoding.of(self.model_).labels.offset or 0
        held, y = (
            np.reshape(a, (len(a), -1)) + np.array(offset, float)
            for a in self._held_out
        )
        return intervals.around(found, held, y, coverage).reshape(
            -1, *self._row_shape, 2
        )
