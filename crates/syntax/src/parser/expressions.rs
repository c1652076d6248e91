//! Expressions, by precedence climbing.

use super::{ParseResult, Parser, errors};
use crate::lexer::TokenKind;
use crate::{Argument, Call, Expression, ExpressionKind, Operator, Subset, SyntaxVariant};

/// Operator precedence, in ascending order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Any,
    Or,
    And,
    Comparison,
    Sum,
    Product,
    MatrixProduct,
    Sequence,
    Power,
}

impl Precedence {
    fn from_operator(operator: Operator) -> Self {
        use Operator::*;
        match operator {
            Or => Self::Or,
            And => Self::And,
            Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual => Self::Comparison,
            Add | Subtract => Self::Sum,
            Multiply | Divide => Self::Product,
            MatrixProduct | Remainder => Self::MatrixProduct,
            Sequence => Self::Sequence,
            Power => Self::Power,
        }
    }
}

impl Parser<'_> {
    pub(super) fn parse_expression(&mut self) -> ParseResult<Expression> {
        self.parse_binary(Precedence::Any)
    }

    /// An expression, or `None` if a comma or a closing bracket comes first.
    pub(super) fn parse_optional_expression(&mut self) -> ParseResult<Option<Expression>> {
        match self.peek().kind {
            TokenKind::Comma | TokenKind::CloseBracket | TokenKind::CloseParenthesis => Ok(None),
            _ => self.parse_expression().map(Some),
        }
    }

    fn peek_operator(&self) -> Option<(Operator, Precedence)> {
        let TokenKind::Operator(operator) = self.peek().kind else { return None };
        Some((operator, Precedence::from_operator(operator)))
    }

    fn parse_binary(&mut self, min_precedence: Precedence) -> ParseResult<Expression> {
        let start = self.peek().span;
        let mut left = self.parse_operand()?;
        while let Some((_, precedence)) = self.peek_operator().filter(|&(_, precedence)| precedence > min_precedence) {
            let mut rest = Vec::new();
            while let Some((operator, _)) = self.peek_operator().filter(|&(_, next)| next == precedence) {
                let token = self.advance();
                if matches!(self.get_source(token), "&" | "|") {
                    self.record_variant(SyntaxVariant::ElementwiseLogic);
                }
                let right = match precedence {
                    Precedence::Comparison | Precedence::Sequence if !rest.is_empty() => {
                        return Err(self.report_error(errors::chained_operator_error(operator).at(token.span)));
                    }
                    // The exponent takes any further powers, which makes them associate to the right.
                    Precedence::Power => self.parse_nested(|parser| parser.parse_binary(Precedence::Sequence))?,
                    _ => self.parse_binary(precedence)?,
                };
                rest.push((operator, right));
            }
            let kind = ExpressionKind::Chain(Box::new(left), rest);
            left = Expression { kind, span: self.span_from(start), is_parenthesized: false };
        }
        Ok(left)
    }

    fn parse_operand(&mut self) -> ParseResult<Expression> {
        const EXPECTED: &str = "a number, a name or `(`";
        let first = self.peek();
        let kind = match first.kind {
            TokenKind::Number => {
                self.advance();
                let literal = self.get_source(first);
                if literal.ends_with('L') {
                    self.record_variant(SyntaxVariant::IntegerSuffix);
                }
                let value = literal.trim_end_matches('L').parse();
                ExpressionKind::Number(value.expect("every number token is a valid f64 literal"))
            }
            TokenKind::Name if self.is_at_statement() => return Err(self.report_unexpected(EXPECTED)),
            TokenKind::Name if self.peek_nth(1).kind == TokenKind::OpenParenthesis => {
                let call = ExpressionKind::Call(self.parse_call()?);
                if !self.is_at(TokenKind::OpenBracket) {
                    return Ok(Expression { kind: call, span: self.span_from(first.span), is_parenthesized: false });
                }
                let array = Expression::new(call, self.span_from(first.span));
                ExpressionKind::Index(array.into(), self.parse_bracketed(Self::parse_optional_expression)?)
            }
            TokenKind::Name => ExpressionKind::Subset(self.parse_subset()?),
            TokenKind::Operator(Operator::Subtract) => {
                ExpressionKind::Negate(self.parse_prefix_operand(Precedence::Sequence)?.into())
            }
            TokenKind::Operator(Operator::Add) => return self.parse_prefix_operand(Precedence::Sequence),
            TokenKind::Not => ExpressionKind::Not(self.parse_prefix_operand(Precedence::And)?.into()),
            TokenKind::OpenParenthesis => {
                let inner = self.parse_prefix_operand(Precedence::Any)?;
                self.expect_closing(first)?;
                if !self.is_at(TokenKind::OpenBracket) {
                    return Ok(Expression { is_parenthesized: true, ..inner });
                }
                ExpressionKind::Index(inner.into(), self.parse_bracketed(Self::parse_optional_expression)?)
            }
            _ => return Err(self.report_unexpected(EXPECTED)),
        };
        Ok(Expression { kind, span: self.span_from(first.span), is_parenthesized: false })
    }

    fn parse_prefix_operand(&mut self, min_precedence: Precedence) -> ParseResult<Expression> {
        self.advance();
        self.parse_nested(|parser| parser.parse_binary(min_precedence))
    }

    pub fn parse_subset(&mut self) -> ParseResult<Subset> {
        let name = self.expect_name("the name of a variable")?;
        if matches!(name.text.as_str(), "data" | "model") {
            self.record_variant(SyntaxVariant::KeywordAsName);
        }
        let indices = self.parse_bracketed(Self::parse_optional_expression)?;
        Ok(Subset { span: self.span_from(name.span), name, indices })
    }

    /// `[item, item]`, or no items if no bracket follows.
    pub(super) fn parse_bracketed<T>(&mut self, parse_item: fn(&mut Self) -> ParseResult<T>) -> ParseResult<Vec<T>> {
        let opening = self.peek();
        if !self.eat(TokenKind::OpenBracket) {
            return Ok(Vec::new());
        }
        let items = self.parse_nested(|parser| parser.parse_comma_separated(parse_item))?;
        self.expect_closing(opening)?;
        if self.is_at(TokenKind::OpenBracket) {
            return Err(self.report_error(errors::repeated_brackets_error().at(self.peek().span)));
        }
        Ok(items)
    }

    pub(super) fn parse_call(&mut self) -> ParseResult<Call> {
        self.reject_control_flow()?;
        let name = self.expect_name("a distribution, such as `dnorm(0, 1)`")?;
        let opening = self.expect(TokenKind::OpenParenthesis, "`(` and the parameters of the distribution")?;
        let arguments = if self.is_at(TokenKind::CloseParenthesis) {
            Vec::new()
        } else {
            self.parse_nested(|parser| parser.parse_comma_separated(Self::parse_argument))?
        };
        self.expect_closing(opening)?;
        Ok(Call { span: self.span_from(name.span), name, arguments })
    }

    fn parse_argument(&mut self) -> ParseResult<Argument> {
        // `var` is reserved, but NIMBLE names a parameter of `dnorm` so.
        let is_named =
            matches!(self.peek().kind, TokenKind::Name | TokenKind::Var) && self.peek_nth(1).kind == TokenKind::Equals;
        let name = is_named.then(|| self.make_name(self.peek()));
        if is_named {
            self.position += 2;
        }
        Ok(Argument { name, value: self.parse_expression()? })
    }
}
