"""Stores each cell of the benchmarks as a line of JSON, with where it came from."""

import datetime
import functools
import json
import os
import pathlib
import platform
import subprocess
import timeit
from importlib.metadata import version

import keras
import numpy as np

HERE = pathlib.Path(__file__).parent


def _git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=HERE, text=True).strip()


@functools.cache
def _origin():
    is_changed = bool(_git("status", "--porcelain", "../hinton_recipes"))
    lines = pathlib.Path("/proc/cpuinfo").read_text().splitlines()
    processor = next(line.split(": ")[1] for line in lines if "model name" in line)
    square = np.ones((2048, 2048), "float32")
    seconds = min(timeit.repeat(lambda: square @ square, number=1, repeat=10))
    libraries = (f"{n} {version(n)}" for n in ("keras", keras.backend.backend()))
    return {
        "commit": _git("rev-parse", "--short", "HEAD") + " and changes" * is_changed,
        "processor": processor,
        "cores": os.process_cpu_count(),
        "gflops": round(2 * 2048**3 / seconds / 1e9),
        "software": ", ".join([f"Python {platform.python_version()}", *libraries]),
    }


def _rounded(value):
    return float(f"{value:.5g}") if isinstance(value, float | np.number) else value


def _text(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


class Store:
    """A file of cells. Several processes may add to it at once."""

    def __init__(self, path):
        self.path = path

    def _lines(self):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return list(map(json.loads, lines))

    def of(self, suite):
        """Returns a suite's cells, by their set and way."""
        return {(c["set"], c["way"]): c for c in self._lines() if c["suite"] == suite}

    def has(self, suite, name):
        return any(key[0] == name for key in self.of(suite))

    def add(self, suite, name, cells):
        """Stores all the ways of one set."""
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="minutes")
        lines = [
            {"suite": suite, "set": name, "way": way}
            | {key: _rounded(value) for key, value in cell.items()}
            | {"time": now, **_origin()}
            for way, cell in cells.items()
        ]
        with self.path.open("a") as file:
            file.write(_text(lines))

    def drop(self, suite, names):
        """Forgets these sets of a suite, or with `None` all. Nothing else may run."""
        kept = [
            cell
            for cell in self._lines()
            if cell["suite"] != suite or (names and cell["set"] not in names)
        ]
        self.path.write_text(_text(kept))
