"""Writes stored results into the manual and the README.

A table stands between the comments `<!-- its name -->` and `<!-- end -->`.
"""

import pathlib
import re

import numpy as np

ROOT = pathlib.Path(__file__).parent.parent
OURS = ("Standard", "Fast")
# The README's rows.
KINDS = {
    "own_networks": "Twelve users' networks, as `model=`",
    "raw_tables": "Twelve raw tables (100 times the loss)",
    "clean_tables": "Nine clean tables",
    "series": "Sixteen sets of series",
    "forecasts": "Three forecasts (100 times the squared error)",
    "sounds": "Sounds, and digits of new speakers",
    "few_pictures": "Three sets of 1,000 pictures",
    "backbone": "Photos, on a ResNet-18",
}


def _number(value, digits):
    places = digits - 1 - int(np.floor(np.log10(value or 1)))
    return f"{value:,.{max(places, 0)}f}"


def text(cell):
    """Returns a cell as the tables show it."""
    score = _number(cell["value"], 3) if "value" in cell else ""
    score += f" ± {_number(cell['spread'], 2)}" if "spread" in cell else ""
    seconds = f"{_number(cell['seconds'], 2)} s" if "seconds" in cell else ""
    return ", ".join(filter(None, (score, seconds, cell.get("note"))))


def _markdown(heading, *rows):
    lines = ["| " + " | ".join(row) + " |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def _ways(cells):
    return list(dict.fromkeys(way for _, way in cells))


def _mean(suite, cells, way):
    column, mean = [cells[name, way] for name in suite.sets], suite.mean or np.mean
    keys = {"value", "seconds"} & set(column[0])
    return {key: mean([cell[key] for cell in column]) for key in keys}


def table(suite, cells):
    """Returns a suite's table."""
    ways = _ways(cells)
    rows = [[n, *(text(cells.get((n, way), {})) for way in ways)] for n in suite.sets]
    if suite.mean:
        label = "Geometric mean" if "geometric" in suite.mean.__name__ else "Mean"
        rows.append([label, *(text(_mean(suite, cells, way)) for way in ways)])
    return _markdown([suite.heading, *ways], *rows)


def headline(suite, cells):
    """Returns a suite's row of the README: ours, and the peer of the least error."""
    means = {way: _mean(suite, cells, way) for way in _ways(cells)}
    peer = min(means.keys() - OURS, key=lambda way: means[way]["value"])
    losses = sum(
        cells[name, OURS[0]]["value"] > cells[name, peer]["value"]
        for name in suite.sets
    )
    return [
        KINDS[suite.name],
        *(text(means[way]) for way in OURS),
        f"{text(means[peer])} ({peer})",
        f"{losses} of {len(suite.sets)}",
    ]


def _machines(cells):
    speeds = {}
    for cell in cells:
        machine = f"{cell['cores']} cores of an {cell['processor']}, {cell['software']}"
        speeds.setdefault(machine, []).append(cell["gflops"])
    return "\n".join(
        f"- {machine}. NumPy's matrix product reaches {np.median(found):.0f} GFLOP/s."
        for machine, found in speeds.items()
    )


def _draw_speed(cells):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    for (name, way), cell in cells.items():
        if "curve" in cell:
            curve = np.transpose(cell["curve"])
            axes.plot(*curve, ".-", color="grey", label=f"{way}, by epoch")
        else:
            label = f'hr.train(effort="{way.lower()}")'
            axes.plot(cell["seconds"], cell["value"], "o", label=label)
        axes.set(xlabel="seconds", ylabel="test error (%)", title=name)
    axes.set(xlim=0, ylim=0)
    axes.legend()
    figure.savefig(ROOT / "docs/speed.png", dpi=110)


def fill(page, name, content):
    """Puts `content` in the place that a page keeps for `name`."""
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    new, count = place.subn(lambda m: f"{m[1]}\n{content}\n\n{m[2]}", page.read_text())
    if count != 1:
        raise ValueError(f"{page} needs one `<!-- {name} -->`, and has {count}.")
    page.write_text(new)


def write(suites, store):
    """Writes the tables of those suites that have results for all their sets."""
    page, rows, timed = ROOT / "docs/benchmarks.md", {}, []
    for suite in suites:
        if not all(store.has(suite.name, name) for name in suite.sets):
            continue
        cells = store.of(suite.name)
        fill(page, suite.name, table(suite, cells))
        timed += list(cells.values()) * suite.is_timed
        if suite.name in KINDS:
            rows[suite.name] = headline(suite, cells)
        if suite.name == "time_to_error":
            _draw_speed(cells)
    fill(page, "machines", _machines(timed))
    heading = ["Data", *OURS, "Best peer", "Sets where standard loses"]
    rows = [rows[name] for name in KINDS if name in rows]
    fill(ROOT / "README.md", "results", _markdown(heading, *rows))
