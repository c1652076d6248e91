"""Conversion of draws to ArviZ's containers."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import arviz
import numpy as np
import xarray
from numpy.typing import NDArray

from _essaim import native
from essaim._draws import Draws, Layout

# For each axis of a variable: None, or the `name` of the data variable that indexes it and its `labels`.
AxisLabels: TypeAlias = Sequence[Mapping[str, Any] | None]

_SAMPLE_DIMENSIONS = ("chain", "draw")


def convert_to_arviz(
    draws_by_group: Mapping[str, Draws], labels: Mapping[str, AxisLabels], results: Mapping[str, Any]
) -> Any:
    names = {name for draws in draws_by_group.values() for name in draws}

    def convert_variable(layout: Layout, elements: NDArray[Any]) -> xarray.DataArray:
        return _to_data_array(layout, elements, labels.get(layout.name, ()), names)

    arrays = {
        group: {name: convert_variable(layout, draws.get_elements(name)) for name, layout in draws.layouts.items()}
        for group, draws in draws_by_group.items()
    }
    arrays["observed_data"] = {
        name: convert_variable(layout, np.array(layout.observed, arrays["posterior_predictive"][name].dtype))
        for name, layout in draws_by_group["posterior_predictive"].layouts.items()
    }
    if (joint_density := arrays.get("log_prior", {}).pop(native.JOINT_LOG_DENSITY, None)) is not None:
        arrays["sample_stats"] = {"lp": joint_density}
    attributes = {"inference_library": "essaim", "inference_library_version": native.VERSION}
    attributes |= {key: results[key] for key in ("divergences", "evaluations", "gradients", "warmup", "thin")}
    groups = {
        group: xarray.Dataset({_escape_name(name, names): array for name, array in variables.items()}, attrs=attributes)
        for group, variables in arrays.items()
        if variables
    }
    # ArviZ 1 needs Python 3.12, so 3.11 gets ArviZ 0, which has a different container.
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)


def _escape_name(name: str, variable_names: set[str]) -> str:
    """Appends underscores to `chain` and `draw`, which are the names of dimensions."""
    if name in _SAMPLE_DIMENSIONS:
        while name in variable_names:
            name += "_"
    return name


def _to_data_array(
    layout: Layout, elements: NDArray[Any], axis_labels: AxisLabels, variable_names: set[str]
) -> xarray.DataArray:
    """Indices are 1-based, as in the model. ArviZ cannot skip undefined elements, so a flat axis omits them."""
    coordinates: dict[str, Any] = dict(zip(_SAMPLE_DIMENSIONS, map(np.arange, elements.shape[:-1]), strict=False))
    axes = [*axis_labels, *[None] * len(layout.extents)][: len(layout.extents)]
    positions = [_label_positions(extent, axis) for extent, axis in zip(layout.extents, axes, strict=True)]
    if layout.has_undefined_elements:
        selected = [labels[indices] for labels, indices in zip(positions, layout.get_indices(), strict=True)]
        flat_labels = [",".join(map(str, parts)) for parts in zip(*selected, strict=True)]
        coordinates[f"{layout.name}_dim_0"] = selected[0] if len(selected) == 1 else np.array(flat_labels)
        return xarray.DataArray(elements, coordinates, list(coordinates))
    for index, (labels, axis) in enumerate(zip(positions, axes, strict=True)):
        # Variables share the dimension of a group only if they have all of its labels.
        is_shared = axis and len(axis["labels"]) == len(labels) and axis["name"] not in {*coordinates, *variable_names}
        coordinates[axis["name"] if axis and is_shared else f"{layout.name}_dim_{index}"] = labels
    return xarray.DataArray(layout.arrange(elements), coordinates, list(coordinates))


def _label_positions(extent: int, axis: Mapping[str, Any] | None) -> NDArray[Any]:
    if axis is None:
        return np.arange(1, extent + 1)
    labels = axis["labels"][:extent]
    return np.array([*labels, *map(str, range(len(labels) + 1, extent + 1))])
