"""Conversion between Python containers and the engine's data."""

import os
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _essaim import native
from essaim._errors import UsageError


class PolarsFrame(Protocol):
    """A `DataFrame` or a `LazyFrame` of polars, which is an optional dependency."""

    def lazy(self) -> Any: ...


Floats: TypeAlias = NDArray[np.float64]
File: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Mapping[str, Any] | pd.DataFrame | PolarsFrame | File
Data: TypeAlias = Source | Sequence[Source] | None
Order: TypeAlias = Literal["column", "row"]


def to_path(file: File) -> Path:
    return Path(file).expanduser()


def to_native(data: Data, order: Order | None = None) -> native.Data:
    """Merges the sources. A name that is given twice is an error."""
    if order not in (None, "column", "row"):
        raise UsageError(f"order must be 'column' or 'row', not {order!r}")
    merged = native.Data()
    for source in to_source_list(data):
        if isinstance(source, str | os.PathLike):
            merged.merge(native.Data.read(to_path(source), None if order is None else order == "row"))
        elif isinstance(source, Mapping | pd.DataFrame):
            for name, value in source.items():
                merged.merge(_convert_variable(str(name), value))
        elif _is_polars(source, "DataFrame") or _is_polars(source, "LazyFrame"):
            for column in source.lazy().collect().get_columns():
                merged.merge(_convert_variable(column.name, column))
        else:
            raise TypeError(f"data must be a dict, a DataFrame, a path or a list of those, not {type(source).__name__}")
    return merged


def to_source_list(data: Data) -> Sequence[Any]:
    if data is None:
        return []
    return data if isinstance(data, list | tuple) else [data]


def to_arrays(data: native.Data) -> dict[str, Floats]:
    """Returns the numeric variables. The engine treats a vector of length 1 as a scalar, so it has no axis."""
    return {name: values.reshape([] if shape == [1] else shape, order="F") for name, shape, values in data.to_arrays()}


def _is_polars(value: object, class_name: str) -> bool:
    """A value cannot come from polars unless something has imported it."""
    return isinstance(value, getattr(sys.modules.get("polars"), class_name, ()))


def _convert_variable(name: str, value: Any) -> native.Data:
    """Conversion errors are deferred, since only a variable that the model reads must be valid."""
    data = native.Data()
    if _is_polars(value, "Series") and _is_polars(value.dtype, "Enum"):
        value = pd.Categorical(value.to_list(), value.dtype.categories.to_list())
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        factor = pd.Categorical(value)
        codes = np.where(factor.codes < 0, np.nan, factor.codes + 1.0)
        data.insert_factor(name, codes, [str(level) for level in factor.categories])
        return data
    try:
        array = np.asarray(_fill_masked(value))
    except ValueError:
        data.insert_error(name, f"{name} has rows of different lengths; fill the short ones with NaN")
        return data
    shape, cells = array.shape or (1,), array.ravel(order="F")
    if array.dtype.kind in "biuf":
        data.insert(name, shape, np.require(cells, np.float64, ["A", "C"]))
    elif array.dtype.kind in "OSTU" and (texts := _format_cells(cells)) is not None:
        data.insert_cells(name, shape if array.ndim else (), texts)
    else:
        kind = type(value).__name__ if array.dtype.kind == "O" and not array.ndim else f"{array.dtype} values"
        data.insert_error(name, f"{name} holds {kind}, where numbers or labels are needed")
    return data


def _fill_masked(value: object) -> object:
    """Replaces masked values with missing ones. NumPy would drop the masks of arrays nested in a list."""
    if isinstance(value, np.ma.MaskedArray):
        is_numeric = value.dtype.kind in "biuf"
        return np.where(np.ma.getmaskarray(value), np.nan if is_numeric else np.array(None), value.data)
    if isinstance(value, list | tuple) and not {float, int}.issuperset(map(type, value)):
        return [_fill_masked(item) for item in value]
    return value


def _format_cells(cells: NDArray[Any]) -> list[str] | None:
    """Formats each cell as in a CSV file. Returns None if a cell is neither a number nor a label."""
    texts = []
    for cell, is_missing in zip(cells.tolist(), pd.isna(cells).tolist(), strict=True):
        if is_missing:
            texts.append("")
        elif isinstance(cell, str | bytes):
            texts.append(cell if isinstance(cell, str) else cell.decode(errors="backslashreplace"))
        elif isinstance(cell, Real | Decimal | np.bool_):
            texts.append(repr(float(cell)))
        else:
            return None
    return texts
