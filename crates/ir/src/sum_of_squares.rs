//! Gaussian log densities as sums of weighted squares, and their elimination by Givens rotations.
//!
//! An LDLᵀ factorization adds the weights and subtracts them again, so it fails once they differ by a factor of 10¹⁶.
//! Rotations never subtract weights, and here they work on logarithms, so that any finite log weight is valid. They
//! cost a few times as much.

use std::collections::{BTreeMap, VecDeque};

use essaim_math::vector::LN_SQRT_2PI;

use crate::{
    AffineValue, Bindings, Expr, ExprGraph, LinearProduct, NodeId, ProductDecomposition, SparseLdl,
    SparseSymmetricMatrix,
};

/// A difference of constants below this fraction of them is rounding error, which a large weight would amplify.
const CANCELLATION_TOLERANCE: f64 = 1e-14;

/// `constant` + Σ coefficient × variable
#[derive(Clone)]
struct LinearForm<'g> {
    coefficients: BTreeMap<usize, Expr<'g>>,
    constant: Expr<'g>,
}

impl<'g> LinearForm<'g> {
    /// Returns `factor` × `self` + `other_factor` × `other`.
    fn combine(&self, factor: Expr<'g>, other: &Self, other_factor: Expr<'g>) -> Self {
        let zero = factor.constant(0.0);
        let combine_entries = |left: Expr<'g>, right: Expr<'g>| {
            let (left, right) = (left * factor, right * other_factor);
            match (left.value(), right.value()) {
                (Some(a), Some(b)) if (a + b).abs() < CANCELLATION_TOLERANCE * a.abs() => zero,
                _ => left + right,
            }
        };
        let mut coefficients = BTreeMap::new();
        for &variable in self.coefficients.keys().chain(other.coefficients.keys()) {
            let [left, right] = [self, other].map(|form| form.coefficients.get(&variable).copied().unwrap_or(zero));
            coefficients.entry(variable).or_insert_with(|| combine_entries(left, right));
        }
        coefficients.retain(|_, coefficient| !coefficient.equals_constant(0.0));
        Self { coefficients, constant: combine_entries(self.constant, other.constant) }
    }
}

/// The summand −½ exp(`ln_weight`) `form`². Its standardized residual is exp(`ln_weight` / 2) `form`.
#[derive(Clone)]
struct Row<'g> {
    /// The index of its standardized residual, which rotations update in place.
    index: usize,
    ln_weight: Expr<'g>,
    has_positive_weight: bool,
    form: LinearForm<'g>,
}

/// A summand −½ `weight` `residual`² of a factor.
#[derive(Clone, Copy)]
pub struct WeightedSquare<'g> {
    /// The index of the factor.
    pub factor_index: usize,
    /// It does not depend on the variables.
    pub weight: Expr<'g>,
    /// It is linear in the variables.
    pub residual: Expr<'g>,
}

/// Factors that are quadratic in some variables, as weighted squares and linear remainders.
pub struct SquareDecomposition<'g> {
    /// In order of their factors.
    pub squares: Vec<WeightedSquare<'g>>,
    /// For each factor, the part that is not in `squares`.
    pub remainders: Vec<Expr<'g>>,
}

impl ExprGraph {
    /// Returns `None` if a factor has a quadratic part that is not a negative multiple of a square.
    pub fn decompose_squares<'g>(
        &'g self,
        factors: &[Expr<'g>],
        variables: &[NodeId],
    ) -> Option<SquareDecomposition<'g>> {
        let ProductDecomposition { products, remainders } = self.decompose_products(factors, variables)?;
        let to_square = |product: LinearProduct<'g>| {
            let LinearProduct { factor_index, multiplier, left: residual, .. } = product;
            let is_concave = product.is_square() && multiplier.interval().lower < 0.0;
            is_concave.then(|| WeightedSquare { factor_index, weight: multiplier * -2.0, residual })
        };
        let squares = products.into_iter().map(to_square).collect::<Option<_>>()?;
        Some(SquareDecomposition { squares, remainders })
    }
}

/// The log density −½ Σ weight × residual² + Σ slope × variable + constant.
pub struct SumOfSquares<'g> {
    rows: Vec<Row<'g>>,
    slopes: Vec<Expr<'g>>,
    constant: Expr<'g>,
}

