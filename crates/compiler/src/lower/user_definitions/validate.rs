//! The errors of definitions that show in their text, and the order in which they can be compiled.

use essaim_syntax::{
    BoundsKind, Definition, Diagnostic, Expression, ExpressionKind, Name, UserDefinition, UserDefinitionKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::resolve::{
    Dependencies, ScopedRelation, collect_scoped_relations, find_constant, is_builtin_name, match_derivative,
};

/// The variables through which the body of a distribution defines it.
pub const LOG_DENSITY: &str = "logdensity";
pub const SUPPORT: &str = "support";
pub const CDF: &str = "cdf";
pub const DRAW: &str = "draw";
/// The sizes in the header. A model cannot spell this name.
pub const EXTENTS: &str = "the sizes";

const MAX_DEFINITION_COUNT: usize = 1000;
/// The limit on the nesting of expressions through all calls, each of which counts as `CALL_NESTING` levels.
const MAX_INLINED_NESTING: usize = 400;
const CALL_NESTING: usize = 20;
/// The limit on the calls that one call is inlined to, not counting loops.
const MAX_INLINED_CALL_COUNT: usize = 100_000;

/// Returns the definitions, each after those that it calls.
pub fn validate_definitions(definitions: &[UserDefinition]) -> Result<Vec<&UserDefinition>, Diagnostic> {
    if let Some(excess) = definitions.get(MAX_DEFINITION_COUNT) {
        return Err(Diagnostic::error(format!("the limit is {MAX_DEFINITION_COUNT} definitions")).at(excess.name.span));
    }
    let mut graph = CallGraph {
        definitions,
        indices: FxHashMap::default(),
        sizes: vec![None; definitions.len()],
        order: Vec::new(),
        stack: Vec::new(),
    };
    for (index, definition) in definitions.iter().enumerate() {
        let Name { text: name, span } = &definition.name;
        if is_builtin_name(name) {
            return Err(Diagnostic::error(format!("{name} is built in"))
                .at(*span)
                .help("give your definition another name"));
        }
        if graph.indices.insert(name, index).is_some() {
            return Err(Diagnostic::error(format!("{name} is defined twice")).at(*span));
        }
        validate_body(definition)?;
    }
    (0..definitions.len()).try_for_each(|index| graph.visit_definition(index).map(drop))?;
    Ok(graph.order)
}

fn validate_body(definition: &UserDefinition) -> Result<(), Diagnostic> {
    let (name, value) = (&definition.name.text, &definition.value.name);
    let is_function = definition.kind == UserDefinitionKind::Function;
    let mut inputs = FxHashSet::default();
    for input in definition.parameters.iter().map(|parameter| &parameter.name).chain([value]) {
        if !inputs.insert(input.text.as_str()) {
            return Err(Diagnostic::error(format!("the header of {name} names {} twice", input.text)).at(input.span));
        }
    }
    if is_function {
        inputs.remove(value.text.as_str());
    }
    let relations = collect_scoped_relations(&definition.body);
    let targets: FxHashSet<&str> = relations.iter().map(ScopedRelation::get_target_name).collect();
    for scoped in &relations {
        let problem = match &scoped.relation.definition {
            _ if inputs.contains(scoped.get_target_name()) => "cannot define a variable that its header names",
            _ if match_derivative(scoped.relation).is_some() => {
                "cannot hold a differential equation; the model can call it in one"
            }
            Definition::Distribution(..) if is_function => "is a function, so it cannot hold `~`",
            Definition::Distribution(_, Some(bounds)) if bounds.kind != BoundsKind::Truncation => {
                "can bound a draw only with T( , )"
            }
            _ => continue,
        };
        return Err(Diagnostic::error(format!("{name} {problem}")).at(scoped.relation.span));
    }
    let size_reads =
        definition.value.extents.iter().flat_map(Expression::iter_descendants).filter_map(Expression::as_subset);
    for read in relations.iter().flat_map(ScopedRelation::iter_reads).chain(size_reads) {
        let variable = read.name.text.as_str();
        if !inputs.contains(variable) && !targets.contains(variable) && find_constant(variable).is_none() {
            let error = Diagnostic::error(format!("{variable} is not defined in {name}")).at(read.span);
            return Err(error.help("a definition sees only its parameters and its own variables"));
        }
    }
    let required = if is_function { value.text.as_str() } else { LOG_DENSITY };
    if !targets.contains(required) {
        let error = Diagnostic::error(format!("{name} does not define {required}")).at(definition.name.span);
        return Err(error.help(format!("add `{required} <- ...` to its body")));
    }
    if is_function { Ok(()) } else { validate_distribution_outputs(definition, &relations) }
}

fn validate_distribution_outputs(definition: &UserDefinition, relations: &[ScopedRelation]) -> Result<(), Diagnostic> {
    let (name, value) = (&definition.name.text, definition.value.name.text.as_str());
    let dependencies = Dependencies::new(relations);
    let has_arrays =
        !definition.value.extents.is_empty() || definition.parameters.iter().any(|parameter| parameter.rank > 0);
    for output in [LOG_DENSITY, SUPPORT, CDF, DRAW] {
        let Some(scoped) = relations.iter().find(|scoped| scoped.get_target_name() == output) else { continue };
        let ancestors = dependencies.find_ancestors([output]);
        let random_variables = relations.iter().filter(|scoped| scoped.relation.get_distribution().is_some());
        let random_ancestor =
            random_variables.map(ScopedRelation::get_target_name).find(|name| ancestors.contains(name));
        let problem = match (output, random_ancestor) {
            (SUPPORT | DRAW, _) if ancestors.contains(value) => format!("cannot depend on its variable {value}"),
            (LOG_DENSITY | SUPPORT | CDF, Some(variable)) => format!("cannot depend on {variable}, which is random"),
            (CDF, _) if has_arrays => "is possible only if its variable and its parameters are scalars".to_owned(),
            _ => continue,
        };
        return Err(Diagnostic::error(format!("the {output} of {name} {problem}")).at(scoped.relation.span));
    }
    Ok(())
}

/// The size of a definition once everything that it calls is inlined.
#[derive(Clone, Copy)]
struct InlinedSize {
    nesting: usize,
    call_count: usize,
}

struct CallGraph<'a> {
    definitions: &'a [UserDefinition],
    indices: FxHashMap<&'a str, usize>,
    /// `None` until the definition has been visited.
    sizes: Vec<Option<InlinedSize>>,
    order: Vec<&'a UserDefinition>,
    /// The definitions being visited, outermost first.
    stack: Vec<usize>,
}

