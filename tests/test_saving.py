import numpy as np
from cases import bars, blobs, predict, run_python, small, tones

import hinton_recipes as hr

RELOAD = """
import pathlib, keras, numpy as np, hinton_recipes
for path in pathlib.Path().glob("*.keras"):
    x = np.load(path.with_suffix(".npy"))
    y = keras.saving.load_model(path)(x)
    np.save(path.with_suffix(".out.npy"), keras.ops.convert_to_numpy(y))
"""


def test_every_kind_of_model_reloads_in_a_fresh_process(tmp_path):
    table, classes = blobs()
    table[::7, 0] = np.nan
    walks = np.random.default_rng(0).normal(size=(99, 9, 2)).cumsum(axis=1)
    planned = {
        "table": (table, hr.plan(table, classes)),
        "binary": (table, hr.plan(table, classes > 0)),
        "regression": (table, hr.plan(table, table[:, 1:3])),
        "image": (bars()[0], hr.plan(*bars())),
        "audio": (tones()[0], hr.plan(*tones(), sample_rate=8000)),
        "forecast": (walks[:, :-1], hr.plan(walks[:, :-1], walks[:, -1])),
    }
    models = {
        name: (x, hr.build(small(plan), metrics=["auc"] if name == "binary" else None))
        for name, (x, plan) in planned.items()
    }
    models["mlp"] = (table[1:7], hr.models.dropout_mlp((6,), 2, 10, max_norm=3))
    for name, (x, model) in models.items():
        np.save(tmp_path / f"{name}.npy", x[:4].astype("float32"))
        model.save(tmp_path / f"{name}.keras")

    run_python("-c", RELOAD, cwd=tmp_path)

    for name, (x, model) in models.items():
        found = np.load(tmp_path / f"{name}.out.npy")
        np.testing.assert_allclose(found, predict(model, x[:4]), rtol=1e-5, atol=1e-6)