impl<'g> SumOfSquares<'g> {
    /// Returns `None` if the coefficients take more than `budget` products.
    pub fn new(decomposition: &SquareDecomposition<'g>, variables: &[NodeId], budget: usize) -> Option<Self> {
        let graph = decomposition.remainders.first()?.graph;
        let origin: Bindings = variables.iter().map(|&variable| (variable, AffineValue::constant(0.0))).collect();
        let residuals: Vec<Expr> = decomposition.squares.iter().map(|square| square.residual).collect();
        let forms =
            graph.jacobian(&residuals, variables, budget)?.into_iter().zip(graph.substitute(&residuals, &origin));
        let mut rows = Vec::new();
        for (square, (derivatives, constant)) in decomposition.squares.iter().zip(forms) {
            let coefficients = derivatives.into_iter().map(|(variable, entry)| (variable as usize, entry)).collect();
            rows.push(Row {
                index: rows.len(),
                ln_weight: square.weight.ln(),
                has_positive_weight: square.weight.interval().lower > 0.0,
                form: LinearForm { coefficients, constant },
            });
        }
        let remainder = graph.sum(decomposition.remainders.iter().copied());
        Some(Self { rows, slopes: remainder.gradient(variables), constant: remainder.substitute(&origin) })
    }

    /// Adds `gradient` · x − ½ (x − `center`)ᵀ P (x − `center`), where `curvature` factorizes the constant matrix P.
    /// Omits each pivot for which `is_negligible(pivot, original diagonal entry)`.
    pub fn add_expansion(
        &mut self,
        center: &[f64],
        gradient: &[f64],
        curvature: &SparseLdl<'g>,
        is_negligible: impl Fn(f64, f64) -> bool,
    ) {
        for (slope, &derivative) in self.slopes.iter_mut().zip(gradient) {
            *slope = *slope + derivative;
        }
        for pivot in &curvature.pivots {
            if is_negligible(pivot.value.affine.offset, pivot.original_diagonal.affine.offset) {
                continue;
            }
            let entries = pivot.column.iter().map(|&(variable, entry)| (variable, entry / pivot.value));
            let mut coefficients: BTreeMap<usize, Expr> =
                entries.filter(|(_, entry)| !entry.equals_constant(0.0)).collect();
            coefficients.insert(pivot.row, pivot.value.constant(1.0));
            let constant =
                curvature.graph.sum(coefficients.iter().map(|(&variable, &entry)| entry * -center[variable]));
            let form = LinearForm { coefficients, constant };
            self.rows.push(Row {
                index: self.rows.len(),
                ln_weight: pivot.value.ln(),
                has_positive_weight: true,
                form,
            });
        }
    }

    /// Eliminates every variable, unless one is undetermined or that needs more than `budget` products.
    pub fn eliminate_variables(self, budget: usize) -> Option<GivensFactorization<'g>> {
        let Self { rows, mut slopes, constant } = self;
        let (graph, dimension) = (constant.graph, slopes.len());
        let mut pattern = SparseSymmetricMatrix::new(graph, dimension);
        for row in &rows {
            let variables: Vec<usize> = row.form.coefficients.keys().copied().collect();
            for (position, &first) in variables.iter().enumerate() {
                variables[..position].iter().for_each(|&second| pattern.add_entry(first, second, graph.constant(1.0)));
            }
        }
        let order: Vec<usize> = pattern.order_by_minimum_degree(budget)?.into_iter().map(|(row, _)| row).collect();
        let mut positions = vec![0; dimension];
        order.iter().enumerate().for_each(|(position, &variable)| positions[variable] = position);
        // A row waits for the first of its variables. The last bucket has the rows without any.
        let find_bucket =
            |row: &Row| row.form.coefficients.keys().map(|&variable| positions[variable]).min().unwrap_or(dimension);
        let (row_count, mut buckets) = (rows.len(), vec![Vec::new(); dimension + 1]);
        rows.into_iter().for_each(|row| buckets[find_bucket(&row)].push(row));

        let mut eliminator = Eliminator { steps: Vec::new(), reduced_rows: Vec::new(), budget };
        let mut pivots = Vec::new();
        for (position, &variable) in order.iter().enumerate() {
            let row = eliminator.merge_rows(variable, std::mem::take(&mut buckets[position]))?;
            eliminator.reduced_rows.drain(..).for_each(|row| buckets[find_bucket(&row)].push(row));
            let slope = slopes[variable];
            for (&other, &coefficient) in &row.form.coefficients {
                slopes[other] = slopes[other] - slope * coefficient;
            }
            pivots.push(Pivot { variable, row, slope });
        }
        let constant_rows = buckets.pop()?;
        Some(GivensFactorization { pivots, constant_rows, steps: eliminator.steps, row_count, constant })
    }
}

