"""Runs the benchmarks that have no stored result yet, and writes the manual's tables.

docs/benchmarks.md says what they need.
"""

import argparse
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


def measured(suite, folder, names, is_wanted):
    """Yields the set, the way and the cell of each run that is wanted."""
    for name in suite.sets:
        if names and name not in names:
            continue
        for way, run in suite.ways(folder, name).items():
            if is_wanted(name, way):
                cell = run()
                if not suite.is_timed:
                    cell.pop("seconds", None)
                print(f"{suite.name}: {name}, {way}: {pages.text(cell)}", flush=True)
                yield name, way, cell
                keras.backend.clear_session()


def run_whole(suite, folder, names, store):
    """Adds to `store` the cells that it lacks."""
    stored = store.of(suite.name)
    for found in measured(suite, folder, names, lambda *key: key not in stored):
        store.add(suite.name, *found)


def run_short(suite, folder, store):
    """Returns each error over the stored one. Those that `store` lacks are added."""
    (wanted, names), stored, ratios = SHORT[suite.name], store.of(suite.name), []
    for name, way, cell in measured(suite, folder, names, lambda _, w: w == wanted):
        if (name, way) not in stored:
            store.add(suite.name, name, way, cell)
            continue
        # Plus one, since an error may be zero.
        ratios.append((cell["value"] + 1) / (stored[name, way]["value"] + 1))
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("data", type=pathlib.Path, help="the folder of data sets")
    option("suites", nargs="*", choices=SUITES, help="by default, all")
    option("--only", nargs="+", metavar="SET", help="some of the suites' sets")
    option("--again", action="store_true", help="discard their stored results first")
    option("--validation", action="store_true", help="score training rows; store none")
    option("--short", action="store_true", help="compare with the last short run")
    asked = parser.parse_args()
    folder = harness.Folder(asked.data, asked.validation or asked.short)
    store = results.Store(results.HERE / f"{'short' if asked.short else 'whole'}.jsonl")
    names = asked.suites or (SHORT if asked.short else SUITES)
    budget.seconds_to_train(*budget.table(200))  # A process's first call imports.
    ratios = {}
    for suite in map(SUITES.get, names):
        if asked.validation:
            list(measured(suite, folder, asked.only, lambda *_: True))
            continue
        if asked.again:
            store.drop(suite.name, asked.only or suite.sets)
        if not asked.short:
            run_whole(suite, folder, asked.only, store)
        elif found := run_short(suite, folder, store):
            ratios[suite.name] = geometric_mean(found)
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.3f} times the stored error")
    if ratios:
        print(f"All: {geometric_mean(ratios.values()):.3f}")
    if not folder.validation:
        pages.write(SUITES.values(), store)


if __name__ == "__main__":
    main()
