"""Checks that mixed precision trains as well as float32 on your hardware.

python examples/check_accelerator.py [TPU_NAME]
"""

import sys
import time

import keras
import numpy as np
from sklearn.datasets import load_digits

import hinton_recipes as hr

strategy = hr.distribute.get_strategy(*sys.argv[1:])
print(
    keras.backend.backend(), type(strategy).__name__, keras.distribution.list_devices()
)
x, y = load_digits(return_X_y=True)
order = np.random.default_rng(0).permutation(len(x))[:1792]
x, y = x[order].reshape(-1, 8, 8, 1), y[order]

policies = ["float32", "mixed_bfloat16"]
if len(sys.argv) == 1:  # A TPU has no float16.
    policies.append("mixed_float16")
errors = {}
for policy in policies:
    keras.config.set_dtype_policy(policy)
    start = time.perf_counter()
    with strategy.scope():
        model = hr.train(x[:256], y[:256], x[256:], effort="fast", seed=0, verbose=0)
    errors[policy] = 1 - model.evaluate(x[256:], y[256:], verbose=0)[1]
    seconds = time.perf_counter() - start
    print(f"{policy:<15} error {errors[policy]:.1%} in {seconds:.0f} s")

if max(errors.values()) > errors["float32"] + 0.02 or errors["float32"] > 0.1:
    sys.exit("Failed: these errors should all be small, and alike.")
print("Passed.")
