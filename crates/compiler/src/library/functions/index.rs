//! Indexing of an expression, as in NIMBLE's `(A %*% b)[i, 1]`.

use essaim_ir::Expr;

use crate::shape::{Extents, Items, MAX_ELEMENT_COUNT, Value, describe_shape, format_number, to_integer};

/// Selects elements of `array`. `None` is an empty index.
pub fn index_value<'t>(array: &Value<'t>, mut indices: Vec<Option<&Value<'t>>>) -> Result<Value<'t>, String> {
    let extents = array.shape();
    let shape_error = format!("the expression is {}, which these indices do not fit", describe_shape(&extents));
    // Values drop their extents of 1, so the indices that select those are dropped too.
    while indices.len() > extents.len() {
        let is_one =
            |index: &Option<&Value>| index.and_then(Value::as_scalar).is_some_and(|item| item.equals_constant(1.0));
        let surplus = indices.iter().rposition(is_one).or_else(|| indices.iter().rposition(Option::is_none));
        indices.remove(surplus.ok_or(&shape_error)?);
    }
    if indices.len() < extents.len() {
        return Err(shape_error);
    }
    let find_latent =
        |index: &Option<&Value<'t>>| index.and_then(Value::as_scalar).filter(|item| item.value().is_none());
    if let Some((axis, index)) = indices.iter().enumerate().find_map(|(axis, index)| Some((axis, find_latent(index)?)))
    {
        let select_slice = |position: usize| {
            let constant = Value::scalar(index.constant(position as f64));
            let mut fixed_indices = indices.clone();
            fixed_indices[axis] = Some(&constant);
            index_value(array, fixed_indices)
        };
        let slices: Vec<Value> = (1..=extents[axis]).map(select_slice).collect::<Result<_, _>>()?;
        let gather = |offset: usize| index.gather(&slices.iter().map(|slice| slice.items[offset]).collect::<Vec<_>>());
        return Ok(Value {
            extents: slices[0].extents.clone(),
            items: (0..slices[0].items.len()).map(gather).collect(),
        });
    }
    let (mut offsets, mut selected_extents, mut stride) = (vec![0], Extents::new(), 1);
    for (index, extent) in indices.into_iter().zip(extents) {
        let positions: Vec<usize> = match index {
            None => (0..extent).collect(),
            Some(index) => index.items.iter().map(|item| to_position(*item, extent)).collect::<Result<_, _>>()?,
        };
        if offsets.len() * positions.len() > MAX_ELEMENT_COUNT {
            return Err(format!("this subset is too large: the limit is {MAX_ELEMENT_COUNT} elements"));
        }
        offsets = positions
            .iter()
            .flat_map(|position| offsets.iter().map(move |offset| offset + stride * position))
            .collect();
        selected_extents.push(positions.len());
        stride *= extent;
    }
    Ok(Value::array(&selected_extents, offsets.into_iter().map(|offset| array.items[offset]).collect::<Items>()))
}

fn to_position(index: Expr, extent: usize) -> Result<usize, String> {
    let value = index.value().ok_or("an index that depends on a latent variable must be a single value")?;
    match to_integer(value) {
        Some(integer @ 1..) if integer as usize <= extent => Ok(integer as usize - 1),
        _ => Err(format!("an index of the expression is {}, and must be from 1 to {extent}", format_number(value))),
    }
}
