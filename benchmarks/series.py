"""Series, forecasts and sounds, beside the specialists.

`DATA` holds `series/*.npz`, `forecast/` and `esc10.zip`, which needs `soundfile`.
"""

import io
import zipfile
from statistics import fmean, geometric_mean

import harness
import keras
import numpy as np
import pandas as pd
from harness import Data, suite
from sklearn import linear_model, model_selection

SERIES = (
    *("ACSF1", "ArrowHead", "Beef", "CricketX", "ECG200", "ECGFiveDays", "Epilepsy"),
    *("GunPoint", "Ham", "Handwriting", "Libras", "MedicalImages", "MoteStrain"),
    *("NATOPS", "PowerCons", "SwedishLeaf"),
)
# Each one's file, and its steps in and ahead.
FORECASTS = {
    "ETTh1, seven channels": ("ETTh1.csv.gz", 336, 96),
    "Monthly sunspots": ("sunspots_monthly.csv", 132, 12),
    "Airline passengers": ("airline_passengers.csv", 24, 6),
}
NEW_SPEAKERS = {f"Spoken digits, new speakers {n} and {n + 1}": n for n in (1, 3, 5)}
SAMPLE_RATES = {"fsdd": 8000, "esc10": 16_000}


@suite("Set", SERIES, fmean)
def series(folder, name):
    data = folder._replace(validation=False).load(name)
    if folder.validation:
        x, x_test, y, y_test = model_selection.train_test_split(
            data.x, data.y, test_size=1 / 3, stratify=data.y, random_state=0
        )
        data = Data(x, y, x_test, y_test)
    return harness.efforts(data) | {
        peer: harness.peer(data.error, "aeon", peer, *data[:3])
        for peer in ("MiniRocket", "MultiRocketHydra")
    }


def _windows(folder, file, steps, ahead):
    """Returns a series as windows, standardized by its training part."""
    values = pd.read_csv(folder.path / "forecast" / file).iloc[:, 1:].to_numpy()
    end = stop = len(values)
    for _ in range(1 + folder.validation):
        end, stop = end * 3 // 4, end
    start = end
    if file.startswith("ETT"):  # The usual months, of which four validate.
        end = 8640
        start, stop = (8640, 11_520) if folder.validation else (11_520, 14_400)
    values = (values - values[:end].mean(axis=0)) / values[:end].std(axis=0)
    every = np.lib.stride_tricks.sliding_window_view(
        values.astype("float32"), steps + ahead, 0
    ).swapaxes(1, 2)
    last = steps + ahead - 1
    parts = every[: end - last], every[start - steps : stop - last]
    return Data(*(a for p in parts for a in np.split(p, [steps], 1)), "regression")


def _ridge(data):
    """One fit, shared by the channels."""
    x, y, x_test = (a.swapaxes(1, 2).reshape(-1, a.shape[1]) for a in data[:3])
    fit = linear_model.RidgeCV(np.logspace(-3, 5, 17)).fit(x.astype("float64"), y)
    return fit.predict(x_test).reshape(len(data.x_test), -1, y.shape[1]).swapaxes(1, 2)


@suite("Series", FORECASTS, geometric_mean)
def forecasts(folder, name):
    data = _windows(folder, *FORECASTS[name])

    def score(found):
        return 100 * np.square(found - data.y_test).mean()

    return harness.efforts(data, score) | {"Ridge": harness.scored(score, _ridge, data)}


def esc10(folder):
    import soundfile

    archive = zipfile.ZipFile(folder.path / "esc10.zip")
    names = [name for name in archive.namelist() if name.endswith(".ogg")]
    clips = [
        soundfile.read(io.BytesIO(archive.read(n)), dtype="float32")[0] for n in names
    ]
    longest = max(map(len, clips))
    x = np.stack([np.pad(clip, (0, longest - len(clip))) for clip in clips])
    y = np.unique([name.split("/")[2] for name in names], return_inverse=True)[1]
    fold = np.array([int(name.split("/")[3][0]) for name in names])
    trained, tested = (
        (fold < 3, fold == 3) if folder.validation else (fold < 4, fold > 3)
    )
    return Data(x[trained], y[trained], x[tested], y[tested])


def _new_speakers(folder, first):
    file, parts = folder.arrays("fsdd"), ("train", "test")
    x, y, who = (
        np.concatenate([file[f"{name}_{part}"] for part in parts])
        for name in ("x", "y", "speaker")
    )
    place = (np.unique(who, return_inverse=True)[1] + 1 - first) % 6
    trained, tested = (
        (place > 2, place == 2) if folder.validation else (place > 1, place < 2)
    )
    return Data(x[trained], y[trained], x[tested], y[tested])


def _log_mel(clips, rate):
    """Returns 40 bands every 10 ms, of clips that are divided by their peaks."""
    clips = clips.reshape(len(clips), -1).astype("float32")
    layer = keras.layers.MelSpectrogram(
        512, rate // 100, rate // 40, sampling_rate=rate, num_mel_bins=40
    )
    frames = layer(clips / abs(clips).max(axis=1, keepdims=True))
    return keras.ops.convert_to_numpy(frames).swapaxes(1, 2)


@suite("Data", ("ESC-10", *NEW_SPEAKERS), fmean)
def sounds(folder, name):
    if name in NEW_SPEAKERS:
        data, rate = _new_speakers(folder, NEW_SPEAKERS[name]), SAMPLE_RATES["fsdd"]
    else:
        data, rate = esc10(folder), SAMPLE_RATES["esc10"]

    def rocket():
        (x, x_test), seconds = harness.timed(
            lambda: [_log_mel(clips, rate) for clips in (data.x, data.x_test)]
        )
        cell = harness.peer(data.error, "aeon", "MiniRocket", x, data.y, x_test)()
        return cell | {"seconds": cell["seconds"] + seconds}

    return harness.efforts(data, sample_rate=rate) | {"MiniRocket": rocket}
