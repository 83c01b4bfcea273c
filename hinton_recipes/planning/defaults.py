"""Every number that the planner chooses by.

Each was chosen on validation splits. A pair under a name that ends in "range" gives
the two ends between which a choice changes smoothly.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hinton_recipes import _efforts


class Effort(NamedTuple):
    """What one level of effort buys.

    Work is counted in floating-point operations, and not timed, so that every
    machine makes the same plan.

    Attributes:
        table_flops: For a whole run on a table.
        convolution_flops: For a whole run with a convolutional frontend.
        flops_per_row: The most for each row of the data.
        max_passes: Over the labelled rows.
        least_passes: A frontend is too large unless it gets this many passes over
            small data, or `least_rows` of large data.
        least_rows: See `least_passes`.
        table_units: The width of a table's hidden layers.
        wide_table_units: The same for a table of `WIDE_COLUMNS` or more.
        wide_table_rate: Adam's peak rate for such a table.
        input_noise: The share of the usual input noise that a run on many labels
            has time for.
        stock_passes: The user's network gets the time of so many passes of a stock
            `fit`, on `OWN_ROWS` rows.
        graph_rows: Unlabelled rows that labels are spread over, for up to ten classes.
        size: Multiplies the filters, and its square the largest batch.
    """

    table_flops: float
    convolution_flops: float
    flops_per_row: float
    max_passes: int
    least_passes: int
    least_rows: float
    table_units: int
    wide_table_units: int
    wide_table_rate: float
    input_noise: float
    stock_passes: float
    graph_rows: int
    size: float = 1.0


EFFORTS = {
    "fast": Effort(3e12, 5e12, 1e9, 30, 8, 3e5, 256, 384, 4e-3, 0.5, 6, 15_000),
    "standard": Effort(
        2e13, 5.8e13, 6.5e9, 100, 30, 6e5, 256, 512, 2e-3, 1.0, 18, 30_000
    ),
    "best": Effort(8e13, 2.8e14, 4e10, 200, 40, 1.3e6, 512, 768, 2e-3, 1.0, 60, 60_000),
}
# The powers of the effort that a limit follows, below fast and above best. Those that
# are not named stay as they are.
_POWERS = {
    **dict.fromkeys(("table_flops", "convolution_flops", "flops_per_row"), (1, 1)),
    **dict.fromkeys(("stock_passes", "passes", "fine_tuning_passes"), (1, 0.75)),
    **dict.fromkeys(("max_passes", "steps", "least_rows"), (1, 0.5)),
    **dict.fromkeys(("table_units", "wide_table_units", "size", "folds"), (0, 0.25)),
    **dict.fromkeys(("graph_rows", "rows", "self_trained_rows", "outputs"), (0.5, 0)),
    "least_passes": (0.5, 0),
    "units": (0, 0.125),
}


def at[Limits: Any](effort: _efforts.Effort, named: Mapping[str, Limits]) -> Limits:
    """Returns the limits of any effort, given one of this module's tables."""
    standard = named["standard"]
    return standard._make(
        _efforts.value_at(
            effort,
            {name: getattr(limits, field) for name, limits in named.items()},
            _POWERS.get(field, (0, 0)),
        )
        for field in standard._fields
    )


# A time limit. The first effort to be timed takes standard to last so many seconds.
STANDARD_SECONDS = 100
# The share of the time for the network's steps: alone, and beside other stages.
NETWORK_TIME_SHARES = (0.8, 0.6)
# Another effort is tried if it differs by this factor, and planning took this little.
EFFORT_TOLERANCE = 1.5
REPLANNING_SHARE = 0.15
MOST_EFFORT_FACTOR = 30
MOST_PLANS = 3
# The run's length then fills this share of the rest, and grows by at most this factor.
TIME_SHARE = 0.92
MOST_STRETCH = 3.0
# Of what is left, the most for a short run, for finding a rate or pretraining, and for
# the read-outs.
SHORT_RUN_TIME_SHARE = 0.125
PREPARING_TIME_SHARE = 0.25
READOUT_TIME_SHARE = 0.6
# For calibration and the report: seconds, and a share of the limit.
SPARE_TIME = (0.5, 0.01)


