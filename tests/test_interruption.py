import json
import pathlib
import signal
import subprocess
import sys

from cases import run_python

SCRIPT = pathlib.Path(__file__).with_name("child_killed.py")


def kill_at(point, folder):
    done = subprocess.run([sys.executable, SCRIPT, point], cwd=folder)
    assert done.returncode == -signal.SIGKILL


def test_a_killed_run_goes_on_from_its_last_finished_stage(tmp_path):
    kill_at("layer 2", tmp_path)
    assert not list(tmp_path.glob("backup/*.h5"))
    kill_at("epoch 2", tmp_path)

    found = json.loads(run_python(SCRIPT, "never", cwd=tmp_path))

    assert found["pretrained"] == 0
    assert list(found["rates"]) == ["2", "3"]
    # Half way down from the peak of 0.01, with no second warm-up.
    assert 0.004 < found["rates"]["2"] < 0.006
    assert found["accuracy"] > 0.95
    assert found["later_epochs"] == [0]


def test_a_kill_in_the_first_epoch_does_not_repeat_pretraining(tmp_path):
    kill_at("epoch 0", tmp_path)

    found = json.loads(run_python(SCRIPT, "never", cwd=tmp_path))

    assert found["pretrained"] == 0
    assert list(found["rates"]) == ["0", "1", "2", "3"]
