import json
import pathlib
import signal
import subprocess
import sys

import keras
import pytest
from cases import blobs, quick, run_python

from hinton_recipes.pretraining.denoiser import Denoiser

SCRIPT = pathlib.Path(__file__).with_name("child_killed.py")


def kill_at(point, folder):
    """Returns the points that the run reached."""
    done = subprocess.run(
        [sys.executable, SCRIPT, point], cwd=folder, stdout=subprocess.PIPE
    )
    assert done.returncode == -signal.SIGKILL
    return done.stdout.decode().splitlines()


def test_a_killed_run_goes_on_from_its_last_finished_stage(tmp_path):
    assert kill_at("epoch 0", tmp_path) == ["layer 1", "epoch 0"]
    assert kill_at("epoch 2", tmp_path)[0] == "epoch 0"

    found = json.loads(run_python(SCRIPT, "never", cwd=tmp_path).splitlines()[-1])

    assert found["pretrained"] == 0
    assert list(found["rates"]) == ["2", "3"]
    # Half way down from the peak of 0.01, with no second warm-up.
    assert 0.004 < found["rates"]["2"] < 0.006
    assert found["accuracy"] > 0.95
    assert found["later_epochs"] == [0]


def test_a_run_that_dies_in_pretraining_leaves_no_weights_to_resume(
    tmp_path, monkeypatch
):
    x, y = blobs(400)
    monkeypatch.setattr(Denoiser, "hand_back", lambda *_: 1 / 0)
    backup = keras.callbacks.BackupAndRestore(tmp_path)

    with pytest.raises(ZeroDivisionError):
        quick(x[:60], y[:60], x, callbacks=[backup])

    assert not list(tmp_path.glob("*.h5"))
