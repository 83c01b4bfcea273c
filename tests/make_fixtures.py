"""Stores this version's models and plans, which every later release must open.

Run it once for a release that changes a saved format. Never rewrite an old folder.
"""

import json
import pathlib

import numpy as np
from cases import KINDS, predict, small

import hinton_recipes as hr

if __name__ == "__main__":
    folder = pathlib.Path(__file__).with_name("fixtures") / hr.__version__
    folder.mkdir(parents=True)
    for name in ("table", "regression", "image", "audio", "forecast"):
        x, y, planned = KINDS[name]()
        plan = small(hr.plan(x, y, **planned, seed=0), units=(8, 8), epochs=1)
        plan = plan.replace(filters=(4,) * len(plan.filters))
        metrics = ["auc"] if name == "image" else None
        model = hr.train(x, y, plan=plan, metrics=metrics, verbose=0)
        x, y = x[:4].astype("float32"), y[:4].astype("float32")
        model.save(folder / f"{name}.keras")
        np.savez_compressed(folder / name, x, y, predict(model, x))
        (folder / f"{name}.json").write_text(json.dumps(plan.get_config(), indent=1))
