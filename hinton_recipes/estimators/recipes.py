"""`hr.train` behind scikit-learn's interface."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import base, utils
from sklearn.utils import multiclass, validation

from hinton_recipes import backend, planning, training
from hinton_recipes.data import reading
from hinton_recipes.estimators import averaging, tables


@contextlib.contextmanager
def _keeping_global_seed() -> Iterator[None]:
    # Keras draws from Python's generator for every layer that it makes.
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


class _Recipe(base.BaseEstimator):
    _task: str
    _named: bool
    _names: list[Any]

    def __init__(
        self,
        *,
        effort: str = "standard",
        n_networks: int | None = None,
        units: Sequence[int] | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        plan_changes: dict[str, Any] | None = None,
        random_state: Any = None,
        verbose: Any = 0,
    ) -> None:
        self.effort = effort
        self.n_networks = n_networks
        self.units = units
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.plan_changes = plan_changes
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> utils.Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = self._task == "regression"
        return tags

    def _frame(self, X: Any, fitting: bool = False) -> pd.DataFrame:
        """Returns `X` with the columns of `fit`, which an array has by position."""
        if isinstance(X, pd.DataFrame) and not fitting and self._named:
            return tables.in_order(X, self._names)
        if isinstance(X, pd.DataFrame):
            utils.check_array(np.empty(X.shape, bool), estimator=self)
            frame = X
        else:
            cells = np.array(X, object) if isinstance(X, list) else X
            cells = utils.check_array(
                cells, dtype=None, ensure_all_finite=False, estimator=self
            )
            frame = pd.DataFrame(cells).infer_objects()
        # scikit-learn refuses column names of mixed types.
        mixed = frame is X and len(set(map(type, frame.columns))) > 1
        seen = frame.rename(columns=str) if mixed else X
        validation.validate_data(self, seen, reset=fitting, skip_check_array=True)
        if fitting:
            self._named, self._names = frame is X, list(frame.columns)
        return frame.set_axis(self._names, axis=1)

    def _fit(self, X: Any, y: np.ndarray, unlabeled: Any, **options: Any) -> Self:
        frame = self._frame(X, fitting=True)
        utils.check_consistent_length(frame, y)
        others = (
            self._frame(unlabeled) if unlabeled is not None and len(unlabeled) else None
        )
        both = (
            frame if others is None else pd.concat([frame, others], ignore_index=True)
        )
        # Joining categories of different values would make them plain objects.
        declared = frame.select_dtypes("category").columns
        self.encoder_ = tables.TableEncoder(
            both.astype(dict.fromkeys(declared, "category"))
        )
        x = self.encoder_.transform(frame)
        u = None if others is None else self.encoder_.transform(others)
        seed = int(utils.check_random_state(self.random_state).randint(2**31 - 1))
        names = ("units", "dropout", "learning_rate", "epochs")
        given = {n: getattr(self, n) for n in names if getattr(self, n) is not None}
        with _keeping_global_seed():
            plan = planning.plan(
                x,
                y,
                u,
                self._task,
                "table",
                None,
                self.effort,
                groups=options["groups"],
                seed=seed,
            )
            count, plan = averaging.share(plan, self.n_networks)
            self.plan_ = plan.replace(**(self.plan_changes or {}) | given)
            options |= {"plan": self.plan_, "verbose": self.verbose}
            networks = [
                training.train(x, y, u, seed=seed + n, **options) for n in range(count)
            ]
            self.model_ = averaging.average(networks, self.plan_)
        return self

    def transform_inputs(self, X: Any) -> np.ndarray:
        """Returns the rows of `X` as the numbers that `model_` takes."""
        validation.check_is_fitted(self, "model_")
        return self.encoder_.transform(self._frame(X))

    def _predict(self, X: Any) -> np.ndarray:
        x = self.transform_inputs(X)
        chunks = reading.read(x, labeled=False).chunks()
        return np.vstack([self._outputs(chunk) for (chunk,) in chunks], dtype="float64")

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        # Rows past the last full block of a matrix product are rounded differently.
        padded = np.pad(x, [(0, -len(x) % 96), (0, 0)])
        # Eagerly, since tracing takes longer than most tables do.
        return backend.to_numpy(self.model_(padded))[: len(x)]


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


class RecipeClassifier(base.ClassifierMixin, _Recipe):
    """A classifier for tables with text, categories, dates and gaps in them.

    Args:
        effort: `"fast"`, `"standard"` or `"best"`.
        n_networks: How many to train and average. By default four share the
            effort, unless it is `"fast"`, the table is large or there is pretraining.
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
        model_: The `keras.Model`. It takes what `transform_inputs` returns.
        plan_: The `hr.Plan` of each network in it.
        encoder_: Its `kinds` say how each column was read.

    Example:

    >>> table = pd.DataFrame({"sky": ["blue", "grey"] * 20, "wind": range(40)})
    >>> weather = RecipeClassifier(effort="fast").fit(table, ["dry", "wet"] * 20)
    >>> weather.predict(pd.DataFrame({"wind": [7], "sky": ["Grey"]})).tolist()
    ['wet']
    """

    _task = "classification"

    def __init__(
        self,
        *,
        effort: str = "standard",
        n_networks: int | None = None,
        units: Sequence[int] | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        plan_changes: dict[str, Any] | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        verbose: Any = 0,
    ) -> None:
        super().__init__(
            effort=effort,
            n_networks=n_networks,
            units=units,
            dropout=dropout,
            learning_rate=learning_rate,
            epochs=epochs,
            plan_changes=plan_changes,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        unlabeled: Any = None,
        groups: Any = None,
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
        options = {"sample_weight": sample_weight, "class_weight": weights}
        return self._fit(X, labels, unlabeled, groups=groups, **options)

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
    ) -> Self:
        """Trains on `X`, a DataFrame or an array. The rest is as in `hr.train`."""
        _check_targets(y)
        y = utils.check_array(y, ensure_2d=False, dtype="float64", input_name="y")
        self._row_shape = y.shape[1:]
        return self._fit(X, y, unlabeled, groups=groups, sample_weight=sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Returns predictions in the units and the shape of `y`."""
        found = self._predict(X)
        return found.reshape(-1, *self._row_shape)
