//! Which dimensions of which variables run over the same units, such as the rows of a table or its groups.

use essaim_syntax::{Expression, ExpressionKind, File, Operator, Span, Subset};
use rustc_hash::FxHashMap;

use crate::library::functions::Callee;
use crate::resolve::{ScopedRelation, collect_scoped_relations};

/// The extents of each variable of a model and its data.
pub type ExtentMap = FxHashMap<String, Vec<usize>>;

/// Identifies a set of axes and loops that run over the same units.
pub type UnitId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Member<'a> {
    /// A variable and its 0-based dimension.
    Axis(&'a str, usize),
    /// A loop, by the span of its values.
    Loop(Span),
}

/// A union-find structure. A loop joins the axes that its counter indexes, and a vectorised formula those it maps over.
#[derive(Default)]
pub struct Axes<'a> {
    members: FxHashMap<Member<'a>, usize>,
    parents: Vec<usize>,
    /// The variables that hold indices of a member, as `g` does in `u[g[i]]`.
    index_variables: Vec<(usize, &'a str)>,
    /// The variables in the upper end of a range over a member, as `N` is in `1:N`.
    count_variables: Vec<(usize, &'a str)>,
}

/// Whether an index selects more than one position by its form.
pub fn is_range(index: &Option<Expression>) -> bool {
    index.as_ref().is_none_or(|index| index.iter_descendants().any(|part| part.as_range().is_some()))
}

impl<'a> Axes<'a> {
    pub fn new(file: &'a File, extents: &ExtentMap) -> Self {
        let mut axes = Self::default();
        for scoped in [&file.data, &file.model].into_iter().flat_map(|block| collect_scoped_relations(block)) {
            for header in &scoped.loops {
                axes.add_counts(Member::Loop(header.values.span), header.values);
            }
            for subset in scoped.iter_reads().chain([&scoped.relation.target]) {
                axes.add_indices(&scoped, subset);
            }
            if let Some(target_axis) = find_first_range(&scoped.relation.target, extents) {
                // The first argument of a multivariate distribution is usually its mean.
                for operand in scoped.relation.collect_operands().into_iter().take(1) {
                    axes.join_elementwise(target_axis, operand, extents);
                }
            }
        }
        for declaration in &file.declarations {
            for (axis, extent) in declaration.extents.iter().enumerate() {
                let member = axes.intern_member(Member::Axis(&declaration.name.text, axis));
                axes.count_variables.extend(extent.as_subset().map(|subset| (member, subset.name.text.as_str())));
            }
        }
        axes
    }

    fn intern_member(&mut self, member: Member<'a>) -> usize {
        *self.members.entry(member).or_insert_with(|| {
            self.parents.push(self.parents.len());
            self.parents.len() - 1
        })
    }

    fn find_root(&self, mut index: usize) -> UnitId {
        while self.parents[index] != index {
            index = self.parents[index];
        }
        index
    }

    fn join_members(&mut self, first: Member<'a>, second: Member<'a>) {
        let [first, second] = [first, second].map(|member| self.intern_member(member));
        let [first, second] = [first, second].map(|index| self.find_root(index));
        self.parents[first.max(second)] = first.min(second);
    }

    fn add_counts(&mut self, member: Member<'a>, range: &'a Expression) {
        let member = self.intern_member(member);
        let upper_ends = range.iter_descendants().filter_map(Expression::as_range).map(|(_, upper)| upper);
        let mut pending: Vec<&Expression> = upper_ends.collect();
        while let Some(expression) = pending.pop() {
            match &expression.kind {
                ExpressionKind::Subset(subset) if subset.indices.is_empty() => {
                    self.count_variables.push((member, &subset.name.text))
                }
                ExpressionKind::Chain(..) => pending.extend(expression.collect_operands()),
                _ => {}
            }
        }
    }

    fn add_indices(&mut self, scoped: &ScopedRelation<'a>, subset: &'a Subset) {
        for (axis, index) in subset.indices.iter().enumerate() {
            let member = Member::Axis(&subset.name.text, axis);
            let member_index = self.intern_member(member);
            let Some(index) = index else { continue };
            self.add_counts(member, index);
            // A lag, as in `x[t - 1]`, stays on the same units.
            let base = match &index.kind {
                ExpressionKind::Chain(first, rest) if matches!(rest[0].0, Operator::Add | Operator::Subtract) => first,
                _ => index,
            };
            match base.as_subset().map(|read| (read, scoped.find_loop(read))) {
                Some((_, Some(header))) => self.join_members(member, Member::Loop(header.values.span)),
                Some((read, None)) if std::ptr::eq(base, index) => {
                    self.index_variables.push((member_index, &read.name.text))
                }
                _ => {}
            }
        }
    }

    /// Joins `target` to the axes that `expression` maps over.
    fn join_elementwise(&mut self, target: (&'a str, usize), expression: &'a Expression, extents: &ExtentMap) {
        let mut operands = expression.collect_operands();
        match &expression.kind {
            ExpressionKind::Subset(subset) => {
                let get_extent = |(name, axis): (&str, usize)| extents.get(name)?.get(axis).copied();
                if let Some(axis) =
                    find_first_range(subset, extents).filter(|&axis| get_extent(axis) == get_extent(target))
                {
                    self.join_members(Member::Axis(target.0, target.1), Member::Axis(axis.0, axis.1));
                }
            }
            ExpressionKind::Chain(_, rest) if rest[0].0 == Operator::MatrixProduct => operands.truncate(1),
            ExpressionKind::Call(call)
                if !Callee::from_name(&call.name.text).is_none_or(|callee| callee.is_elementwise()) =>
            {
                return;
            }
            _ => {}
        }
        operands.into_iter().for_each(|operand| self.join_elementwise(target, operand, extents));
    }

    pub fn find_axis_unit(&self, name: &str, axis: usize) -> Option<UnitId> {
        let members: &FxHashMap<Member<'_>, usize> = &self.members;
        members.get(&Member::Axis(name, axis)).map(|&index| self.find_root(index))
    }

    pub fn find_loop_unit(&self, values: &Expression) -> Option<UnitId> {
        self.members.get(&Member::Loop(values.span)).map(|&index| self.find_root(index))
    }

    /// The unit of each axis of a variable that has one.
    pub fn iter_units(&self, name: &str, rank: usize) -> impl Iterator<Item = (usize, UnitId)> {
        (0..rank).filter_map(move |axis| Some((axis, self.find_axis_unit(name, axis)?)))
    }

    pub fn iter_index_variables(&self) -> impl Iterator<Item = (UnitId, &'a str)> {
        self.index_variables.iter().map(|&(member, name)| (self.find_root(member), name))
    }

    pub fn iter_count_variables(&self) -> impl Iterator<Item = (UnitId, &'a str)> {
        self.count_variables.iter().map(|&(member, name)| (self.find_root(member), name))
    }
}

/// The first axis of which `subset` selects several positions.
fn find_first_range<'a>(subset: &'a Subset, extents: &ExtentMap) -> Option<(&'a str, usize)> {
    let name = subset.name.text.as_str();
    let axis = match subset.indices.is_empty() {
        true => extents.get(name)?.iter().position(|&extent| extent > 1),
        false => subset.indices.iter().position(is_range),
    };
    Some((name, axis?))
}
