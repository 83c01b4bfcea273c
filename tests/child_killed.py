"""The run of `test_interruption`. It kills itself where its argument says."""

import json
import os
import signal
import sys

import keras
from cases import accuracy, blobs, small

import hinton_recipes as hr
from hinton_recipes.pretraining.denoiser import Denoiser


def main(fatal):
    x, y = blobs(400)
    pretrained, rates, hand_back = [], {}, Denoiser.hand_back

    def reached(point):
        print(point, flush=True)
        if point == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def spy(denoiser, sample):
        pretrained.append(True)
        reached(f"layer {len(pretrained)}")
        return hand_back(denoiser, sample)

    class Progress(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            self.epoch = epoch

        def on_train_batch_end(self, batch, logs=None):
            rates.setdefault(self.epoch, float(self.model.optimizer.learning_rate))
            reached(f"epoch {self.epoch}")

    Denoiser.hand_back = spy
    plan = small(hr.plan(x[:60], y[:60], x))
    callbacks = [keras.callbacks.BackupAndRestore("backup"), Progress()]
    model = hr.train(x[:60], y[:60], x, plan, callbacks=callbacks, verbose=0)
    found = {"pretrained": len(pretrained), "rates": rates}
    found["accuracy"] = accuracy(model, x, y)
    found["later_epochs"] = model.fit(x, y, verbose=0).epoch
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
