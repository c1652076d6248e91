//! The symbolic analysis of a sparse LDLᵀ factorisation: a fill-reducing order, and the nonzero entries of L.

use std::ops::Range;

use super::Term;

/// The structure of L. Its rows and columns are positions in the elimination order.
#[derive(Clone)]
pub struct FactorPattern {
    /// The variable at each position.
    pub order: Vec<u32>,
    /// The position of each variable.
    pub positions: Vec<u32>,
    /// The rows of the entries below the diagonal, column by column and in ascending order.
    pub rows: Vec<u32>,
    /// The index in `rows` of the start of each column, and of the end of the last.
    column_starts: Vec<u32>,
}

/// An undirected graph in compressed sparse form, with sorted and distinct neighbours.
struct Adjacency {
    starts: Vec<u32>,
    neighbors: Vec<u32>,
}

impl Adjacency {
    /// Each vertex is also its own neighbour.
    fn new(dimension: usize, terms: &[Term]) -> Self {
        let edges = terms.iter().filter(|term| term.is_edge(dimension));
        let pack = |first: u32, second: u32| u64::from(first) << 32 | u64::from(second);
        let mut pairs: Vec<u64> = (0..dimension as u32).map(|vertex| pack(vertex, vertex)).collect();
        pairs.extend(edges.flat_map(|term| [pack(term.row, term.column), pack(term.column, term.row)]));
        pairs.sort_unstable();
        pairs.dedup();
        let mut starts = vec![0; dimension + 1];
        for (index, pair) in pairs.iter().enumerate() {
            starts[(pair >> 32) as usize + 1] = index as u32 + 1;
        }
        Self { starts, neighbors: pairs.into_iter().map(|pair| pair as u32).collect() }
    }

    fn get_neighbors(&self, vertex: u32) -> &[u32] {
        &self.neighbors[self.starts[vertex as usize] as usize..self.starts[vertex as usize + 1] as usize]
    }
}

impl FactorPattern {
    /// Orders the variables by approximate minimum degree. Returns `None` if L has more than `max_entry_count` entries,
    /// or takes more than `max_update_count` multiplications.
    pub fn analyze(dimension: usize, terms: &[Term], max_entry_count: usize, max_update_count: usize) -> Option<Self> {
        let adjacency = Adjacency::new(dimension, terms);
        let edge_count = (adjacency.neighbors.len() - dimension) / 2;
        // The updates are fewest if there is no fill-in, and all columns are equally long.
        if edge_count > max_entry_count || edge_count * edge_count / (2 * dimension).max(1) > max_update_count {
            return None;
        }
        let order = if edge_count == 0 {
            (0..dimension as u32).collect()
        } else {
            amd::order(dimension as u32, &adjacency.starts, &adjacency.neighbors, &amd::Control::default()).ok()?.0
        };
        Self::from_order(order, &adjacency, max_entry_count)
            .filter(|pattern| pattern.count_updates() <= max_update_count)
    }

    /// The pattern in which the positions with `is_leading` come first. They must include all their descendants.
    pub fn move_to_front(&self, is_leading: &[bool]) -> Self {
        let (leading, trailing): (Vec<usize>, Vec<usize>) = (0..self.dimension()).partition(|&old| is_leading[old]);
        let old_positions = [leading, trailing].concat();
        let order: Vec<u32> = old_positions.iter().map(|&old| self.order[old]).collect();
        let positions = invert_permutation(&order);
        let (mut rows, mut column_starts) = (Vec::with_capacity(self.rows.len()), vec![0]);
        for old in old_positions {
            // The rows of a column are its ancestors, whose relative order is unchanged.
            rows.extend(self.get_rows(old).iter().map(|&row| positions[self.order[row as usize] as usize]));
            column_starts.push(rows.len() as u32);
        }
        Self { order, positions, rows, column_starts }
    }

    /// A column has the rows of the matrix, and those of its children in the elimination tree.
    fn from_order(order: Vec<u32>, adjacency: &Adjacency, max_entry_count: usize) -> Option<Self> {
        let positions = invert_permutation(&order);
        let mut pattern = Self { order, positions, rows: Vec::new(), column_starts: vec![0] };
        let dimension = pattern.dimension();
        let (mut first_children, mut next_siblings) = (vec![None; dimension], vec![None; dimension]);
        let (mut last_columns, mut column_rows) = (vec![usize::MAX; dimension], Vec::new());
        for column in 0..dimension {
            let neighbors = adjacency.get_neighbors(pattern.order[column]).iter();
            let children = std::iter::successors(first_children[column], |&child: &usize| next_siblings[child]);
            let candidates = (neighbors.map(|&variable| pattern.positions[variable as usize]))
                .chain(children.flat_map(|child| pattern.get_rows(child).iter().copied()));
            column_rows.extend(candidates.filter(|&row| {
                row as usize > column && std::mem::replace(&mut last_columns[row as usize], column) != column
            }));
            column_rows.sort_unstable();
            if let Some(&parent) = column_rows.first() {
                next_siblings[column] = first_children[parent as usize].replace(column);
            }
            pattern.rows.append(&mut column_rows);
            pattern.column_starts.push(pattern.rows.len() as u32);
            if pattern.rows.len() > max_entry_count {
                return None;
            }
        }
        Some(pattern)
    }

    pub fn dimension(&self) -> usize {
        self.order.len()
    }

    /// The indices in `rows` of the entries of `column`.
    #[inline(always)]
    pub fn get_range(&self, column: usize) -> Range<usize> {
        self.column_starts[column] as usize..self.column_starts[column + 1] as usize
    }

    #[inline(always)]
    pub fn get_rows(&self, column: usize) -> &[u32] {
        &self.rows[self.get_range(column)]
    }

    /// The parent of `column` in the elimination tree.
    pub fn get_parent(&self, column: usize) -> Option<usize> {
        self.get_rows(column).first().map(|&row| row as usize)
    }

    /// The index in `rows` of the entry that couples two different positions. Panics if L has none.
    pub fn find_entry(&self, first: u32, second: u32) -> usize {
        let column = first.min(second) as usize;
        let offset = self.get_rows(column).binary_search(&first.max(second)).expect("the pattern includes each term");
        self.get_range(column).start + offset
    }

    /// The number of multiplications in a factorisation.
    pub fn count_updates(&self) -> usize {
        (0..self.dimension()).map(|column| self.get_range(column).len()).map(|count| count * (count + 1) / 2).sum()
    }
}

fn invert_permutation(permutation: &[u32]) -> Vec<u32> {
    let mut inverse = vec![0; permutation.len()];
    for (index, &value) in permutation.iter().enumerate() {
        inverse[value as usize] = index as u32;
    }
    inverse
}
