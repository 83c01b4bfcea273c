"""One script for one device, several, or several machines.

    python examples/distributed.py              whatever is configured
    python examples/distributed.py --workers 2  starts two workers on this machine
    python examples/distributed.py --tpu local  on a TPU VM; not yet run on one

If it is killed, run it again: it goes on from its last epoch.
"""

import argparse
import json
import os
import subprocess
import sys

import keras
from sklearn.datasets import load_digits

import hinton_recipes as hr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--workers", type=int)
parser.add_argument("--port", type=int, default=23456, help="the first worker's")
parser.add_argument("--tpu")
arguments = parser.parse_args()

if arguments.workers:
    cluster = {
        "worker": [f"127.0.0.1:{arguments.port + n}" for n in range(arguments.workers)]
    }
    workers = []
    for index in range(arguments.workers):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        environment = os.environ | {"TF_CONFIG": json.dumps(config)}
        workers.append(subprocess.Popen([sys.executable, __file__], env=environment))
    sys.exit(max(abs(worker.wait()) for worker in workers))

# With a TPU's name, this is a `tf.distribute.TPUStrategy`.
strategy = hr.distribute.get_strategy(arguments.tpu)
if arguments.tpu:
    keras.config.set_dtype_policy("mixed_bfloat16")

x, y = load_digits(return_X_y=True)
index = json.loads(os.environ.get("TF_CONFIG", "{}")).get("task", {}).get("index", 0)
# A folder for each worker, since each one writes its own backup.
backup = keras.callbacks.BackupAndRestore(f"backup_{index}", double_checkpoint=True)
with strategy.scope():
    model = hr.train(
        x[:100], y[:100], x[100:1400], effort="fast", callbacks=[backup], verbose=0
    )

_, accuracy = model.evaluate(x[1400:1784], y[1400:1784], verbose=0)
print(f"Worker {index}, {type(strategy).__name__}: accuracy {accuracy:.1%}")