# Measuring the data.
SAMPLE_ROWS = 10_000
NEIGHBOUR_ROWS = 2000
# For a test that chooses between two options, and for one that need only be rough.
TEST_ROWS = 1000
ROUGH_TEST_ROWS = 500
REDUNDANCY_ROWS = 6000
# The share of a column that the others explain, from no stand-ins to plenty.
REDUNDANCY_RANGE = (0.6, 0.85)
# Fewer columns than this cannot fully stand in for each other, however alike.
REDUNDANT_COLUMNS = 100
# Above this score or share, columns count as redundant, as pixels are.
REDUNDANT = 0.5
# Classes are well apart if their margin is this share of the rows' spacing.
CLEAR_MARGIN = 0.1

# The network.
# From this many columns on, a table is wide enough without added features.
WIDE_COLUMNS = 200
PERIODIC_FEATURES = 4
# For pictures, about the side that is kept and the last stage's filters.
PICTURE_SIZES = (
    *((128, 384), (128, 256), (96, 192), (96, 128)),
    *((48, 128), (48, 96), (32, 64)),
)
# Stages are added until the last one leaves about this many positions a side.
LAST_SIDE = 6
# The fewest rows that a run on pictures can learn from.
PICTURE_LEAST_ROWS = 5000
# For video and sound, the first stage's filters and the convolutions in a stage.
FRONTEND_SIZES = ((64, 2), (48, 2), (32, 2), (32, 1), (16, 1))
FRONTEND_UNITS = 256
# Only a run this many times too short is worth the smallest frontend.
SMALLEST_FRONTEND_SHORTFALL = 4
# Unlabelled rows cost more, and teach less.
UNLABELED_ROW_COST = 2
# A series classifier's convolutions, and their filters from few rows to many.
SERIES_STAGES = 4
SERIES_FILTERS_RANGE = (48, 128)

# Dropout and label smoothing.
SMOOTHING = 0.1
TABLE_INPUT_DROPOUT = 0.15
# Over this many columns, few labels bring in input dropout whatever the redundancy.
INPUT_DROPOUT_COLUMNS_RANGE = (20, 50)
# From columns without stand-ins to redundant ones.
TABLE_DROPOUT_RANGE = (0.25, 0.1)
FRONTEND_DROPOUT = 0.1
# Series and sound are augmented so strongly that they need little.
SEQUENCE_DROPOUT = 0.15
FORECAST_DROPOUT = 0.25
# The two after it go from few labelled rows to many.
FRONTEND_ROWS_RANGE = (1000, 50_000)
FRONTEND_INPUT_DROPOUT_RANGE = (0.35, 0.2)
FRONTEND_SMOOTHING_RANGE = (0.2, 0.1)

# Pictures. Each change goes from none to this size, over this range of passes.
SHIFT_BY_PASSES = ((3, 40), 0.1)
CUTOUT_BY_PASSES = ((10, 50), 0.4)
SYMMETRY_TEST_SIDE = 32

# Unlabelled rows and adversarial training.
CONSISTENCY = 2.0
# Consistency grows from nothing to that, over these unlabelled rows for each label.
UNLABELED_SHARE_RANGE = (0.2, 1.0)
UNLABELED_PER_LABELED = 4
# The longest adversarial step, as a share of the spacing between rows.
LONGEST_STEP = 0.35
# Without labels to hold them apart, so long a step merges look-alike classes.
LONGEST_UNLABELED_STEP = 0.21
# A quarter of one column's scale.
SAFE_STEP = 0.25
STEP_PER_MARGIN = 2
# What a pass without gradients costs, beside one with them.
FORWARD_COST = 1 / 3
PRETRAINING_SHARE = 0.1
PRETRAINING_PASSES = 12
PRETRAINING_LEAST_ROWS = 4000
PRETRAINING_BATCH = 128
PRETRAINING_EPOCHS = 4
PRETRAINING_MOST_STEPS = 1280
# Convolutions decode slowly.
CONVOLUTION_PRETRAINING_COST = 3

