//! Finds the spellings that have two meanings, and formats each meaning unambiguously.

use essaim_syntax::{Call, Expression, ExpressionKind, File, Span};

use super::walk::{SyntaxNode, walk_file};
use crate::dialect::Dialect;
use crate::resolve::readings::{RSignature, convert_hypergeometric, find_embedded_range};

/// One occurrence of a spelling with two meanings.
pub struct Ambiguity {
    pub span: Span,
    pub source: String,
    /// The one dialect that differs from JAGS.
    pub differing_dialect: Dialect,
    /// The meaning in JAGS, then that in `differing_dialect`.
    meanings: [String; 2],
}

impl Ambiguity {
    pub fn get_meaning(&self, dialect: Dialect) -> &str {
        &self.meanings[usize::from(dialect == self.differing_dialect)]
    }

    pub fn differs_between(&self, first: Dialect, second: Dialect) -> bool {
        (first == self.differing_dialect) != (second == self.differing_dialect)
    }
}

/// Returns the ambiguities of `file` in source order.
pub fn find_ambiguities(file: &File) -> Vec<Ambiguity> {
    let mut ambiguities = Vec::new();
    let mut range_spans = Vec::new();
    walk_file(file, &mut |node| {
        let (span, differing_dialect, meanings) = match node {
            SyntaxNode::Distribution(call, _) if convert_hypergeometric(call).is_some() => {
                let keyword_lists = [["white", "black", "drawn", "odds"], ["white", "drawn", "total", "odds"]];
                (call.span, Dialect::Bugs, keyword_lists.map(|keywords| format_with_keywords(file, call, &keywords)))
            }
            SyntaxNode::Distribution(..) => return,
            SyntaxNode::Expression(Expression { kind: ExpressionKind::Call(call), .. }) => {
                let signature = RSignature::find(&call.name.text).filter(|signature| signature.is_ambiguous(call));
                let Some(signature) = signature else { return };
                let converted = signature.convert_call(call);
                let r_keywords: Vec<&str> =
                    converted.arguments.iter().filter_map(|argument| Some(&*argument.name.as_ref()?.text)).collect();
                let jags_meaning = format_with_keywords(file, call, signature.jags_keywords);
                (call.span, Dialect::Nimble, [jags_meaning, format_with_keywords(file, &converted, &r_keywords)])
            }
            SyntaxNode::Expression(expression) => {
                // A product in a sum embeds the same range as the sum, which was visited first.
                let range = find_embedded_range(expression).filter(|range| !range_spans.contains(&range.span));
                let Some(range) = range else { return };
                range_spans.push(range.span);
                (expression.span, Dialect::Bugs, format_range_groupings(file, expression, range))
            }
        };
        ambiguities.push(Ambiguity { span, source: quote_span(file, span), differing_dialect, meanings });
    });
    ambiguities
}

/// Formats `call` with `keywords` on its last arguments.
fn format_with_keywords(file: &File, call: &Call, keywords: &[&str]) -> String {
    let mut arguments: Vec<String> =
        call.arguments.iter().map(|argument| quote_span(file, argument.value.span)).collect();
    for (argument, keyword) in arguments.iter_mut().rev().zip(keywords.iter().rev()) {
        *argument = format!("{keyword} = {argument}");
    }
    format!("{}({})", call.name.text, arguments.join(", "))
}

/// Formats `expression` with parentheses around its embedded `range`, and with parentheses around each side of `:`.
fn format_range_groupings(file: &File, expression: &Expression, range: &Expression) -> [String; 2] {
    let ExpressionKind::Chain(first, _) = &range.kind else { unreachable!("a range is a chain") };
    let (outer, inner) = (expression.span, range.span);
    let colon = first.span.end + file.source[first.span.end..].find(':').expect("a range has a colon");
    let [prefix, range_text, suffix] =
        [outer.start..inner.start, inner.start..inner.end, inner.end..outer.end].map(|bytes| &file.source[bytes]);
    let format_side = |start: usize, end: usize, rest: &str| {
        let side = file.source[start..end].trim();
        if rest.is_empty() { side.to_owned() } else { format!("({side})") }
    };
    let tight = format!("{prefix}({range_text}){suffix}");
    let loose = format!("{}:{}", format_side(outer.start, colon, prefix), format_side(colon + 1, outer.end, suffix));
    [tight, loose].map(|text| collapse_whitespace(&text))
}

fn quote_span(file: &File, span: Span) -> String {
    collapse_whitespace(&file.source[span.start..span.end])
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
