from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import essaim

nan = np.nan
MATRIX = np.arange(6.0).reshape(2, 3)
# A missing value is drawn from this prior, far from every value that is given.
VECTOR_MODEL = essaim.Model("model { for (i in 1:3) { x[i] ~ dunif(-1e9, 1e9); copy[i] <- x[i] } }")
MATRIX_MODEL = essaim.Model("model { for (i in 1:2) { for (j in 1:3) { x[i, j] ~ dunif(-1e9, 1e9) } }; copy <- x }")


def read_model_input(model, data):
    """Returns the values that the model reads as `x`, with NaN where they are missing."""
    draws = model.run(data, monitor="copy", seed=1).draws["copy"]
    return np.where(np.ptp(draws, axis=(0, 1)) == 0, draws[0, 0], nan)


@pytest.mark.parametrize(
    "value",
    [
        [1, nan, 3],
        (1, None, 3),
        [1, pd.NA, 3],
        [1, np.ma.masked, 3],
        ["1", "NA", "3"],
        [Decimal(1), None, np.float32(3)],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        np.ma.array(["1", "2", "3"], mask=[0, 1, 0]),
        np.array([1, nan, 3], np.float16),
        pd.array([1, None, 3], "Int64"),
        pd.Series([1, None, 3], index=[9, 8, 7], dtype="Float32"),
        pd.Series(["a", None, "c"], dtype=pd.CategoricalDtype(["a", "z", "c"])),
    ],
    ids=repr,
)
def test_reads_every_missing_value_representation(value):
    np.testing.assert_array_equal(read_model_input(VECTOR_MODEL, {"x": value}), [1, nan, 3])


@pytest.mark.parametrize(
    "value",
    [
        MATRIX,
        MATRIX.tolist(),
        np.asfortranarray(MATRIX),
        MATRIX.astype(">i2"),
        MATRIX.astype(np.uint8),
        MATRIX.astype(object),
        np.repeat(MATRIX, 2, axis=1)[:, ::2],
        MATRIX[::-1].copy()[::-1],
        pd.DataFrame(MATRIX),
        [range(3), pd.Series([3, 4, 5])],
    ],
)
def test_preserves_indices_for_any_layout_and_dtype(value):
    np.testing.assert_array_equal(read_model_input(MATRIX_MODEL, {"x": value}), MATRIX)


def test_preserves_masks_inside_lists():
    rows = list(np.ma.masked_equal(MATRIX, 4))
    np.testing.assert_array_equal(read_model_input(MATRIX_MODEL, {"x": rows}), [[0, 1, 2], [3, nan, 5]])


def test_converts_booleans_to_integers():
    np.testing.assert_array_equal(read_model_input(VECTOR_MODEL, {"x": pd.array([True, None, False])}), [1, nan, 0])


def test_encodes_labels_and_prints_coding():
    frame = pd.DataFrame({"x": ["oak", "ash", "oak"], "when": pd.date_range("2020", periods=3)})
    np.testing.assert_array_equal(read_model_input(VECTOR_MODEL, frame), [2, 1, 2])
    assert '1 = "ash", 2 = "oak"' in repr(VECTOR_MODEL.run(frame, monitor="copy"))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pl.Series(["low", "high", None], dtype=pl.Enum(["low", "mid", "high"])), [1, 3, nan]),
        (pl.Series(["low", "high", None], dtype=pl.Categorical), [2, 1, nan]),
        (pl.Series(["low", "high", None]), [2, 1, nan]),
        (pl.Series([True, False, None]), [1, 0, nan]),
        (pl.Series([4, 2, None]), [4, 2, nan]),
    ],
)
def test_reads_polars_columns(column, expected):
    frame = pl.DataFrame({"x": column})
    for data in (frame, frame.lazy(), {"x": column}):
        np.testing.assert_array_equal(read_model_input(VECTOR_MODEL, data), expected)


def test_report_shows_labels_only_on_request(tmp_path):
    model = essaim.Model("model { for (i in 1:2) { y[i] ~ dpois(rate[site[i]]); rate[i] ~ dexp(1) } }")
    data = {"site": ["Northmoor", "Southfen"], "y": [3, 5]}
    fit = model.run(data, out=tmp_path, seed=1)
    assert "Northmoor" not in fit.report()
    assert "Northmoor" not in (tmp_path / "summary.json").read_text("utf-8")
    assert "Northmoor" in (tmp_path / "labels.json").read_text("utf-8")
    assert "Northmoor" in fit.report(labels=True)
    assert "Northmoor" in essaim.report(tmp_path, labels=True)
    assert "Northmoor" in model.run(data, report_labels=True, seed=1).report()


def test_merges_files_and_values(tmp_path):
    (tmp_path / "design.csv").write_text("a,b,c\n0,1,2\n3,4,5\n")
    np.testing.assert_array_equal(read_model_input(MATRIX_MODEL, [f"x={tmp_path}/design.csv", {"unused": 1}]), MATRIX)
    with pytest.raises(essaim.DataError, match=r"a is given twice, in .*design\.csv"):
        MATRIX_MODEL.run([tmp_path / "design.csv", {"a": 1}])


def test_applies_order_to_files(tmp_path):
    file = tmp_path / "data.txt"
    file.write_text("list(x = structure(.Data = c(0, 3, 1, 4, 2, 5), .Dim = c(2, 3)))")
    np.testing.assert_array_equal(MATRIX_MODEL.run(file, order="column", monitor="copy").draws["copy"][0, 0], MATRIX)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, "n/a", 3], r'x\[2\] is the text "n/a", among numbers'),
        (["1 kg", "2 kg", "3 kg"], "not a plain number"),
        ([[1, 2], [3]], "x has rows of different lengths"),
        (np.ones(3, complex), "x holds complex128 values"),
        (np.arange(3).astype("datetime64[D]"), "x holds datetime64"),
        ({1, 2, 3}, "x holds set"),
    ],
)
def test_rejects_invalid_variable_only_if_read(value, message):
    with pytest.raises(essaim.EssaimError, match=message):
        VECTOR_MODEL.run({"x": value})
    assert VECTOR_MODEL.run({"x": [1, 2, None], "other": value}, seed=1).reliable


def test_rejects_bare_array():
    with pytest.raises(TypeError, match="data must be a dict"):
        VECTOR_MODEL.run(np.ones(3))
