//! A pre-order traversal of the syntax tree.

use essaim_syntax::{Bounds, Call, Definition, Expression, ExpressionKind, File, Statement};

/// The nodes that can differ between dialects.
#[derive(Clone, Copy)]
pub enum SyntaxNode<'a> {
    Expression(&'a Expression),
    /// The right side of `~`.
    Distribution(&'a Call, Option<&'a Bounds>),
}

pub fn walk_file<'a>(file: &'a File, visit: &mut impl FnMut(SyntaxNode<'a>)) {
    for extent in file.declarations.iter().flat_map(|declaration| &declaration.extents) {
        walk_expression(extent, visit);
    }
    for definition in &file.definitions {
        definition.value.extents.iter().for_each(|extent| walk_expression(extent, visit));
        walk_statements(&definition.body, visit);
    }
    walk_statements(&file.data, visit);
    walk_statements(&file.model, visit);
}

fn walk_statements<'a>(statements: &'a [Statement], visit: &mut impl FnMut(SyntaxNode<'a>)) {
    for statement in statements {
        let relation = match statement {
            Statement::For { values, body, .. } => {
                walk_expression(values, visit);
                walk_statements(body, visit);
                continue;
            }
            Statement::Relation(relation) => relation,
        };
        relation.target.indices.iter().flatten().for_each(|index| walk_expression(index, visit));
        match &relation.definition {
            Definition::Formula(formula) => walk_expression(formula, visit),
            Definition::Distribution(call, bounds) => {
                visit(SyntaxNode::Distribution(call, bounds.as_ref()));
                let limits = bounds.iter().flat_map(|bounds| bounds.lower.iter().chain(&bounds.upper));
                let operands = call.arguments.iter().map(|argument| &argument.value).chain(limits);
                operands.for_each(|operand| walk_expression(operand, visit));
            }
        }
    }
}

fn walk_expression<'a>(expression: &'a Expression, visit: &mut impl FnMut(SyntaxNode<'a>)) {
    visit(SyntaxNode::Expression(expression));
    let mut walk_operand = |operand: &'a Expression| walk_expression(operand, visit);
    match &expression.kind {
        ExpressionKind::Number(_) => {}
        ExpressionKind::Subset(subset) => subset.indices.iter().flatten().for_each(walk_operand),
        ExpressionKind::Call(call) => call.arguments.iter().for_each(|argument| walk_operand(&argument.value)),
        ExpressionKind::Index(array, indices) => {
            [&**array].into_iter().chain(indices.iter().flatten()).for_each(walk_operand)
        }
        ExpressionKind::Negate(operand) | ExpressionKind::Not(operand) => walk_operand(operand),
        ExpressionKind::Chain(first, rest) => {
            walk_operand(first);
            rest.iter().for_each(|(_, operand)| walk_operand(operand));
        }
    }
}
