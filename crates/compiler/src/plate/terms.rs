//! Expansion of a template into a linear combination whose coefficients are data.

use essaim_ir::{Expr, Op};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::table::RowTable;

/// The number of nested products that are distributed over sums.
const MAX_PRODUCT_DEPTH: u32 = 4;

/// `coefficient × factor × base`
#[derive(Clone, Copy)]
pub struct Term<'t> {
    /// Data.
    pub coefficient: Expr<'t>,
    /// Depends on no column.
    pub factor: Expr<'t>,
    /// 1, or a node that depends on columns and is not data.
    pub base: Expr<'t>,
}

/// Returns terms that add up to `expr`, no two of which have the same factor and base.
pub fn expand_terms<'t>(table: &RowTable<'t>, expr: Expr<'t>) -> Vec<Term<'t>> {
    let (mut terms, one) = (Vec::new(), expr.constant(1.0));
    append_terms(table, Term { coefficient: one, factor: one, base: expr }, MAX_PRODUCT_DEPTH, &mut terms);
    let mut like_terms: IndexMap<_, Vec<Term>, FxBuildHasher> = IndexMap::default();
    for term in terms {
        like_terms.entry((term.factor.affine.key(), term.base.affine.key())).or_default().push(term);
    }
    let merge_terms = |terms: Vec<Term<'t>>| Term {
        coefficient: table.exprs.sum(terms.iter().map(|term| term.coefficient)),
        ..terms[0]
    };
    like_terms.into_values().map(merge_terms).filter(|term| !term.coefficient.equals_constant(0.0)).collect()
}

/// Expands `product`, whose base may be any expression.
fn append_terms<'t>(table: &RowTable<'t>, product: Term<'t>, depth: u32, terms: &mut Vec<Term<'t>>) {
    let (constant, summands) = table.exprs.split_summands([product.base]);
    let one = product.base.constant(1.0);
    terms.push(Term { coefficient: product.coefficient * constant, base: one, ..product });
    for summand in summands {
        let mut term = Term { coefficient: product.coefficient * summand.affine.scale, base: one, ..product };
        let node = summand.base_node();
        term.multiply(table, node, depth);
        if term.base.is_identical(one) || term.base.is_identical(node) {
            terms.push(term);
        } else {
            append_terms(table, term, depth - 1, terms);
        }
    }
}

impl<'t> Term<'t> {
    /// Multiplies each factor of `multiplier`, through `depth` nested products, into the part that can hold it.
    fn multiply(&mut self, table: &RowTable<'t>, multiplier: Expr<'t>, depth: u32) {
        let dependence = table.get_dependence(multiplier);
        if dependence.is_data() {
            self.coefficient = self.coefficient * multiplier;
        } else if !dependence.has_columns {
            self.factor = self.factor * multiplier;
        } else if multiplier.op() == Some(Op::Mul) && multiplier.affine.offset == 0.0 && depth > 0 {
            self.coefficient = self.coefficient * multiplier.affine.scale;
            multiplier.operands().into_iter().for_each(|operand| self.multiply(table, operand, depth - 1));
        } else {
            self.base = self.base * multiplier;
        }
    }
}
