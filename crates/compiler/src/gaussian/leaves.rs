//! Eliminates the variables at the bottom of a hierarchy once, for all weights.
//!
//! Subjects with equally many observations have equal pivots. Their contributions to the Schur complement are then
//! constant matrices times a few new weights, so evaluating the reduced form does not cost anything for each subject.

use std::ops::Range;

use essaim_ir::Expr;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::quadratic_form::{TermAccumulator, WeightTable};
use super::{QuadraticForm, Term, UNIT_WEIGHT};

/// Each neighbour of a leaf has at least this many times as many terms, so that no two leaves are neighbours.
const MIN_DEGREE_RATIO: u32 = 2;
/// Fewer leaves with one pivot are not worth their weights.
const MIN_CLASS_SIZE: usize = 8;
/// Pivots whose coefficients differ only in this many trailing bits are equal up to rounding.
const IGNORED_BIT_COUNT: u32 = 6;

struct Leaf {
    variable: u32,
    class: usize,
    /// The indices of its off-diagonal terms.
    terms: Range<usize>,
}

/// A quadratic form without its leaves, and their conditional distributions.
pub struct LeafElimination<'t> {
    /// The maximum of the original form over the leaves.
    pub reduced: QuadraticForm<'t>,
    /// The original index of each variable of `reduced`.
    pub retained_variables: Vec<usize>,
    /// The sum of the logarithms of the pivots of the leaves.
    pub ln_determinant: Expr<'t>,
    original_weights: Vec<Expr<'t>>,
    /// By class.
    pivots: Vec<Expr<'t>>,
    leaves: Vec<Leaf>,
    /// In each, `column` is the leaf, and `row` is a variable of `reduced`.
    leaf_terms: Vec<Term>,
}

impl<'t> LeafElimination<'t> {
    pub fn new(form: QuadraticForm<'t>) -> Self {
        let exprs = form.weights[0].graph;
        let (classes, pivots) = classify_leaves(&form);
        let get_class = |variable: u32| classes.get(variable as usize).copied().flatten();
        let retained_variables: Vec<usize> = (0..form.dimension).filter(|&index| classes[index].is_none()).collect();
        let mut new_indices = vec![retained_variables.len() as u32; form.dimension + 1];
        retained_variables.iter().zip(0..).for_each(|(&old, new)| new_indices[old] = new);

        let mut table = WeightTable::new(exprs);
        let weights: Vec<(u32, f64)> = form.weights.iter().map(|&weight| table.intern_value(weight)).collect();
        let (mut accumulator, mut leaf_terms) = (TermAccumulator::default(), Vec::new());
        for &term in &form.terms {
            let (row, column) = (new_indices[term.row as usize], new_indices[term.column as usize]);
            match (get_class(term.row), get_class(term.column)) {
                (None, None) => {
                    let (weight, scale) = weights[term.weight as usize];
                    let coefficient = scale * term.coefficient;
                    accumulator.add_term(Term { row, column, weight, source: UNIT_WEIGHT, coefficient });
                }
                (None, Some(_)) => leaf_terms.push(Term { row, ..term }),
                (Some(_), None) => leaf_terms.push(Term { row: column, column: term.row, ..term }),
                (Some(_), Some(_)) => {}
            }
        }
        leaf_terms.sort_unstable_by_key(|term| (term.column, term.weight, term.row, term.source));

        let (mut leaves, mut class_sizes, mut start) = (Vec::new(), vec![0.0; pivots.len()], 0);
        let mut quotients: FxHashMap<(usize, u32, u32), (u32, f64)> = FxHashMap::default();
        for (variable, class) in (0..).zip(&classes).filter_map(|(variable, &class)| Some((variable, class?))) {
            let term_count = leaf_terms[start..].iter().take_while(|term| term.column == variable).count();
            let terms = &leaf_terms[start..start + term_count];
            for (index, first) in terms.iter().enumerate() {
                for (offset, second) in terms[index..].iter().enumerate() {
                    let (weight, scale) = *quotients.entry((class, first.weight, second.weight)).or_insert_with(|| {
                        let product = form.weights[first.weight as usize] * form.weights[second.weight as usize];
                        table.intern_value(product * pivots[class].recip())
                    });
                    let multiplicity = if offset > 0 && first.row == second.row { 2.0 } else { 1.0 };
                    let coefficient = -multiplicity * scale * first.coefficient * second.coefficient;
                    let (row, column) = (first.row, second.row);
                    accumulator.add_term(Term { row, column, weight, source: UNIT_WEIGHT, coefficient });
                }
            }
            leaves.push(Leaf { variable, class, terms: start..start + term_count });
            class_sizes[class] += 1.0;
            start += term_count;
        }
        let ln_determinant = exprs.sum(pivots.iter().zip(class_sizes).map(|(pivot, size)| pivot.ln() * size));
        let reduced =
            QuadraticForm { dimension: retained_variables.len(), weights: table.weights, terms: accumulator.terms };
        Self { reduced, retained_variables, ln_determinant, original_weights: form.weights, pivots, leaves, leaf_terms }
    }

