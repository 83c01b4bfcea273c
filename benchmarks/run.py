"""Runs the benchmarks that have no stored result yet, and writes the manual's tables.

docs/benchmarks.md says what they need.
"""

import argparse
import collections
import os
import pathlib
from statistics import geometric_mean

import budget
import few_labels
import harness
import keras
import own_network
import pages
import pictures
import results
import series
import speed
import tables
import tuning

SUITES = {
    suite.name: suite
    for module in (
        own_network,
        tables,
        series,
        pictures,
        speed,
        budget,
        few_labels,
        tuning,
    )
    for suite in vars(module).values()
    if isinstance(suite, harness.Suite)
}
# The short form: each suite's way, and its sets if it does not take them all.
SHORT = {
    **dict.fromkeys(("own_networks", "raw_tables", "clean_tables"), ("Fast", None)),
    **dict.fromkeys(("series", "forecasts", "sounds", "few_pictures"), ("Fast", None)),
    "backbone": ("Fast", None),
    "few_labels": ("Unlabelled too", ("pendigits", "japanese_vowels")),
}


def measure(suite, folder, name, only_way=None):
    """Runs a set's ways, or only one, and returns their cells."""
    cells = {}
    for way, run in suite.ways(folder, name).items():
        if only_way in (None, way):
            cells[way] = cell = run()
            if not suite.is_timed:
                cell.pop("seconds", None)
            print(f"{suite.name}: {name}, {way}: {pages.text(cell)}", flush=True)
            keras.backend.clear_session()
    return cells


def compare_short(runs, folder, store):
    """Prints each suite's error over the stored one, and stores any that is new."""
    ratios = collections.defaultdict(list)
    for suite, name in runs:
        way = SHORT[suite.name][0]
        cells = measure(suite, folder, name, way)
        if stored := store.of(suite.name).get((name, way)):
            # Plus one, since an error may be zero.
            ratios[suite.name].append((cells[way]["value"] + 1) / (stored["value"] + 1))
        else:
            store.add(suite.name, name, cells)
    means = {name: geometric_mean(found) for name, found in ratios.items()}
    means |= {"all": geometric_mean(means.values())} if means else {}
    for name, mean in means.items():
        print(f"{name}: {mean:.3f} times the stored error")


def arguments():
    """Returns the command line, and the suite and set of each run that it asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("data", type=pathlib.Path, help="the folder of data sets")
    option("suites", nargs="*", choices=SUITES, help="by default, all")
    option("--only", nargs="+", metavar="SET", help="some of the suites' sets")
    option("--again", action="store_true", help="discard their stored results first")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--validation", action="store_true", help="score training rows; store none")
    form("--short", action="store_true", help="compare with the last short run")
    asked = parser.parse_args()
    sets = {name: suite.sets for name, suite in SUITES.items()}
    if asked.short:
        sets = {name: some or sets[name] for name, (_, some) in SHORT.items()}
    runs = [
        (SUITES[suite], name)
        for suite in asked.suites or sets
        for name in sets.get(suite, ())
        if not asked.only or name in asked.only
    ]
    found = {word for suite, name in runs for word in (suite.name, name)}
    if unknown := {*asked.suites, *(asked.only or ())} - found:
        parser.error(f"there is nothing to run for {sorted(unknown)}")
    needed = ["BACKBONE"] + ["PEERS_PYTHON"] * (not asked.short)
    if not asked.suites and (missing := set(needed) - os.environ.keys()):
        parser.error(f"set {' and '.join(missing)} first")
    return asked, runs


def main():
    asked, runs = arguments()
    folder = harness.Folder(asked.data, asked.validation or asked.short)
    store = results.Store(results.HERE / f"{'short' if asked.short else 'whole'}.jsonl")
    if asked.again and not asked.validation:
        for suite in {suite.name for suite, _ in runs}:
            store.drop(suite, asked.only)
    budget.seconds_to_train(*budget.table(200))  # A process's first call imports.
    if asked.short:
        compare_short(runs, folder, store)
    elif asked.validation:
        for suite, name in runs:
            measure(suite, folder, name)
    else:
        for suite, name in runs:
            if not store.has(suite.name, name):
                store.add(suite.name, name, measure(suite, folder, name))
        pages.write(SUITES.values(), store)


if __name__ == "__main__":
    main()
