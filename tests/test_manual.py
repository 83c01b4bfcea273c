"""The manual's `python` blocks run. Blocks marked `py` are only sketches."""

import inspect
import pathlib
import re
import runpy

import keras
import pytest
from cases import bars, small

import hinton_recipes as hr

ROOT = pathlib.Path(__file__).parent.parent
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def short_runs(monkeypatch, tmp_path):
    plan = hr.planning.make_plan
    monkeypatch.setattr(hr.planning, "make_plan", lambda *a, **k: small(plan(*a, **k)))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_a_pages_code_runs_and_makes_a_model(page):
    names = {}

    exec("\n".join(BLOCK.findall(page.read_text())), names)

    assert names["model"].built


def test_the_api_reference_has_every_public_name():
    listed = set(re.findall(r"::: (\S+)", (ROOT / "docs" / "api.md").read_text()))

    def names_in(module):
        for name in module.__all__:
            found = getattr(module, name, None)  # One is only for TensorFlow.
            if inspect.ismodule(found):
                yield from names_in(found)
            else:
                yield f"{module.__name__}.{name}"

    assert not set(names_in(hr)) - listed


def test_the_quickstart_beats_a_plain_network_and_saves_its_picture(
    capsys, monkeypatch, tmp_path
):
    monkeypatch.setattr(hr.planning, "make_plan", hr.planning.planner.make_plan)

    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))

    plain, ours = map(
        float, re.findall(r"Test error.*: (.*)%", capsys.readouterr().out)
    )
    assert ours < plain
    assert (tmp_path / "filters.png").stat().st_size > 5000


def test_the_csv_example_predicts_the_rows_without_a_target(capsys, monkeypatch):
    rows = [
        f"{n}, {n % 2 * 9}.5, {('None', 'Some.', ' none', 'some')[n % 4]}"
        for n in range(80)
    ]
    pathlib.Path("rows.csv").write_text(
        "\n".join(["id, size, Risk", *rows, "80, 0.5,"])
    )
    monkeypatch.setattr(
        "sys.argv", ["csv_file.py", "rows.csv", "risk", "--effort=fast"]
    )

    runpy.run_path(str(ROOT / "examples" / "csv_file.py"))

    printed = capsys.readouterr().out
    assert "80 labelled rows and 1 unlabelled" in printed
    assert "'accuracy': 1.0" in printed
    assert re.search(r"80 +None", printed)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="it is tf.data")
def test_the_photo_example_saves_a_model_with_names_and_draws_its_mistakes(
    capsys, monkeypatch, tmp_path
):
    for number, (picture, label) in enumerate(zip(*bars(40), strict=True)):
        (folder := tmp_path / "photos" / "ab"[label]).mkdir(parents=True, exist_ok=True)
        keras.utils.save_img(folder / f"{number}.png", picture[..., None], scale=False)
    keras.utils.set_random_seed(0)
    stack = [keras.Input((8, 8, 3)), keras.layers.Conv2D(16, 3, activation="relu")]
    keras.Sequential(stack).save("backbone.keras")
    options = ["--size=12", "--effort=fast", "--backbone=backbone.keras"]
    monkeypatch.setattr("sys.argv", ["photo_folders.py", "photos", *options])

    runpy.run_path(str(ROOT / "examples" / "photo_folders.py"))

    assert "Held-out accuracy: 100.0%" in capsys.readouterr().out
    assert hr.class_names(keras.saving.load_model("photos.keras")) == ["a", "b"]
    assert (tmp_path / "mistakes.png").exists()
