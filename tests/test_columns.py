"""How a table's columns are read and encoded. No network is trained here."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import fruit
from scipy import special

import hinton_recipes as hr
from hinton_recipes.data.encoding import Encoding, by_labels
from hinton_recipes.tables.column_types import reading_of

RNG = np.random.default_rng(0)


def fitted(frame, y=None, folds=by_labels):
    y = np.arange(len(frame)) % 7 / 3 if y is None else y
    return Encoding.fit(frame, y, [], None, folds, None, only_names=False)


def encoded(frame):
    return fitted(frame).inputs(frame)


def values(cells):
    column = pd.Series(cells, name="it")
    return reading_of(column).read(column)["value"]


CHANGES = {
    "numbers as text": lambda t: t.assign(size=t["size"].astype(str)),
    "prices": lambda t: t.assign(size=t["size"].map(" ${:.2f}".format)),
    "a unit": lambda t: t.assign(size=t["size"].map("{} kg".format)),
    "decimal commas": lambda t: t.assign(
        size=t["size"].astype(str).str.replace(".", ",")
    ),
    "float32": lambda t: t.astype({"size": "float32"}),
    "spelled dates": lambda t: t.assign(picked=t["picked"].dt.strftime("%B %d, %Y")),
    "the day first": lambda t: t.assign(picked=t["picked"].dt.strftime("%d.%m.%y")),
    "the month first": lambda t: t.assign(picked=t["picked"].dt.strftime("%m/%d/%Y")),
    "a zone as text": lambda t: t.assign(picked=t["picked"].astype(str) + " 00:00 UTC"),
    "nullable types": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object),
    "categories": lambda t: t.astype({"colour": "category"}),
    "letter case": lambda t: t.assign(
        colour=t["colour"].where(t["ripe"], t["colour"].str.upper() + ". ")
    ),
    "truth as text": lambda t: t.assign(ripe=t["ripe"].astype(str).str.upper()),
    "dates as text": lambda t: t.assign(picked=t["picked"].dt.strftime("%Y-%m-%d")),
    "date objects": lambda t: t.assign(picked=t["picked"].dt.date),
    "a time zone": lambda t: t.assign(picked=t["picked"].dt.tz_localize(datetime.UTC)),
    "an id": lambda t: t.assign(whatever=range(len(t))),
    "idle text": lambda t: t.assign(note=[f"Lot {n}, as seen" for n in range(len(t))]),
    "a shuffled index": lambda t: t.set_axis(RNG.permutation(len(t))),
    "polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "a dict of lists": lambda t: t.to_dict("list"),
    "a list of dicts": lambda t: t.to_dict("records"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_table_as_people_hold_it_reads_as_the_clean_one(change):
    clean, changed = fruit(), CHANGES[change](fruit())
    y = np.random.default_rng(1).normal(size=len(clean))
    wanted = fitted(clean, y).inputs(clean)

    assert np.array_equal(fitted(changed, y).inputs(changed), wanted)
    if change != "a unit":  # Nothing says that the clean numbers were kilograms.
        assert np.array_equal(fitted(clean, y).inputs(changed), wanted)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", "?", " N/A"])
def test_every_spelling_of_a_gap_is_missing(gap):
    def with_gaps(value):
        frame = fruit().astype(object)
        frame.iloc[::7] = value
        return encoded(frame)

    assert np.array_equal(with_gaps(gap), with_gaps(None), equal_nan=True)
    assert np.isnan(with_gaps(gap)[::7, 0]).all()


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["11:28", "0:05", "1:00:30"], [41280, 300, 3630]),
        (["59:30", "1:02:30"], [3570, 3750]),
        (["12:10 am", "1:00 PM"], [600, 46800]),
        (["₹4476", "-₹5", "(₹3)"], [4476, -5, -3]),
        (["USD 575", "usd 1,200.50"], [575, 1200.5]),
        (["2770 sq ft", "950 sq. ft."], [2770, 950]),
        (["<0.43", "1.5", "2e3", "10+"], [0.43, 1.5, 2000, 10]),
        (["1 year", "2 years"], [1, 2]),
        (["1,500", "1,5"], [1.5, 1.5]),
        (["1,500", "2.25"], [1500, 2.25]),
        (["$96,645", "$1,200"], [96645, 1200]),
        (["1,500", "950"], [1500, 950]),
        (["12.500 €", "950 €"], [12500, 950]),
        (["1.459 €", "2 €"], [1.459, 2]),
        (["1.500", "2.000,5"], [1500, 2000.5]),
        (["01/02/1970", "01/13/1970"], [1, 12]),
        (["01/02/1970", "13/01/1970"], [31, 12]),
    ],
)
def test_a_number_is_read_whatever_stands_around_it(cells, wanted):
    np.testing.assert_allclose(values(cells), wanted)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,500", "2,250"], "thousands="),
        (["12.500 km", "950 km"], "thousands="),
        (["1,5", "2.5"], "decimal="),
        (["01/02/2024", "03/04/2024"], "to_datetime"),
        (["13/02/2024", "02/13/2024"], "to_datetime"),
        ([f"{n} {('kg', 'g', 'lb', 'oz')[n % 4]}" for n in range(40)], "one unit"),
        ([f"{'$¥'[n % 2]}{n}" for n in range(40)], "one unit"),
    ],
)
def test_what_could_be_read_two_ways_is_refused_by_name(cells, message):
    with pytest.raises(ValueError, match=f"'it'.*{message}"):
        values(cells)


@pytest.mark.parametrize(
    ("trained", "cell"),
    [
        (["70 kg", "80 kg"], "70000 g"),
        (["$5", "$6"], "€5"),
        ([1.5, 2.5], "tall"),
        ([0.5, 0.25], "45%"),
        (["2020-01-01", "2020-05-01"], 1700000000),
        (["01/13/2020", "01/02/2020"], "13/01/2020"),
    ],
)
def test_a_later_cell_that_does_not_fit_is_named_and_not_taken_as_missing(
    trained, cell
):
    encoding = fitted(pd.DataFrame({"it": trained * 5}))

    with pytest.raises(ValueError, match="'it' holds") as error:
        encoding.inputs({"it": cell})
    assert str(cell) in str(error.value)


def test_yes_and_true_are_one_answer_whichever_came_first():
    for trained, later in (
        ([True, False], ["Yes", "no"]),
        (["yes", "no"], [True, False]),
        (["Y", "N"], [True, False]),
    ):
        encoding = fitted(pd.DataFrame({"it": trained * 5}))

        assert np.array_equal(
            encoding.inputs({"it": later}), encoding.inputs({"it": trained})
        )


def test_hours_are_read_by_the_clock_of_the_training_zone():
    times = pd.DataFrame(
        {"at": pd.date_range("2021", periods=99, freq="5h", tz="Asia/Tokyo")}
    )
    encoding = fitted(times)
    hour = encoding.table.descriptions.index("'at': hour")

    found = encoding.inputs(times.assign(at=times["at"].dt.tz_convert("UTC")))

    assert found[:, hour].tolist() == times["at"].dt.hour.tolist()


def test_words_among_numbers_are_kept_beside_them():
    found = encoded(
        pd.DataFrame({"rooms": [*map(str, range(1, 40)), "40+", "unknown"] * 3})
    )

    assert found[:40, 0].tolist() == list(range(1, 41))
    assert np.isnan(found[40, 0])
    assert len(set(found[38:41, -1])) == 3


SIGNAL = np.random.default_rng(2).normal(size=600)
STORES = np.arange(600) * 7 % 60


@pytest.mark.parametrize(
    ("cells", "y", "kind"),
    [
        (SIGNAL.argsort().argsort(), SIGNAL, "number"),
        (RNG.permutation(600), SIGNAL, "ignored"),
        (np.arange(600), SIGNAL, "ignored"),
        (np.arange(600), np.arange(600) // 200, "ignored"),
        (np.arange(600), np.sort(SIGNAL), "ignored"),
        (np.arange(600), SIGNAL + np.arange(600) / 100, "number"),
        (np.arange(600) * 37, SIGNAL, "number"),
        (STORES, SIGNAL[STORES], "category"),
        (STORES, SIGNAL + STORES, "number"),
        (pd.Categorical(np.arange(600) % 200), SIGNAL, "category"),
        (["2018-19", "2019-20"] * 300, SIGNAL, "category"),
        (["1", "1,2", "1,2,3"] * 200, SIGNAL, "category"),
        ([f"{'AEK'[n % 3]}{n}.4" for n in STORES], SIGNAL, "category"),
        (["3.1.14", "3.2.10"] * 300, SIGNAL, "category"),
        ([f"{n}{'ABCDEF'[n % 6]}" for n in STORES], SIGNAL, "category"),
        ([f"Store {n}" for n in STORES], SIGNAL, "category"),
        (
            [
                f"It was {('bad', 'good')[int(v > 0)]} on day {n}"
                for n, v in enumerate(SIGNAL)
            ],
            SIGNAL,
            "text",
        ),
    ],
)
@pytest.mark.parametrize("name", ["id", "amount_paid"])
def test_a_columns_kind_follows_from_its_cells_and_not_its_name(name, cells, y, kind):
    assert fitted(pd.DataFrame({name: cells, "other": 1}), y).table.kinds[name] == kind


def test_a_misspelled_category_gets_the_score_of_those_like_it():
    jobs = [
        f"{job} {n}th class"
        for job in ("police officer", "bus driver")
        for n in range(20)
    ] * 5
    encoding = fitted(
        pd.DataFrame({"job": jobs}), np.array(["police" in job for job in jobs]) * 1.5
    )
    score = encoding.table.descriptions.index("'job': score 0 of the text")

    found = encoding.inputs({"job": ["Sr. police oficer", "buss driver"]})[:, score]

    assert found[0] > 0.3 > -0.3 > found[1]


def flipped(y, row):
    return np.where(np.arange(len(y)) == row, -y, y)


@pytest.mark.parametrize("text", ["S{}", "the shop with number {} was open"])
def test_a_rows_own_label_does_not_reach_its_inputs(text):
    frame, y = (
        pd.DataFrame({"it": list(map(text.format, STORES))}),
        SIGNAL[STORES] + SIGNAL / 2,
    )
    row = np.abs(y).argsort()[-20]

    folds = RNG.integers(0, 5, len(y))
    one, other = (fitted(frame, labels, folds) for labels in (y, flipped(y, row)))

    trained, predicted = (
        np.abs(one.inputs(frame, how) - other.inputs(frame, how))[row].max()
        for how in (folds, None)
    )

    assert trained < predicted / 5


@pytest.mark.parametrize("text", ["S{}", "the shop with number {} was open"])
@pytest.mark.parametrize("kind", ["classes", "quantities"])
def test_a_later_fit_on_some_rows_in_another_order_sees_no_own_label(text, kind):
    shops, noise = RNG.integers(0, 600, 3000), RNG.normal(size=3000)
    frame = pd.DataFrame({"it": list(map(text.format, shops))})
    truth = RNG.normal(size=600)[shops]
    y = truth + noise if kind == "quantities" else 1 * (truth + noise > 0)
    encoding, some = fitted(frame, y), RNG.permutation(3000)[:2000]
    luck = y - (truth if kind == "quantities" else special.ndtr(truth))

    x = encoding.rows((frame.iloc[some], y[some]), by_labels)[0]

    assert abs(np.corrcoef(x[:, 0], luck[some])[0, 1]) < 0.07


def test_a_category_that_only_names_the_groups_is_not_target_encoded():
    frame, y = pd.DataFrame({"patient": [f"P{n}" for n in STORES]}), SIGNAL[STORES]

    shuffled, grouped = (
        " ".join(hr.plan(frame, y, groups=groups).encoding.table.descriptions)
        for groups in (None, STORES)
    )

    assert "mean" in shuffled
    assert "mean" not in grouped


def test_seconds_on_a_huge_offset_survive_float32():
    found = encoded(pd.DataFrame({"at": 1.7e9 + np.arange(50.0) / 2}))

    assert np.array_equal(np.diff(found[:, 0]), np.full(49, 0.5))


def test_memory_follows_the_cells_and_not_the_categories():
    frame = pd.DataFrame(
        {name: pd.Categorical(RNG.integers(0, 200, 50_000)) for name in "ab"}
    )

    tracemalloc.start()
    encoded(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 100 * frame.size


@pytest.mark.parametrize("trained", [[np.nan, np.nan], ["1 room", "2 rooms"]])
def test_a_later_word_is_harmless_where_training_gave_no_reason_to_refuse_it(trained):
    encoding = fitted(pd.DataFrame({"it": trained * 5}))

    assert np.isnan(encoding.inputs({"it": "Studio", "tags": ["a", "b"]})[0, 0])


def test_an_array_that_lacks_a_column_is_not_taken_for_an_encoded_one():
    frame = pd.DataFrame(
        {"id": range(60), "a": SIGNAL[:60], "c": pd.Categorical(STORES[:60] % 3)}
    )

    with pytest.raises(ValueError, match="3 columns"):
        fitted(frame, SIGNAL[60:120]).inputs(frame[["a", "c"]].to_numpy(float))


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([f"C{n % 400}" for n in range(600)], "classification"),
        (pd.Categorical(STORES.astype(str)), "classification"),
        (pd.cut(SIGNAL, 3), "classification"),
        ([f"${value:.2f}" for value in SIGNAL + 9], "regression"),
    ],
)
def test_labels_in_text_are_names_unless_they_are_many_quantities(y, task):
    assert hr.plan(SIGNAL[:, None], y).task == task
