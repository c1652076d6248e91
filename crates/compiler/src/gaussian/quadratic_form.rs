//! Extracts the numeric coefficients of a log density that is quadratic in some variables.

use std::hash::BuildHasher;

use essaim_ir::{AffineValue, Bindings, Expr, ExprGraph, NodeId};
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

/// The index of the weight that is the constant 1.
pub const UNIT_WEIGHT: u32 = 0;

/// Linear forms are differentiated in chunks of this many, or one for each variable, which bounds the temporary memory.
const MIN_CHUNK_LENGTH: usize = 4000;

/// A summand `coefficient` × weight of one entry of a symmetric matrix, with `row` ≥ `column`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub row: u32,
    pub column: u32,
    pub weight: u32,
    /// The weight of the squares that the term comes from. Their terms form a positive semidefinite matrix.
    pub source: u32,
    pub coefficient: f64,
}

impl Term {
    /// Whether the term couples two variables of a form with `dimension` variables.
    pub fn is_edge(&self, dimension: usize) -> bool {
        self.row != self.column && (self.row as usize) < dimension
    }
}

/// The log density −½ zᵀ A z, where z is the `dimension` variables followed by 1, and A is the sum of `terms`.
#[derive(Clone)]
pub struct QuadraticForm<'t> {
    pub dimension: usize,
    pub weights: Vec<Expr<'t>>,
    pub terms: Vec<Term>,
}

impl QuadraticForm<'_> {
    /// Removes the terms that no variable multiplies, and the weights that are then unused. Sorts the rest by weight.
    pub fn remove_constant_terms(&mut self) {
        self.terms.retain(|term| (term.column as usize) < self.dimension);
        self.terms.sort_by_key(|term| term.weight);
        let mut weights = vec![self.weights[UNIT_WEIGHT as usize]];
        for group in self.terms.chunk_by_mut(|a, b| a.weight == b.weight).filter(|group| group[0].weight != UNIT_WEIGHT)
        {
            weights.push(self.weights[group[0].weight as usize]);
            group.iter_mut().for_each(|term| term.weight = weights.len() as u32 - 1);
        }
        self.weights = weights;
    }

    /// Returns the last row of A, without its constant, for the offsets of the variables from `center`.
    pub fn recenter_linear_terms(&self, center: &[f64]) -> Vec<Term> {
        let (mut linear_terms, mut sums) = (Vec::new(), vec![0.0; self.dimension + 1]);
        let get_value = |variable: u32| center.get(variable as usize).copied().unwrap_or(1.0);
        for group in self.terms.chunk_by(|a, b| a.weight == b.weight) {
            for &Term { row, column, coefficient, .. } in group {
                sums[column as usize] += coefficient * get_value(row);
                sums[row as usize] += if row == column { 0.0 } else { coefficient * get_value(column) };
            }
            let row = self.dimension as u32;
            for column in group.iter().flat_map(|term| [term.row, term.column]).filter(|&column| column < row) {
                let coefficient = std::mem::take(&mut sums[column as usize]);
                linear_terms.extend((coefficient != 0.0).then_some(Term { row, column, coefficient, ..group[0] }));
            }
        }
        linear_terms
    }
}

/// Distinct weights, up to constant multiples.
#[derive(Clone)]
pub(super) struct WeightTable<'t> {
    pub weights: Vec<Expr<'t>>,
    indices: FxHashMap<(NodeId, u64), u32>,
    products: FxHashMap<(u32, u32), (u32, f64)>,
}

impl<'t> WeightTable<'t> {
    pub fn new(exprs: &'t ExprGraph) -> Self {
        Self { weights: vec![exprs.constant(1.0)], indices: FxHashMap::default(), products: FxHashMap::default() }
    }

    /// Returns the index of a weight, and the multiple of it that equals `value`.
    pub fn intern_value(&mut self, value: Expr<'t>) -> (u32, f64) {
        let AffineValue { node, scale, offset } = value.affine;
        if value.node().is_none() {
            return (UNIT_WEIGHT, offset);
        }
        // Adding 0 normalises −0.
        let offset = offset / scale + 0.0;
        let index = *self.indices.entry((node, offset.to_bits())).or_insert_with(|| {
            self.weights.push(value.base_node() + offset);
            self.weights.len() as u32 - 1
        });
        (index, scale)
    }

