"""The frontends for images and video."""

from hinton_recipes.models.frontends.convolutional import Convolutional


class Image(Convolutional):
    """Convolutions over height and width.

    >>> Image((28, 28)).default_filters()
    (32, 64, 128)
    """

    modality = "image"


class Video(Convolutional):
    """Convolutions over frames, height and width. Frames are never shifted."""

    modality = "video"

    def shift_limits(self) -> list[int]:
        return [0, *super().shift_limits()[1:]]