    /// Returns a draw of each original variable, given a draw of those of the reduced form.
    pub fn complete_draw(&self, retained: &[Expr<'t>], draw_noise: impl Fn() -> Expr<'t>) -> Vec<Expr<'t>> {
        let exprs = self.ln_determinant.graph;
        let one = exprs.constant(1.0);
        let mut draws = vec![one; retained.len() + self.leaves.len()];
        self.retained_variables.iter().zip(retained).for_each(|(&variable, &draw)| draws[variable] = draw);
        let inverses: Vec<_> = self.pivots.iter().map(|pivot| (pivot.recip(), pivot.recip().sqrt())).collect();
        let mut multipliers: FxHashMap<(usize, u32), Expr> = FxHashMap::default();
        for leaf in &self.leaves {
            let (variance, std_dev) = inverses[leaf.class];
            let build_summand = |terms: &[Term]| {
                let get_value = |term: &Term| retained.get(term.row as usize).copied().unwrap_or(one);
                let weight = terms[0].weight;
                let multiplier = multipliers.entry((leaf.class, weight));
                *multiplier.or_insert_with(|| self.original_weights[weight as usize] * variance)
                    * exprs.sum(terms.iter().map(|term| get_value(term) * -term.coefficient))
            };
            let groups = self.leaf_terms[leaf.terms.clone()].chunk_by(|a, b| a.weight == b.weight);
            draws[leaf.variable as usize] = exprs.sum(groups.map(build_summand).chain([draw_noise() * std_dev]));
        }
        draws
    }
}

/// Returns the class of each variable that is a leaf, and the pivot of each class.
fn classify_leaves<'t>(form: &QuadraticForm<'t>) -> (Vec<Option<usize>>, Vec<Expr<'t>>) {
    let edges = || form.terms.iter().filter(|term| term.is_edge(form.dimension));
    let mut degrees = vec![0; form.dimension];
    for variable in edges().flat_map(|term| [term.row, term.column]) {
        degrees[variable as usize] += 1;
    }
    let mut is_leaf = vec![true; form.dimension];
    for (variable, neighbor) in edges().flat_map(|term| [(term.row, term.column), (term.column, term.row)]) {
        is_leaf[variable as usize] &= MIN_DEGREE_RATIO * degrees[variable as usize] <= degrees[neighbor as usize];
    }
    let is_leaf_diagonal = |term: &&Term| term.row == term.column && is_leaf.get(term.row as usize) == Some(&true);
    let mut diagonal: Vec<&Term> = form.terms.iter().filter(is_leaf_diagonal).collect();
    diagonal.sort_by_key(|term| (term.row, term.weight));
    let mut class_indices: FxHashMap<SmallVec<(u32, u64), 2>, usize> = FxHashMap::default();
    let mut members: Vec<Vec<&[&Term]>> = Vec::new();
    for terms in diagonal.chunk_by(|a, b| a.row == b.row) {
        let round = |value: f64| (value.to_bits() + (1 << (IGNORED_BIT_COUNT - 1))) >> IGNORED_BIT_COUNT;
        let key = terms.iter().map(|term| (term.weight, round(term.coefficient))).collect();
        let class = *class_indices.entry(key).or_insert(members.len());
        members.resize_with(members.len().max(class + 1), Vec::new);
        members[class].push(terms);
    }
    let (mut classes, mut pivots) = (vec![None; form.dimension], Vec::new());
    for class in members.iter().filter(|class| class.len() >= MIN_CLASS_SIZE) {
        class.iter().for_each(|terms| classes[terms[0].row as usize] = Some(pivots.len()));
        let summands = class[0].iter().map(|term| form.weights[term.weight as usize] * term.coefficient);
        pivots.push(form.weights[0].graph.sum(summands));
    }
    (classes, pivots)
}