# Short runs on folds of the labels.
TRIAL_FOLDS = 4
# Each one's share of the run's steps and its least steps, without consistency and with.
SHORT_RUNS = ((0.25, 128), (0.1, 128))
# What they leave of a run with consistency: a dense network's, and one of convolutions.
MAIN_RUN_SHARES = (0.55, 0.85)
# Where its ramp starts, if the classes have already formed on a graph's labels.
TAUGHT_RAMP_START = 0.3
# The gain over labels alone that a stage must show, in standard errors.
PRETRAINING_EVIDENCE = 0.5
# From a model on labels alone that is no better than chance, to a faultless one.
CONSISTENCY_EVIDENCE_RANGE = (0.5, -1.5)
# One network that holds out fewer rows is calibrated by folds, which judge twice these.
CALIBRATION_ROWS = 50
# It then ends on all its rows, for this share of its steps and of its rate.
LAST_STAGE_SHARE = 0.12
LAST_STAGE_RATE_SHARE = 0.25

# The schedule.
# Less data than this still needs as many steps.
FEWEST_ROWS = 300
UNLABELED_PASS_SHARE = 0.5
# Convolutions over three axes take longer than their arithmetic suggests.
VIDEO_BUDGET_SHARE = 0.35
AUDIO_PASS_SHARE = 0.5
FORECAST_PASS_SHARE = 0.2
WANTED_STEPS = 2000
# Orthogonalized steps go further, and each costs as much as several rows do.
MUON_WANTED_STEPS = 1000
LEAST_BATCH = 32
# The fewest rows for each replica: on a processor, and on an accelerator.
DEVICE_ROWS = (16, 128)
TABLE_BATCH = 256
CONVOLUTION_BATCH = 128
MAX_EPOCHS = 30
# Whole epochs of this many steps can be fused.
STEP_GROUP = 16
PERIODIC_RATE = 3e-3
CONVOLUTION_RATE = 4e-3
SEQUENCE_RATE = 8e-3
FORECAST_RATE = 1.5e-3
# Adam moves a unit further for each input that it has past this many.
RATE_FAN_IN = 1000


# A table's members.
class MemberEffort(NamedTuple):
    """What one level of effort buys on a table.

    Attributes:
        networks: Each kind's dropout rate and bin scale.
        folds: For few rows and for many, by `MEMBER_ROWS_RANGE`.
        units: The least width.
        steps: For many rows. Held-out rows stop most runs sooner.
        epochs: The most times that the members are judged.
    """

    networks: tuple[tuple[float, float], ...]
    folds: tuple[int, int]
    units: int
    steps: int
    epochs: int


MEMBER_EFFORTS = {
    "fast": MemberEffort(((0.0, 1.0), (0.1, 0.05)), (4, 2), 64, 192, 6),
    "standard": MemberEffort(
        ((0.0, 1.0), (0.02, 0.05), (0.25, 1.0)), (8, 3), 128, 768, 24
    ),
    "best": MemberEffort(
        ((0.0, 1.0), (0.02, 0.05), (0.1, 0.3), (0.3, 1.0)), (10, 4), 192, 2560, 64
    ),
}
MEMBER_ROWS_RANGE = (1000, 8000)
# The next two go from few rows to many.
MEMBER_BATCH_RANGE = (128, 256)
MEMBER_STEP_SHARE_RANGE = (0.6, 1.0)
MEMBER_HELD_OUT_ROWS = 1500
MEMBER_LEAST_HELD_OUT_SHARE = 0.01
MEMBER_LEAST_PASSES = 6
# At the standard width. It falls with the square root of the width.
MEMBER_RATE = 0.01
LINEAR_BIN_SCALE = 0.3
BINS = 16
# Many columns get fewer bins each, and none if that is under a quarter.
BIN_BUDGET = 1024
# Targets of one sign get members with a log link from this skewness on.
SKEWED = 1.0


# The read-outs for series and sound.
class ReadoutEffort(NamedTuple):
    """What one level of effort buys beside the network.

    Attributes:
        width: As in `plans.Readouts`.
        rows: Likewise.
        outputs: About how many each filter computes, over all the rows.
        network_shares: At each of `NETWORK_SHARE_ROWS`.
        passes: The network's, over `FEWEST_ROWS`. They fall with the root of the rows.
        self_trained_rows: Labelled and unlabelled. The work grows with their cube.
    """

    width: int
    rows: int
    outputs: float
    network_shares: tuple[float, float, float]
    passes: int
    self_trained_rows: int


