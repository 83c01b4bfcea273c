"""`hr.train` behind scikit-learn's interface."""

import contextlib
import dataclasses
import random
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import base, utils
from sklearn.utils import multiclass, validation

from hinton_recipes import backend
from hinton_recipes.data import reading
from hinton_recipes.estimators import networks, storage
from hinton_recipes.tables.encoder import TableEncoder, in_order
from hinton_recipes.training import recipe, run_data


@contextlib.contextmanager
def _keeping_global_seed() -> Iterator[None]:
    # Keras draws from Python's generator for every layer that it makes.
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class _Recipe(base.BaseEstimator):
    _task: ClassVar[str]

    effort: str = "standard"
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

    def _as_frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Returns `X` as a DataFrame, having checked it as scikit-learn does."""
        if isinstance(X, pd.DataFrame):
            utils.check_array(np.empty(X.shape, bool), estimator=self)
            # scikit-learn refuses column names of mixed types.
            is_mixed = len(set(map(type, X.columns))) > 1
            frame, X = X, X.rename(columns=str) if is_mixed else X
        else:
            cells = np.array(X, object) if isinstance(X, list) else X
            options = {"dtype": None, "ensure_all_finite": False, "estimator": self}
            frame = pd.DataFrame(utils.check_array(cells, **options)).infer_objects()
        validation.validate_data(self, X, reset=reset, skip_check_array=True)
        return frame

    def _as_in_fit(self, X: Any) -> pd.DataFrame:
        """Returns `X` with the columns of `fit`: by name, or else by position."""
        if isinstance(X, pd.DataFrame) and self._by_name:
            return in_order(X, self._names)
        return self._as_frame(X, reset=False).set_axis(self._names, axis=1)

    def _fit(self, X: Any, y: np.ndarray, unlabeled: Any, **options: Any) -> Self:
        frames = [self._as_frame(X, reset=True)]
        utils.check_consistent_length(frames[0], y)
        self._by_name: bool = isinstance(X, pd.DataFrame)
        self._names: list[Any] = list(frames[0].columns)
        if unlabeled is not None and len(unlabeled):
            frames.append(self._as_in_fit(unlabeled))
        # Joining categories of different values would make them plain objects.
        declared = dict.fromkeys(frames[0].select_dtypes("category"), "category")
        whole = pd.concat(frames, ignore_index=True).astype(declared)
        self.encoder_ = TableEncoder(whole)
        x, u = np.split(self.encoder_.transform(whole), [len(y)])
        with _keeping_global_seed():
            self._train(x, y, u, **options)
        return self

    def _train(
        self,
        x: Any,
        y: Any,
        unlabeled: Any,
        groups: Any,
        sample_weight: Any,
        class_weight: Any = None,
    ) -> None:
        seed = int(utils.check_random_state(self.random_state).randint(2**31 - 1))
        plan = recipe.plan(
            x,
            y,
            unlabeled,
            self._task,
            "table",
            effort=self.effort,
            groups=groups,
            seed=seed,
        )
        count, plan = networks.share(plan, self.n_networks)
        names = ("units", "dropout", "learning_rate", "epochs")
        given = {n: getattr(self, n) for n in names if getattr(self, n) is not None}
        self.plan_ = plan.replace(**(self.plan_changes or {}) | given)
        rows = run_data.read(x, y, unlabeled, sample_weight=sample_weight)
        self.model_ = networks.train(
            self.plan_, count, rows, groups, class_weight, self.verbose
        )

    def transform_inputs(self, X: Any) -> np.ndarray:
        """Returns the rows of `X` as the numbers that `model_` takes."""
        validation.check_is_fitted(self, "model_")
        return self.encoder_.transform(self._as_in_fit(X))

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


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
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

    class_weight: Any = None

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
