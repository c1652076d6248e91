//! Array values, their shapes, and the formatting of elements and numbers.

use essaim_ir::{Expr, monitor};
use smallvec::SmallVec;

/// The maximum number of elements in an array.
pub const MAX_ELEMENT_COUNT: usize = 100_000_000;
/// The absolute tolerance of `equals`, and of the test for an integer.
pub const EQUALITY_TOLERANCE: f64 = 1.0 / (1u64 << 48) as f64;

/// The length of an array in each dimension.
pub type Extents = SmallVec<usize, 2>;
/// The elements of an array, in column-major order.
pub type Items<'t> = SmallVec<Expr<'t>, 1>;

/// The value of an expression.
#[derive(Clone)]
pub struct Value<'t> {
    /// Empty for a scalar.
    pub extents: Extents,
    pub items: Items<'t>,
}

impl<'t> Value<'t> {
    #[inline]
    pub fn scalar(item: Expr<'t>) -> Self {
        Self { extents: Extents::new(), items: SmallVec::from([item]) }
    }

    pub fn vector(items: impl IntoIterator<Item = Expr<'t>>) -> Self {
        let items: Items = items.into_iter().collect();
        Self::array(&[items.len()], items)
    }

    pub fn array(extents: &[usize], items: impl Into<Items<'t>>) -> Self {
        Self { extents: squeeze_extents(extents), items: items.into() }
    }

    /// The extents other than 1, which are those that shape checks compare.
    pub fn shape(&self) -> Extents {
        squeeze_extents(&self.extents)
    }

    /// The element of a value that has exactly one.
    #[inline]
    pub fn as_scalar(&self) -> Option<Expr<'t>> {
        (self.items.len() == 1).then(|| self.items[0])
    }

    /// A scalar counts as a 1 × 1 matrix.
    pub fn is_square_matrix(&self) -> bool {
        match self.shape()[..] {
            [] => true,
            [row_count, column_count] => row_count == column_count,
            _ => false,
        }
    }

    /// The numeric values, if every element is constant.
    pub fn to_constants(&self) -> Option<Vec<f64>> {
        self.items.iter().map(|item| item.value()).collect()
    }
}

/// Reports the work and the memory of an array value, with its offsets, before it is built.
#[inline]
pub fn announce_items(item_count: usize) {
    monitor::require_memory(item_count * size_of::<(Expr, usize)>());
    monitor::record_work(item_count);
}

/// Removes the extents that are 1.
#[inline]
pub fn squeeze_extents(extents: &[usize]) -> Extents {
    extents.iter().copied().filter(|&extent| extent != 1).collect()
}

/// Describes a shape for a message, as in "a 2 × 3 array".
pub fn describe_shape(extents: &[usize]) -> String {
    match squeeze_extents(extents)[..] {
        [] => "one value".to_owned(),
        [length] => format!("{length} values"),
        ref extents => format!("a {} array", join_integers(extents, " × ")),
    }
}

pub fn join_integers(integers: &[usize], separator: &str) -> String {
    integers.iter().map(usize::to_string).collect::<Vec<_>>().join(separator)
}

/// The 1-based indices of the element at `offset`. A variable of one element has none.
pub fn unravel_offset(extents: &[usize], mut offset: usize) -> Vec<usize> {
    if extents == [1] {
        return Vec::new();
    }
    let next_index = |&extent: &usize| {
        let index = offset % extent + 1;
        offset /= extent;
        index
    };
    extents.iter().map(next_index).collect()
}

/// Formats a number for a message, in the style of R.
pub fn format_number(value: f64) -> String {
    match value {
        f64::INFINITY => "Inf".to_owned(),
        f64::NEG_INFINITY => "-Inf".to_owned(),
        _ if value != 0.0 && (value.abs() >= 1e15 || value.abs() < 1e-5) => format!("{value:e}"),
        _ => value.to_string(),
    }
}

/// The nearest integer, if `value` is within [`EQUALITY_TOLERANCE`] of it.
#[inline]
pub fn to_integer(value: f64) -> Option<i64> {
    let nearest = (value + 0.5f64.copysign(value)) as i64;
    ((value - nearest as f64).abs() < EQUALITY_TOLERANCE).then_some(nearest)
}