    /// As [`Self::intern_value`], for the product of two weights.
    pub fn intern_product(&mut self, first: u32, second: u32) -> (u32, f64) {
        let key = (first.min(second), first.max(second));
        if key.0 == UNIT_WEIGHT {
            return (key.1, 1.0);
        }
        if let Some(&product) = self.products.get(&key) {
            return product;
        }
        let product = self.intern_value(self.weights[key.0 as usize] * self.weights[key.1 as usize]);
        self.products.insert(key, product);
        product
    }
}

/// Terms in order of first appearance, with the coefficients of like terms added.
#[derive(Default)]
pub(super) struct TermAccumulator {
    pub terms: Vec<Term>,
    /// Into `terms`, which hold the keys.
    indices: HashTable<u32>,
}

impl TermAccumulator {
    /// `term` may be in either triangle.
    pub fn add_term(&mut self, term: Term) {
        let (row, column) = (term.row.max(term.column), term.row.min(term.column));
        let (term, terms) = (Term { row, column, ..term }, &mut self.terms);
        let get_key = |term: &Term| (term.row, term.column, term.weight, term.source);
        let hash_key = |term: &Term| FxBuildHasher.hash_one(get_key(term));
        let is_match = |&index: &u32| get_key(&terms[index as usize]) == get_key(&term);
        let entry = self.indices.entry(hash_key(&term), is_match, |&index| hash_key(&terms[index as usize]));
        let index = *entry.or_insert(terms.len() as u32).get();
        terms.extend((index as usize == terms.len()).then_some(Term { coefficient: 0.0, ..term }));
        self.terms[index as usize].coefficient += term.coefficient;
    }
}

/// A summand `coefficient` × weight × variable of a linear form. The variable after the last is the constant 1.
#[derive(Clone, Copy)]
struct Monomial {
    variable: u32,
    weight: u32,
    coefficient: f64,
}

/// A summand `coefficient` × weight × the product of two linear forms, which are given by their indices.
#[derive(Clone, Copy)]
struct Product {
    forms: [u32; 2],
    weight: u32,
    coefficient: f64,
}

/// A log density as a sum of products of linear forms. Unlike a [`QuadraticForm`], it can be recentred accurately.
pub struct BilinearForms<'t> {
    dimension: usize,
    weights: WeightTable<'t>,
    products: Vec<Product>,
    monomials: Vec<Monomial>,
    /// The index in `monomials` of the start of each form, and of the end of the last.
    form_starts: Vec<u32>,
}

