//! Relations: formulas with their links, and distributions with every dialect's bounds.

use super::{ParseResult, Parser, errors};
use crate::lexer::TokenKind;
use crate::{
    Argument, Bounds, BoundsKind, Call, DERIVATIVE, Definition, Expression, ExpressionKind, Name, Operator, Relation,
    Subset, SyntaxVariant,
};

/// Each link function and its inverse.
const LINKS: [(&str, &str); 4] = [("log", "exp"), ("logit", "ilogit"), ("probit", "phi"), ("cloglog", "icloglog")];

impl Parser<'_> {
    pub fn parse_relation(&mut self) -> ParseResult<Relation> {
        let start_index = self.position;
        let start = self.peek().span;
        self.reject_control_flow()?;
        let (target, definition) = if self.is_at(TokenKind::Name) && self.peek_nth(1).kind == TokenKind::OpenParenthesis
        {
            self.parse_linked_formula()?
        } else {
            let target = self.parse_subset()?;
            if self.eat(TokenKind::Tilde) {
                (target, self.parse_distribution()?)
            } else if self.eat_assignment() {
                (target, Definition::Formula(self.parse_expression()?))
            } else {
                return Err(self.report_missing_definition(start_index));
            }
        };
        let span = self.span_from(start);
        self.skip_semicolons();
        Ok(Relation { target, definition, span })
    }

    fn eat_assignment(&mut self) -> bool {
        if self.is_at(TokenKind::Equals) {
            self.record_variant(SyntaxVariant::EqualsAssignment);
        }
        // OpenBUGS allows a space inside the arrow.
        let is_split_arrow = self.is_at(TokenKind::Operator(Operator::Less))
            && self.peek_nth(1).kind == TokenKind::Operator(Operator::Subtract);
        if is_split_arrow {
            self.position += 2;
        }
        is_split_arrow || self.eat(TokenKind::Arrow) || self.eat(TokenKind::Equals)
    }

    /// OpenBUGS's `D(state, time) <- formula`, after the `D`.
    fn parse_derivative(&mut self) -> ParseResult<(Subset, Definition)> {
        let opening = self.advance();
        let state = self.parse_subset()?;
        self.expect(TokenKind::Comma, "a comma and the time variable, as in `D(y[1], t)`")?;
        let time = Expression::from_subset(self.parse_subset()?);
        self.expect_closing(opening)?;
        if !self.eat_assignment() {
            return Err(self.report_unexpected("`<-`"));
        }
        let formula = self.parse_expression()?;
        let span = formula.span;
        Ok((state, Definition::Formula(Expression::from_call(DERIVATIVE, [formula, time], span))))
    }

    fn parse_linked_formula(&mut self) -> ParseResult<(Subset, Definition)> {
        let link = self.advance();
        if self.get_source(link) == "D" {
            return self.parse_derivative();
        }
        let Some(&(_, inverse)) = LINKS.iter().find(|(name, _)| *name == self.get_source(link)) else {
            return Err(self.report_invalid_link(link));
        };
        let opening = self.advance();
        let target = self.parse_subset()?;
        self.expect_closing(opening)?;
        if self.is_at(TokenKind::Tilde) {
            return Err(
                self.report_error(errors::stochastic_link_error(self.get_source(link)).at(self.span_from(link.span)))
            );
        }
        if !self.eat_assignment() {
            return Err(self.report_unexpected("`<-`"));
        }
        let value = self.parse_expression()?;
        let span = value.span;
        let name = Name { text: inverse.to_owned(), span: link.span };
        let call = Call { name, arguments: vec![Argument { name: None, value }], span };
        Ok((
            target,
            Definition::Formula(Expression { kind: ExpressionKind::Call(call), span, is_parenthesized: false }),
        ))
    }

    fn parse_distribution(&mut self) -> ParseResult<Definition> {
        if self.peek_bounds_kind(0) == Some(BoundsKind::Truncation) {
            return self.parse_truncation_wrapper();
        }
        let call = self.parse_call()?;
        let has_separator = self.eat(TokenKind::BoundsSeparator);
        if self.is_at(TokenKind::Semicolon) && self.peek_bounds_kind(1).is_some() {
            self.advance();
        }
        let bounds = match self.peek_bounds_kind(0) {
            Some(kind) => Some(self.parse_bounds(kind)?),
            None if has_separator => return Err(self.report_unexpected("bounds, such as `T(0, )`")),
            None => None,
        };
        self.reject_distribution_suffix()?;
        Ok(Definition::Distribution(call, bounds))
    }

    /// The letters are ordinary names unless `(` follows.
    fn peek_bounds_kind(&self, offset: usize) -> Option<BoundsKind> {
        let kind = match self.get_source(self.peek_nth(offset)) {
            "T" => BoundsKind::Truncation,
            "C" => BoundsKind::Censoring,
            "I" => BoundsKind::Interval,
            _ => return None,
        };
        (self.peek_nth(offset + 1).kind == TokenKind::OpenParenthesis).then_some(kind)
    }

    fn parse_bounds(&mut self, kind: BoundsKind) -> ParseResult<Bounds> {
        self.record_variant(SyntaxVariant::PostfixBounds);
        self.advance();
        let opening = self.advance();
        let lower = self.parse_optional_expression()?;
        if self.is_at(TokenKind::CloseParenthesis) {
            return Err(self.report_error(errors::missing_bounds_comma_error().at(self.peek().span)));
        }
        self.expect(TokenKind::Comma, "a comma between the two bounds")?;
        let upper = self.parse_optional_expression()?;
        self.expect_closing(opening)?;
        Ok(Bounds { kind, lower, upper })
    }

    /// NIMBLE's `T(dnorm(0, 1), lower, upper)`.
    fn parse_truncation_wrapper(&mut self) -> ParseResult<Definition> {
        self.record_variant(SyntaxVariant::TruncationCall);
        self.advance();
        let opening = self.advance();
        let call = self.parse_call()?;
        self.expect(TokenKind::Comma, "a comma and the lower bound")?;
        let lower = self.parse_optional_expression()?;
        let upper = if self.eat(TokenKind::Comma) { self.parse_optional_expression()? } else { None };
        self.expect_closing(opening)?;
        Ok(Definition::Distribution(call, Some(Bounds { kind: BoundsKind::Truncation, lower, upper })))
    }
}
