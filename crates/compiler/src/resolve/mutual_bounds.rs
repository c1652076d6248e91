//! Uniform priors whose bounds refer to each other, which is how WinBUGS orders parameters.

use essaim_data::Data;
use essaim_syntax::{Bounds, BoundsKind, Definition, File, Relation, Span, retain_relations};

use super::dependencies::{Dependencies, ScopedRelation, collect_scoped_relations};

/// The ends of `dunif(lower, upper)` or of `dflat() T(lower, upper)`.
fn match_uniform_bounds(relation: &Relation) -> Option<Bounds> {
    let Definition::Distribution(call, bounds) = &relation.definition else { return None };
    let (lower, upper) = match (call.name.text.as_str(), &call.arguments[..], bounds) {
        ("dunif", [lower, upper], None) if lower.name.is_none() && upper.name.is_none() => {
            (Some(lower.value.clone()), Some(upper.value.clone()))
        }
        ("dflat", [], Some(Bounds { kind: BoundsKind::Truncation, lower, upper })) => (lower.clone(), upper.clone()),
        _ => return None,
    };
    Some(Bounds { kind: BoundsKind::Support, lower, upper })
}

/// Rewrites each uniform prior whose bounds may depend on its own variable as a flat prior, with bounds that lowering
/// applies last. Returns `None` if there is no such prior.
pub fn defer_mutual_bounds(file: &File, data: &Data) -> Option<File> {
    let relations = collect_scoped_relations(&file.model);
    let is_uniform = |scoped: &&ScopedRelation| {
        match_uniform_bounds(scoped.relation).is_some() && data.get(scoped.get_target_name()).is_none()
    };
    let formulas = relations.iter().filter(|scoped| scoped.relation.get_distribution().is_none());
    let dependencies = Dependencies::new(formulas.chain(relations.iter().filter(is_uniform)));
    let is_cyclic = |scoped: &&ScopedRelation| {
        let names = scoped.iter_value_reads().map(|subset| subset.name.text.as_str());
        dependencies.find_ancestors(names).contains(scoped.get_target_name())
    };
    let spans: Vec<Span> =
        relations.iter().filter(is_uniform).filter(is_cyclic).map(|scoped| scoped.relation.span).collect();
    if spans.is_empty() {
        return None;
    }
    let mut rewritten = file.clone();
    retain_relations(&mut rewritten.model, &mut |relation| {
        if let Some(support) = match_uniform_bounds(relation).filter(|_| spans.contains(&relation.span))
            && let Definition::Distribution(call, bounds) = &mut relation.definition
        {
            (call.name.text, call.arguments, *bounds) = ("dflat".to_owned(), Vec::new(), Some(support));
        }
        true
    });
    Some(rewritten)
}
