//! A proof from the text of a model that appended rows only multiply its likelihood by their own.

use std::collections::HashSet;

use essaim_compiler::Description;
use essaim_data::Data;
use essaim_syntax::{Expression, ExpressionKind, File, Statement, Subset, iter_relations};

use super::appended_rows::{RowGrowth, find_row_growth};

/// The variables that have an element for each row, in a model that treats each row on its own and all rows alike.
pub(super) struct RowVariables<'a> {
    names: HashSet<&'a str>,
    /// The scalars that hold the number of rows.
    counts: HashSet<&'a str>,
}

impl<'a> RowVariables<'a> {
    /// Returns `None` unless `new` is `old` with rows appended, and the model reads rows only as `x[i, ...]` in top-level
    /// loops over all rows, whose counters it uses for nothing else.
    pub fn find(file: &'a File, new: &Data, old: &'a Data, unused_data: &[String]) -> Option<Self> {
        let RowGrowth { arrays, counts } = find_row_growth(new, old, unused_data).filter(|_| file.data.is_empty())?;
        let mut variables = Self { names: arrays, counts };
        let (mut row_loops, mut other_statements) = (Vec::new(), Vec::new());
        for statement in &file.model {
            match statement {
                Statement::For { counter, values, body } if variables.is_row_range(values, old) => {
                    row_loops.push((counter.text.as_str(), &body[..]));
                }
                _ => other_statements.push(statement),
            }
        }
        let row_relations = row_loops.iter().flat_map(|(_, body)| iter_relations(body));
        variables.names.extend(row_relations.map(|relation| relation.target.name.text.as_str()));
        let are_rows_independent = row_loops.iter().all(|&(counter, body)| {
            body.iter().all(|statement| variables.reads_only_current_row(statement, Some(counter)))
        });
        let is_rest_independent = other_statements.iter().all(|other| variables.reads_only_current_row(other, None));
        (are_rows_independent && is_rest_independent).then_some(variables)
    }

    /// Whether `values` is `1:N` for a count of rows, or `1:length(y)` for a vector of them.
    fn is_row_range(&self, values: &Expression, data: &Data) -> bool {
        let get_bare_name = |expression: &'_ Expression| {
            expression
                .as_subset()
                .filter(|subset| subset.indices.iter().all(Option::is_none))
                .map(|subset| subset.name.text.clone())
        };
        let Some((Expression { kind: ExpressionKind::Number(1.0), .. }, upper)) = values.as_range() else {
            return false;
        };
        match &upper.kind {
            ExpressionKind::Call(call) if call.name.text == "length" && call.arguments.len() == 1 => {
                get_bare_name(&call.arguments[0].value).is_some_and(|name| {
                    self.names.contains(name.as_str())
                        && data.get(&name).and_then(Result::ok).is_some_and(|array| array.extents.len() == 1)
                })
            }
            _ => get_bare_name(upper).is_some_and(|name| self.counts.contains(name.as_str())),
        }
    }

    /// Whether `statement` uses `row_counter` exactly as the first index of each row variable, and reads no count.
    fn reads_only_current_row(&self, statement: &Statement, row_counter: Option<&str>) -> bool {
        let (target, expressions) = match statement {
            Statement::For { counter, values, body } => {
                if Some(counter.text.as_str()) == row_counter
                    || !body.iter().all(|inner| self.reads_only_current_row(inner, row_counter))
                {
                    return false;
                }
                (None, vec![values])
            }
            Statement::Relation(relation) => (Some(&relation.target), relation.collect_operands()),
        };
        let target_indices = target.into_iter().flat_map(|target| target.indices.iter().flatten());
        let reads = expressions.into_iter().chain(target_indices).flat_map(Expression::iter_descendants);
        let subsets: Vec<&Subset> = reads.filter_map(Expression::as_subset).chain(target).collect();

        let is_counter = |subset: &&Subset| Some(subset.name.text.as_str()) == row_counter;
        let is_in_current_row = |subset: &&Subset| {
            subset.indices.first().and_then(|index| index.as_ref()?.as_subset()).is_some_and(|index| is_counter(&index))
        };
        let row_subsets = subsets.iter().copied().filter(|subset| self.contains(&subset.name.text));
        row_subsets.clone().all(|subset| is_in_current_row(&subset))
            && row_subsets.count() == subsets.iter().copied().filter(is_counter).count()
            && !subsets.iter().any(|subset| self.counts.contains(subset.name.text.as_str()))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Returns the description of the model on all rows, given those on the earlier and on the appended ones.
    pub fn merge_descriptions(&self, earlier: &Description, appended: &Description) -> Description {
        let mut merged = Description { rewrites: Vec::new(), obstacles: Vec::new(), ..earlier.clone() };
        for addition in appended.variables.iter().filter(|variable| self.contains(&variable.name)) {
            for variable in merged.variables.iter_mut().filter(|variable| variable.name == addition.name) {
                variable.extents.iter_mut().zip(&addition.extents).take(1).for_each(|(extent, added)| *extent += added);
                variable.observed += addition.observed;
                variable.unknown += addition.unknown;
                variable.derived += addition.derived;
            }
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use essaim_data::Array;

    use super::*;

    fn are_rows_independent(model: &str) -> bool {
        let [old, new] = [2, 3].map(|row_count| {
            let mut data = Data::default();
            data.insert("n", Array::scalar(row_count as f64));
            ["x", "y"].into_iter().for_each(|name| data.insert(name, Array::vector(vec![1.0; row_count])));
            data
        });
        let file = essaim_syntax::parse(&format!("model {{ {model} }}")).unwrap();
        RowVariables::find(&file, &new, &old, &[]).is_some()
    }

    #[test]
    fn accepts_rows_that_read_only_themselves() {
        assert!(are_rows_independent("for (i in 1:n) { y[i] ~ dnorm(m[i], 1); m[i] <- b[x[i]] }"));
        assert!(are_rows_independent("for (i in 1:length(y)) { for (j in 1:x[i]) { z[i, j] <- y[i] } }"));
    }

    #[test]
    fn rejects_any_other_use_of_rows_or_their_count() {
        for model in [
            "for (i in 1:n) { y[i] ~ dnorm(b * step(i - 1000), 1) }",
            "for (i in 1:n) { y[i] ~ dnorm(b[i], 1) }",
            "for (i in 1:n) { y[i] ~ dnorm(x[i] - mean(x), 1) }",
            "for (i in 1:n) { y[i] ~ dnorm(x[1] + i, 1) }",
            "for (i in 1:n) { y[i] ~ dnorm(m[i], n) }",
            "for (i in 2:n) { y[i] ~ dnorm(x[i], 1) }",
            "for (i in 1:n) { for (i in 1:2) { y[i] ~ dnorm(0, 1) } }",
            "for (i in 1:n) { m[i] <- x[i] }; total <- sum(m)",
        ] {
            assert!(!are_rows_independent(model), "{model}");
        }
    }
}
