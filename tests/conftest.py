import gc
import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
# The tests' networks are tiny, so compiling them and idle threads are most of the time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

if os.environ.get("KERAS_BACKEND") in ("jax", "torch"):
    sys.modules["tensorflow"] = None  # As if it were not installed.

import keras
import numpy as np
import pytest

import hinton_recipes as hr

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0],
        [tf.config.LogicalDeviceConfiguration()] * 2,
    )
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})

collect_ignore_glob = ["child_*.py"]


@pytest.fixture(autouse=True)
def seeded(request, monkeypatch):
    keras.utils.set_random_seed(0)
    # Or a test's data would depend on which others its worker ran before.
    if hasattr(request.module, "RNG"):
        monkeypatch.setattr(request.module, "RNG", np.random.default_rng(1))


@pytest.fixture(autouse=True)
def old_objects_are_not_searched_for_garbage():
    # Tracing and the tuner start many collections, each slower than the last.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def tf():
    if keras.backend.backend() != "tensorflow":
        pytest.skip("needs the TensorFlow backend")
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="session")
def mirrored(tf):
    # Only one: a second strategy's collectives would clash with the first one's.
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.fixture
def two_devices(request):
    if keras.backend.backend() == "jax":
        return hr.distribute.get_strategy()
    return request.getfixturevalue("mirrored")


@pytest.fixture
def policy():
    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")
