"""Gives our classes the names by which Keras finds them in a saved model."""

import keras

register = keras.saving.register_keras_serializable("hinton_recipes")