impl<'t> BilinearForms<'t> {
    /// Returns `None` unless `factors` are quadratic in `variables` and expand to at most `budget` products.
    pub fn extract(exprs: &'t ExprGraph, factors: &[Expr<'t>], variables: &[NodeId], budget: usize) -> Option<Self> {
        let (mut weights, mut products) = (WeightTable::new(exprs), Vec::new());
        let origin: Bindings = variables.iter().map(|&variable| (variable, AffineValue::constant(0.0))).collect();
        let (dimension, mut monomials, mut form_starts) = (variables.len(), Vec::new(), vec![0]);
        // Only the compact result is kept for all factors.
        for factors in factors.chunks(MIN_CHUNK_LENGTH.max(dimension)) {
            let (decomposition, base_index) =
                (exprs.decompose_products(factors, variables)?, form_starts.len() as u32 - 1);
            let mut forms = vec![exprs.constant(1.0), exprs.sum(decomposition.remainders)];
            products.push(Product { forms: [base_index, base_index + 1], weight: UNIT_WEIGHT, coefficient: 1.0 });
            for product in decomposition.products {
                let first_index = base_index + forms.len() as u32;
                forms.push(product.left);
                forms.extend((!product.is_square()).then_some(product.right));
                let (weight, coefficient) = weights.intern_value(product.multiplier);
                products.push(Product {
                    forms: [first_index, base_index + forms.len() as u32 - 1],
                    weight,
                    coefficient,
                });
            }
            for (derivatives, constant) in
                exprs.jacobian(&forms, variables, budget)?.into_iter().zip(exprs.substitute(&forms, &origin))
            {
                // The offset is usually a datum, which would otherwise make a weight for each row.
                let offset = constant.affine.offset;
                let constants = [constant - offset, constant.constant(offset)].map(|part| (dimension as u32, part));
                for (variable, value) in derivatives.into_iter().chain(constants) {
                    let (weight, coefficient) = weights.intern_value(value);
                    monomials.extend((coefficient != 0.0).then_some(Monomial { variable, weight, coefficient }));
                }
                form_starts.push(monomials.len() as u32);
            }
        }
        let extracted = Self { dimension, weights, products, monomials, form_starts };
        let count_products =
            |product: &Product| product.forms.map(|form| extracted.get_form(form).len()).iter().product::<usize>();
        let product_count: usize = extracted.products.iter().map(count_products).sum::<usize>() / 2;
        (product_count <= budget).then_some(extracted)
    }

    /// The distinct multipliers of the products.
    pub fn collect_square_weights(&self) -> Vec<Expr<'t>> {
        let mut indices: Vec<u32> = self.products.iter().map(|product| product.weight).collect();
        indices.dedup();
        indices.into_iter().map(|index| self.weights.weights[index as usize]).collect()
    }

    fn get_form(&self, index: u32) -> &[Monomial] {
        &self.monomials[self.form_starts[index as usize] as usize..self.form_starts[index as usize + 1] as usize]
    }

    /// Returns a form in the offsets of the variables from `center`.
    fn recenter_form(&self, index: u32, center: &[f64]) -> SmallVec<Monomial, 12> {
        let form = self.get_form(index);
        let shift = |monomial: &Monomial| Monomial {
            variable: self.dimension as u32,
            coefficient: monomial.coefficient * center.get(monomial.variable as usize).unwrap_or(&1.0),
            ..*monomial
        };
        let mut shifted: SmallVec<Monomial, 12> = form.iter().map(shift).collect();
        merge_like_weights(&mut shifted);
        shifted.extend(form.iter().filter(|monomial| (monomial.variable as usize) < self.dimension).copied());
        shifted
    }

    /// Multiplies out the products, as a function of the offsets of the variables from `center`.
    pub fn expand_products(&mut self, center: &[f64]) -> QuadraticForm<'t> {
        let mut accumulator = TermAccumulator::default();
        for &Product { forms, weight: source, coefficient } in &self.products {
            let is_square = forms[0] == forms[1];
            let left = self.recenter_form(forms[0], center);
            let right = if is_square { left.clone() } else { self.recenter_form(forms[1], center) };
            for (index, first) in left.iter().enumerate() {
                let (partial_weight, partial_scale) = self.weights.intern_product(source, first.weight);
                let first_index = if is_square { index } else { 0 };
                for (other_index, second) in right.iter().enumerate().skip(first_index) {
                    let (weight, scale) = self.weights.intern_product(partial_weight, second.weight);
                    let multiplicity = if is_square && other_index != index { 2.0 } else { 1.0 };
                    let symmetry = if first.variable == second.variable { -2.0 } else { -1.0 };
                    let scale = multiplicity * symmetry * coefficient * partial_scale * scale;
                    let coefficient = scale * first.coefficient * second.coefficient;
                    let (row, column) = (first.variable, second.variable);
                    accumulator.add_term(Term { row, column, weight, source, coefficient });
                }
            }
        }
        QuadraticForm { dimension: self.dimension, weights: self.weights.weights.clone(), terms: accumulator.terms }
    }
}

/// Adds the coefficients of the monomials with equal weights, and removes those that are 0.
fn merge_like_weights(monomials: &mut SmallVec<Monomial, 12>) {
    monomials.sort_by_key(|monomial| monomial.weight);
    monomials.dedup_by(|later, earlier| {
        let is_duplicate = later.weight == earlier.weight;
        earlier.coefficient += if is_duplicate { later.coefficient } else { 0.0 };
        is_duplicate
    });
    monomials.retain(|monomial| monomial.coefficient != 0.0);
}