/// An orthogonal transformation of the standardized residuals.
enum Step<'g> {
    ChangeSign {
        index: usize,
        sign: Expr<'g>,
    },
    /// The cosine is exp(`ln_pivot_fraction` / 2), and the sine is `coefficient` exp(`ln_gain` / 2).
    Rotate {
        indices: [usize; 2],
        ln_pivot_fraction: Expr<'g>,
        coefficient: Expr<'g>,
        ln_gain: Expr<'g>,
    },
}

/// In its methods, a pivot row omits the variable that is being eliminated, whose coefficient is 1.
struct Eliminator<'g> {
    steps: Vec<Step<'g>>,
    /// The rows from which the variable has been eliminated.
    reduced_rows: Vec<Row<'g>>,
    budget: usize,
}

impl<'g> Eliminator<'g> {
    /// Reduces `rows` to one pivot row for `variable`, and others without it.
    fn merge_rows(&mut self, variable: usize, rows: Vec<Row<'g>>) -> Option<Row<'g>> {
        // Rows with few variables go first. Otherwise each would take on those of the pivot, and never be finished.
        let mut classes: BTreeMap<(usize, Vec<usize>), Vec<_>> = BTreeMap::new();
        for mut row in rows {
            let coefficient = row.form.coefficients.remove(&variable)?;
            let pattern: Vec<usize> = row.form.coefficients.keys().copied().collect();
            classes.entry((pattern.len(), pattern)).or_default().push((coefficient, row));
        }
        let (mut pivot, mut pending) = (None, Vec::new());
        for mut class in classes.into_values() {
            // A row whose coefficient or weight may be 0 is a pivot only as a last resort.
            let may_vanish =
                |(coefficient, row): &mut (Expr, Row)| coefficient.node().is_some() || !row.has_positive_weight;
            pending.extend(class.extract_if(.., may_vanish));
            let mut pivots = self.merge_by_weight(class)?;
            // Pairwise merging gives the interpreter wide batches.
            while pivots.len() > 1 {
                let (first, second) = (pivots.pop_front()?, pivots.pop_front()?);
                pivots.push_back(self.rotate_rows(first, second.ln_weight.constant(1.0), second)?);
            }
            let class_pivot = pivots.pop_front();
            pending.extend(pivot.take().map(|row: Row<'g>| (row.ln_weight.constant(1.0), row)));
            pivot = class_pivot.or_else(|| {
                pending
                    .pop_if(|(coefficient, row)| coefficient.equals_constant(1.0) && row.has_positive_weight)
                    .map(|(_, row)| row)
            });
            if let Some(row) = pivot.take() {
                pivot = Some(self.rotate_all(row, std::mem::take(&mut pending))?);
            }
        }
        let pivot = pivot.or_else(|| pending.pop().map(|(coefficient, row)| self.normalize_row(coefficient, row)))?;
        self.rotate_all(pivot, pending)
    }

    /// Returns one pivot row for each set of `rows` whose weights have constant ratios, so that rotations are constant.
    fn merge_by_weight(&mut self, rows: Vec<(Expr<'g>, Row<'g>)>) -> Option<VecDeque<Row<'g>>> {
        let mut pivots: BTreeMap<(NodeId, u64), Row> = BTreeMap::new();
        for (coefficient, row) in rows {
            let key = (row.ln_weight.affine.node, row.ln_weight.affine.scale.to_bits());
            let pivot = match pivots.remove(&key) {
                Some(pivot) => self.rotate_rows(pivot, coefficient, row)?,
                None => self.normalize_row(coefficient, row),
            };
            pivots.insert(key, pivot);
        }
        Some(pivots.into_values().collect())
    }

    fn rotate_all(&mut self, pivot: Row<'g>, rows: Vec<(Expr<'g>, Row<'g>)>) -> Option<Row<'g>> {
        rows.into_iter().try_fold(pivot, |pivot, (coefficient, row)| self.rotate_rows(pivot, coefficient, row))
    }

    fn normalize_row(&mut self, coefficient: Expr<'g>, row: Row<'g>) -> Row<'g> {
        self.steps.push(Step::ChangeSign { index: row.index, sign: coefficient / coefficient.abs() });
        let form = row.form.combine(coefficient.recip(), &row.form, coefficient.constant(0.0));
        Row { ln_weight: row.ln_weight + coefficient.square().ln(), form, ..row }
    }

    /// Eliminates the variable from `row`, in which it has `coefficient`, and returns the new pivot row.
    fn rotate_rows(&mut self, pivot: Row<'g>, coefficient: Expr<'g>, row: Row<'g>) -> Option<Row<'g>> {
        self.budget = self.budget.checked_sub(1 + pivot.form.coefficients.len() + row.form.coefficients.len())?;
        let (graph, ln_ratio) = (coefficient.graph, row.ln_weight - pivot.ln_weight);
        let ln_pivot_fraction = -graph.log_sum_exp(&[ln_ratio + coefficient.square().ln(), graph.constant(0.0)]);
        let ln_gain = ln_ratio + ln_pivot_fraction;
        self.steps.push(Step::Rotate { indices: [pivot.index, row.index], ln_pivot_fraction, coefficient, ln_gain });
        let reduced_form = row.form.combine(graph.constant(1.0), &pivot.form, -coefficient);
        let pivot_form = pivot.form.combine(ln_pivot_fraction.exp(), &row.form, coefficient * ln_gain.exp());
        self.reduced_rows.push(Row { ln_weight: row.ln_weight + ln_pivot_fraction, form: reduced_form, ..row });
        Some(Row { ln_weight: pivot.ln_weight - ln_pivot_fraction, form: pivot_form, ..pivot })
    }
}

/// The conditional log density of `variable`: that of `row`, plus `slope` × `variable`.
struct Pivot<'g> {
    variable: usize,
    row: Row<'g>,
    slope: Expr<'g>,
}

impl<'g> Pivot<'g> {
    fn build_std_dev(&self) -> Expr<'g> {
        (self.row.ln_weight * -0.5).exp()
    }

    fn build_standardized_residual(&self, noise: &[Expr<'g>]) -> Expr<'g> {
        noise[self.variable] + self.slope * self.build_std_dev()
    }
}

/// A [`SumOfSquares`] in triangular form. P is its precision matrix.
pub struct GivensFactorization<'g> {
    pivots: Vec<Pivot<'g>>,
    constant_rows: Vec<Row<'g>>,
    steps: Vec<Step<'g>>,
    row_count: usize,
    constant: Expr<'g>,
}

impl<'g> GivensFactorization<'g> {
    /// ln det P
    pub fn ln_determinant(&self) -> Expr<'g> {
        self.constant.graph.sum(self.pivots.iter().map(|pivot| pivot.row.ln_weight))
    }

    /// The logarithm of the integral of the density over all variables.
    pub fn ln_integral(&self) -> Expr<'g> {
        let misfits = self.constant_rows.iter().map(|row| row.ln_weight.exp() * row.form.constant.square() * -0.5);
        let linear_terms = self.pivots.iter().map(|pivot| {
            (pivot.slope * pivot.build_std_dev()).square() * 0.5 - pivot.slope * pivot.row.form.constant + LN_SQRT_2PI
        });
        self.constant.graph.sum(misfits.chain(linear_terms)) + self.constant - self.ln_determinant() * 0.5
    }

