"""Series, forecasts and sounds, beside the specialists, with nothing set by hand.

Set AEON_PYTHON to the Python of an environment that has aeon and torch. The sounds need
`pip install soundfile`. `DATA` holds `series/*.npz`, `forecast/` and `esc10.zip`.
"""

import io
import time
import zipfile

import harness
import numpy as np
import pandas as pd
from sklearn import linear_model, model_selection

import hinton_recipes as hr


def _ours(data, **options):
    """Returns predictions, and the seconds and CPU seconds to train and predict."""
    start, cpu = time.perf_counter(), time.process_time()
    model = hr.train(data.x, data.y, seed=0, verbose=0, **options)
    found = model.predict(data.x_test, verbose=0)
    return found, time.perf_counter() - start, time.process_time() - cpu


def sets(folder):
    for path in sorted(folder.path.glob("series/*.npz")):
        x, y, x_test, y_test = (
            np.load(path)[f"{a}_{part}"] for part in ("train", "test") for a in "xy"
        )
        if folder.validation:
            x, x_test, y, y_test = model_selection.train_test_split(
                x, y, test_size=1 / 3, stratify=y, random_state=0
            )
        yield path.stem, harness.Data(x, y, x_test, y_test)


def sixteen(folder):
    rows, every = [], dict(sets(folder))
    peers = harness.in_own_environment("aeon", *(data[:3] for data in every.values()))
    for number, (name, data) in enumerate(every.items()):
        runs = peers[number] if peers else {}
        for effort in ("standard", "fast"):
            found, *times = _ours(data, effort=effort)
            runs[effort] = found.argmax(axis=1), *times
        for who, (classes, *times) in runs.items():
            rows.append((name, who, 100 * np.mean(classes != data.y_test), *times))
        print(
            name,
            *("| {} {:.1f}, {:.1f} s".format(*r[1:4]) for r in rows[-len(runs) :]),
            flush=True,
        )
    table = pd.DataFrame(
        rows, columns=["set", "who", "error", "seconds", "CPU seconds"]
    )
    print(table.groupby("who").mean(numeric_only=True).round(2))


def windows(folder):
    """Yields each series as windows, standardized by its training part."""
    for name, steps, ahead in (
        ("ETTh1.csv.gz", 336, 96),
        ("sunspots_monthly.csv", 132, 12),
        ("airline_passengers.csv", 24, 6),
    ):
        values = pd.read_csv(folder.path / "forecast" / name).iloc[:, 1:].to_numpy()
        end = stop = len(values)
        for _ in range(1 + folder.validation):
            end, stop = end * 3 // 4, end
        start = end
        if name.startswith("ETT"):  # The usual months, of which four validate.
            end = 8640
            start, stop = (8640, 11_520) if folder.validation else (11_520, 14_400)
        values = (values - values[:end].mean(axis=0)) / values[:end].std(axis=0)
        every = np.lib.stride_tricks.sliding_window_view(
            values.astype("float32"), steps + ahead, 0
        ).swapaxes(1, 2)
        parts = (
            every[: end - steps - ahead + 1],
            every[start - steps : stop - steps - ahead + 1],
        )
        yield name, harness.Data(*(a for p in parts for a in np.split(p, [steps], 1)))


def _ridge(data):
    """One fit, shared by the channels."""
    x, y, x_test = (a.swapaxes(1, 2).reshape(-1, a.shape[1]) for a in data[:3])
    fit = linear_model.RidgeCV(np.logspace(-3, 5, 17)).fit(x.astype("float64"), y)
    return fit.predict(x_test).reshape(len(data.x_test), -1, y.shape[1]).swapaxes(1, 2)


def forecasts(folder):
    for name, data in windows(folder):
        runs = {effort: _ours(data, effort=effort) for effort in ("standard", "fast")}
        runs["ridge"] = harness.timed(_ridge, data)
        for who, (found, seconds, *_) in runs.items():
            error = np.square(found - data.y_test).mean()
            print(f"{name:<24}{who:<10}{error:8.4f}{seconds:6.0f} s", flush=True)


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
    for held in [[1], [2], [3]] if folder.validation else [[4, 5]]:
        out = np.isin(fold, held)
        yield (
            held,
            harness.Data(x[(fold < 4) & ~out], y[(fold < 4) & ~out], x[out], y[out]),
        )


def sounds(folder):
    for held, data in esc10(folder):
        for effort in ("standard", "fast"):
            found, seconds, _ = _ours(data, sample_rate=16_000, effort=effort)
            harness.report(
                f"ESC-10, folds {held}, {effort}", data.error(found), seconds
            )


def by_speaker(folder):
    file, parts = folder.arrays("fsdd"), ("train", "test")[: 2 - folder.validation]
    x, y, who = (
        np.concatenate([file[f"{name}_{part}"] for part in parts])
        for name in ("x", "y", "speaker")
    )
    for speaker in np.unique(who):
        out = who == speaker
        yield speaker, harness.Data(x[~out], y[~out], x[out], y[out])


def speakers(folder):
    errors = [
        harness.score(f"fsdd, speaker {speaker} held out", data, sample_rate=8000)
        for speaker, data in by_speaker(folder)
    ]
    print(f"Mean: {np.mean(errors):.2f}")


def others(folder):
    harness.score("fsdd", folder.load("fsdd"), sample_rate=8000)
    for name in ("japanese_vowels", "basic_motions"):
        harness.score(name, folder.load(name))


if __name__ == "__main__":
    harness.main(__doc__, sixteen, forecasts, sounds, speakers, others)
