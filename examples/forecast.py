"""Forecasts Mauna Loa's weekly CO2 half a year ahead, from the last two years.

The series (Keeling and Whorf) comes with statsmodels. It has a trend, seasons and gaps.
"""

import numpy as np
from matplotlib import pyplot
from statsmodels.datasets import co2

import hinton_recipes as hr

STEPS, AHEAD, YEAR = 104, 26, 52
series = co2.load().data["co2"]

windows = np.lib.stride_tricks.sliding_window_view(series, STEPS + AHEAD)[..., None]
x, y = windows[:, :STEPS], windows[:, STEPS:]
# Inputs may have gaps, but targets may not.
known = np.flatnonzero(np.isfinite(y).all(axis=(1, 2)))
training, test = known[: -8 * YEAR - AHEAD], known[-8 * YEAR :]

model = hr.train(x[training], y[training], effort="fast", seed=0, verbose=0)

forecasts = model.predict(x[test], verbose=0)
last_year = x[test, -YEAR : AHEAD - YEAR] + x[test, -1:] - x[test, -YEAR - 1, None]
for name, guess in {"hr.train": forecasts, "last year's course": last_year}.items():
    print(f"RMSE, {name}: {np.sqrt(np.mean((guess - y[test]) ** 2)):.2f} ppm")

figure, axes = pyplot.subplots(figsize=(8, 3), layout="constrained")
axes.plot(series.iloc[test[0] :], color="0.6", label="measured")
for row, forecast in zip(test[::YEAR], forecasts[::YEAR], strict=True):
    weeks = series.index[row + STEPS : row + STEPS + AHEAD]
    axes.plot(weeks, forecast, color="C3", label="forecast" if row == test[0] else None)
axes.set_ylabel("CO2 (ppm)")
axes.legend()
figure.savefig("forecast.png")
print("Saved forecast.png")
