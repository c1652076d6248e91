//! Which variables read which, by name, as the syntax tree shows it.

use essaim_syntax::{Expression, ExpressionKind, Relation, Statement, Subset};
use rustc_hash::{FxHashMap, FxHashSet};

/// The header of a loop.
#[derive(Clone, Copy)]
pub struct LoopHeader<'a> {
    pub counter: &'a str,
    pub values: &'a Expression,
}

/// A relation with its enclosing loops, outermost first.
pub struct ScopedRelation<'a> {
    pub relation: &'a Relation,
    pub loops: Vec<LoopHeader<'a>>,
}

impl<'a> ScopedRelation<'a> {
    pub fn get_target_name(&self) -> &'a str {
        &self.relation.target.name.text
    }

    /// The loop whose counter `subset` is.
    pub fn find_loop(&self, subset: &Subset) -> Option<LoopHeader<'a>> {
        let header = self.loops.iter().rfind(|header| header.counter == subset.name.text);
        header.copied().filter(|_| subset.indices.is_empty())
    }

    /// The variables that the right side reads.
    pub fn iter_value_reads(&self) -> impl Iterator<Item = &'a Subset> {
        self.relation.iter_reads().filter(|subset| self.find_loop(subset).is_none())
    }

    /// The variables that the loops and the indices on the left read.
    pub fn iter_layout_reads(&self) -> impl Iterator<Item = &'a Subset> {
        let expressions =
            self.loops.iter().map(|header| header.values).chain(self.relation.target.indices.iter().flatten());
        let subsets = expressions.flat_map(Expression::iter_descendants).filter_map(Expression::as_subset);
        subsets.filter(|subset| self.find_loop(subset).is_none())
    }

    pub fn iter_reads(&self) -> impl Iterator<Item = &'a Subset> {
        self.iter_value_reads().chain(self.iter_layout_reads())
    }

    /// The names of the variables whose values the relation depends on, which excludes those of `length(y)`.
    pub fn iter_dependencies(&self) -> impl Iterator<Item = &'a str> {
        let operands =
            self.relation.collect_operands().into_iter().chain(self.loops.iter().map(|header| header.values));
        let get_measured = |expression: &'a Expression| match &expression.kind {
            ExpressionKind::Call(call) if matches!(&*call.name.text, "length" | "dim") => {
                call.arguments.first()?.value.as_subset()
            }
            _ => None,
        };
        let measured: Vec<&Subset> = operands.flat_map(Expression::iter_descendants).filter_map(get_measured).collect();
        let reads = self.iter_reads().filter(move |&subset| !measured.iter().any(|&other| std::ptr::eq(subset, other)));
        reads.map(|subset| subset.name.text.as_str())
    }
}

/// The relations of a block, in source order.
pub fn collect_scoped_relations(statements: &[Statement]) -> Vec<ScopedRelation<'_>> {
    let mut relations = Vec::new();
    let mut pending: Vec<(&Statement, Vec<LoopHeader>)> =
        statements.iter().rev().map(|item| (item, Vec::new())).collect();
    while let Some((statement, mut loops)) = pending.pop() {
        match statement {
            Statement::Relation(relation) => relations.push(ScopedRelation { relation, loops }),
            Statement::For { counter, values, body } => {
                loops.push(LoopHeader { counter: &counter.text, values });
                pending.extend(body.iter().rev().map(|item| (item, loops.clone())));
            }
        }
    }
    relations
}

/// For each variable, those that some of its relations read.
pub struct Dependencies<'a>(FxHashMap<&'a str, Vec<&'a str>>);

impl<'a> Dependencies<'a> {
    pub fn new<'r>(relations: impl IntoIterator<Item = &'r ScopedRelation<'a>>) -> Self
    where
        'a: 'r,
    {
        let mut parents: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
        for scoped in relations {
            parents.entry(scoped.get_target_name()).or_default().extend(scoped.iter_dependencies());
        }
        Self(parents)
    }

    /// `roots`, and every variable that they depend on.
    pub fn find_ancestors(&self, roots: impl IntoIterator<Item = &'a str>) -> FxHashSet<&'a str> {
        let (mut pending, mut ancestors): (Vec<&str>, _) = (roots.into_iter().collect(), FxHashSet::default());
        while let Some(name) = pending.pop() {
            if ancestors.insert(name) {
                pending.extend(self.0.get(name).into_iter().flatten());
            }
        }
        ancestors
    }
}
