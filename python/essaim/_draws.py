"""A fit's columns as arrays."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from _essaim import native


@dataclass(frozen=True)
class Layout:
    """The columns of a variable's recorded elements, and their column-major offsets in its array."""

    name: str
    extents: list[int]
    columns: list[int]
    offsets: list[int]
    is_integer: bool
    observed: list[float]

    @property
    def has_undefined_elements(self) -> bool:
        return len(self.offsets) < math.prod(self.extents)

    def arrange(self, elements: NDArray[Any]) -> NDArray[Any]:
        """Expands the last axis, of recorded elements, into the variable's axes. Undefined elements are NaN."""
        if not self.extents:
            return elements[..., 0]
        shape = (*elements.shape[:-1], *self.extents)
        array = np.full(shape, np.nan) if self.has_undefined_elements else np.empty(shape, elements.dtype)
        selection: tuple[Any, ...] = (..., *self.get_indices())
        array[selection] = elements
        return array

    def get_indices(self) -> tuple[NDArray[np.intp], ...]:
        """Returns, for each axis, the 0-based index of each recorded element."""
        return np.unravel_index(self.offsets, self.extents, order="F")


class Draws(Mapping[str, NDArray[Any]]):
    """Read-only arrays indexed by chain, draw and the variable's own axes. Each is built on first access."""

    def __init__(
        self, fit: native.Fit, layouts: list[dict[str, Any]], resampled_indices: NDArray[np.uintp] | None
    ) -> None:
        self._fit, self._resampled_indices = fit, resampled_indices
        self._arrays: dict[str, NDArray[Any]] = {}
        self.layouts = {layout["name"]: Layout(**layout) for layout in layouts}

    def get_elements(self, name: str) -> NDArray[Any]:
        """Returns an array indexed by chain, draw and recorded element. Integer variables have an integer dtype."""
        layout = self.layouts[name]
        values = self._fit.get_columns(layout.columns).reshape(len(layout.columns), *self._fit.get_shape())
        values = np.moveaxis(values if self._resampled_indices is None else values[..., self._resampled_indices], 0, -1)
        return values.astype(np.int64) if layout.is_integer and (np.abs(values) < 2.0**63).all() else values

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.layouts:
            raise KeyError(f"{name} was not recorded; these were: {', '.join(self.layouts) or 'none'}")
        if name not in self._arrays:
            self._arrays[name] = self.layouts[name].arrange(self.get_elements(name))
            self._arrays[name].flags.writeable = False
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.layouts

    def __iter__(self) -> Iterator[str]:
        return iter(self.layouts)

    def __len__(self) -> int:
        return len(self.layouts)

    def __repr__(self) -> str:
        shapes = (f"{name}: {(*self._fit.get_shape(), *layout.extents)}" for name, layout in self.layouts.items())
        return f"<draws {', '.join(shapes)}>"