READOUT_EFFORTS = {
    "fast": ReadoutEffort(256, 5000, 5e4, (0.03, 0.05, 0.4), 8, 1800),
    "standard": ReadoutEffort(768, 10_000, 1.5e5, (0.15, 0.4, 0.6), 220, 3500),
    "best": ReadoutEffort(1280, 20_000, 5e5, (0.2, 0.5, 0.7), 800, 6000),
}
# Solving is cubic in the rows or the features, so more rows get fewer features.
FULL_WIDTH_ROWS = 1500
NETWORK_SHARE_ROWS = (20, 150, 10_000)
# Times that, since a linear forecast is hard to beat.
FORECAST_NETWORK_SHARE = 0.6
FILTER_POSITIONS_RANGE = (64, 1024)
# A forecast of more targets than this has no read-out across its channels.
MAX_JOINT_TARGETS = 2048
# The share of the targets' variance that loudness must explain beyond the spectrum.
LOUDNESS_GAIN = 0.03


# A backbone.
class BackboneEffort(NamedTuple):
    """What one level of effort buys on a backbone.

    Attributes:
        passes: Of the head, over the stored features.
        mirrors: Whether mirrored pictures may go through the backbone too.
        fine_tuning_passes: Of its upper layers.
        fine_tuning_flops: A backbone that takes more for a row stays frozen.
    """

    passes: int
    mirrors: bool
    fine_tuning_passes: int
    fine_tuning_flops: float


BACKBONE_EFFORTS = {
    "fast": BackboneEffort(20, False, 0, 0),
    "standard": BackboneEffort(40, True, 3, 5e8),
    "best": BackboneEffort(80, True, 5, float("inf")),
}
# Past this many rows, the passes fall with the root of the rows.
BACKBONE_ROWS = 2000
BACKBONE_INPUT_DROPOUT = 0.6
BACKBONE_DROPOUT = 0.4
BACKBONE_RATE = 2e-3
# Without consistency training, and with it.
BACKBONE_NETWORK_SHARES = (0.3, 0.8)
FINE_TUNING_LEAST_ROWS = 200

# Held-out rows.
HELD_OUT_ONE_IN = 10
# The most that few rows or a rare class may take, since calibration is then noisy.
MOST_HELD_OUT_ONE_IN = 5
HELD_OUT_RANGE = (10, 2000)

# The user's own network.
# `stock_passes` are for this many rows. They follow this power of the rows, down to
# this share.
OWN_ROWS = 12_000
OWN_PASS_EXPONENT = 0.25
OWN_LEAST_PASS_SHARE = 0.6
# Times `max_passes`.
OWN_MAX_PASS_FACTOR = 1.5
# A step's overhead as arithmetic, in a stock `fit` and when it is fused with others.
STOCK_STEP_FLOPS = 1.2e8
FUSED_STEP_FLOPS = 6e7
OWN_OVERHEAD_SHARE = 0.03
OWN_WANTED_STEPS = 1000
# Consistency training multiplies the budget, which counts so many unlabelled rows.
OWN_UNLABELED_BUDGET = 2
OWN_MAX_UNLABELED = 30_000
OUTPUT_TEST_ROWS = 32
# The adversarial step for images and series, as a share of the rows' spacing.
OWN_SPATIAL_STEP = 0.1
# Of the shifts that our own frontends get.
OWN_SHIFT_SHARE = 0.5
SHIFT_TEST_COPIES = 8
# The share of the nearest neighbour's lead over chance that shifts may cost.
SHIFT_TOLERANCE = 0.12

# The trial that finds its learning rate.
# Of the rate for an untrained network, and likewise of a backbone's head's.
FINE_TUNING_RATE_SHARE = 0.1
TRIAL_RATIO = 10**0.5
TRIAL_MAX_RATES = 10
TRIAL_SHARE = 0.02
TRIAL_STEPS_RANGE = (32, 128)
TRIAL_PULL = 0.03
TRIAL_MOST_CORRECTION = 6