    /// The variables, which have the normalized density if `noise` is standard normal.
    pub fn solve(&self, noise: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let mut solution = noise.to_vec();
        for pivot in self.pivots.iter().rev() {
            let LinearForm { coefficients, constant } = &pivot.row.form;
            let solved_terms = coefficients.iter().map(|(&other, &coefficient)| -coefficient * solution[other]);
            let residual = pivot.build_standardized_residual(noise) * pivot.build_std_dev();
            solution[pivot.variable] = constant.graph.sum(solved_terms.chain([-*constant, residual]));
        }
        solution
    }

    /// √weight × residual of each square at [`Self::solve`], without subtracting nearly equal variables.
    pub fn build_standardized_residuals(&self, noise: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let mut residuals = vec![self.constant; self.row_count];
        for row in &self.constant_rows {
            residuals[row.index] = (row.ln_weight * 0.5).exp() * row.form.constant;
        }
        for pivot in &self.pivots {
            residuals[pivot.row.index] = pivot.build_standardized_residual(noise);
        }
        for step in self.steps.iter().rev() {
            match *step {
                Step::ChangeSign { index, sign } => residuals[index] = residuals[index] * sign,
                Step::Rotate { indices, ln_pivot_fraction, coefficient, ln_gain } => {
                    let (cosine, sine) = ((ln_pivot_fraction * 0.5).exp(), coefficient * (ln_gain * 0.5).exp());
                    let [first, second] = indices.map(|index| residuals[index]);
                    residuals[indices[0]] = cosine * first - sine * second;
                    residuals[indices[1]] = sine * first + cosine * second;
                }
            }
        }
        residuals
    }
}