fn measure_nesting(expression: &Expression) -> usize {
    1 + expression.collect_operands().into_iter().map(measure_nesting).max().unwrap_or(0)
}

impl CallGraph<'_> {
    /// The definition that `name` calls, also as `logdensity.foo`, `pfoo` or `qfoo` for `dfoo`.
    fn find_callee(&self, name: &str) -> Option<usize> {
        let stems = ["logdensity.", "cdf.", "pdf.", "dev.", "d", "p", "q"]
            .into_iter()
            .filter_map(|prefix| name.strip_prefix(prefix));
        let mut distributions = stems
            .flat_map(|stem| [self.indices.get(stem), self.indices.get(format!("d{stem}").as_str())])
            .flatten()
            .filter(|&&index| self.definitions[index].kind != UserDefinitionKind::Function && !is_builtin_name(name));
        self.indices.get(name).or_else(|| distributions.next()).copied()
    }

    fn visit_definition(&mut self, index: usize) -> Result<InlinedSize, Diagnostic> {
        if let Some(size) = self.sizes[index] {
            return Ok(size);
        }
        let definition = &self.definitions[index];
        let exceed_limit = || {
            let message = format!(
                "{} is too large to inline: the limits are {} nested calls, fewer with deep formulas, and {MAX_INLINED_CALL_COUNT} calls",
                definition.name.text,
                MAX_INLINED_NESTING / CALL_NESTING - 2
            );
            Diagnostic::error(message).at(definition.name.span)
        };
        if self.stack.len() * CALL_NESTING > MAX_INLINED_NESTING {
            return Err(exceed_limit());
        }
        self.stack.push(index);
        let relations = collect_scoped_relations(&definition.body);
        let mut expressions: Vec<&Expression> = definition.value.extents.iter().collect();
        for ScopedRelation { relation, loops } in &relations {
            expressions
                .extend(loops.iter().map(|header| header.values).chain(relation.target.indices.iter().flatten()));
            expressions.extend(relation.collect_operands());
        }
        let calls = expressions
            .iter()
            .flat_map(|expression| expression.iter_descendants())
            .filter_map(|expression| if let ExpressionKind::Call(call) = &expression.kind { Some(call) } else { None });
        let mut size = InlinedSize { nesting: 0, call_count: 1 };
        for call in calls.chain(relations.iter().filter_map(|scoped| scoped.relation.get_distribution())) {
            let Some(callee) = self.find_callee(&call.name.text) else { continue };
            if let Some(start) = self.stack.iter().position(|&caller| caller == callee) {
                let names: Vec<&str> =
                    self.stack[start..].iter().map(|&index| &*self.definitions[index].name.text).collect();
                let error =
                    Diagnostic::error(format!("{} is recursive: {} calls {0}", names[0], names.join(" calls ")));
                return Err(error
                    .at(call.span)
                    .help("definitions are inlined, so write the recurrence as a loop over an array"));
            }
            let callee_size = self.visit_definition(callee)?;
            size = InlinedSize {
                nesting: size.nesting.max(callee_size.nesting),
                call_count: size.call_count + callee_size.call_count,
            };
        }
        size.nesting += CALL_NESTING + expressions.into_iter().map(measure_nesting).max().unwrap_or(0);
        if size.nesting > MAX_INLINED_NESTING || size.call_count > MAX_INLINED_CALL_COUNT {
            return Err(exceed_limit());
        }
        self.stack.pop();
        self.order.push(definition);
        Ok(*self.sizes[index].insert(size))
    }
}
