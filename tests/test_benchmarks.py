"""The benchmarks' store and pages, on a suite whose results are made up."""

import importlib
import pathlib
import statistics

import pytest

ROOT = pathlib.Path(__file__).parent.parent


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("run")


def test_the_manual_has_a_place_for_every_suite(run):
    page = (ROOT / "docs" / "benchmarks.md").read_text()

    assert not [name for name in run.SUITES if f"<!-- {name} -->" not in page]


def test_a_stopped_run_goes_on_and_then_writes_the_pages(run, monkeypatch, tmp_path):
    calls, errors = [], {"a": (1, 4, 9), "b": (4, 1, 1)}

    @run.harness.suite("Set", errors, statistics.geometric_mean)
    def series(folder, name):
        calls.append(name)
        if calls == ["a", "b"]:
            raise KeyboardInterrupt
        pairs = zip(("Standard", "Fast", "Peer"), errors[name], strict=True)
        return {way: lambda n=n: {"value": n, "seconds": 5} for way, n in pairs}

    places = "<!-- machines -->\n<!-- end -->\n<!-- series -->\nold\n<!-- end -->"
    (tmp_path / "docs").mkdir()
    (page := tmp_path / "docs" / "benchmarks.md").write_text(places)
    (readme := tmp_path / "README.md").write_text("<!-- results -->\n<!-- end -->")
    monkeypatch.setattr(run, "SUITES", {"series": series})
    monkeypatch.setattr(run.pages, "ROOT", tmp_path)
    monkeypatch.setattr(run.results, "HERE", tmp_path)
    machine = {"cores": 2, "processor": "x", "software": "y", "gflops": 1}
    monkeypatch.setattr(run.results, "_origin", lambda: machine)
    monkeypatch.setattr(run.budget, "seconds_to_train", lambda *_: 0)
    monkeypatch.setattr("sys.argv", ["run.py", "data", "series"])

    with pytest.raises(KeyboardInterrupt):
        run.main()
    run.main()

    assert calls == ["a", "b", "b"]
    assert "old" not in page.read_text()
    assert "| a | 1.00, 5.0 s | 4.00, 5.0 s | 9.00, 5.0 s |" in page.read_text()
    assert "| 2.00, 5.0 s | 3.00, 5.0 s (Peer) | 1 of 2 |" in readme.read_text()
