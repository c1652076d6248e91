//! A recursive-descent parser. This file defines the cursor that all grammar rules use.

mod definitions;
mod errors;
mod expressions;
mod relations;
mod statements;

use crate::lexer::{Token, TokenKind, tokenize};
use crate::{Diagnostic, MAX_NESTING, Name, Span, SyntaxVariant};

/// The error limit. Beyond it the text is probably not a model, and more errors would obscure the first.
const MAX_ERRORS: usize = 20;

/// Proof that an error has been recorded.
pub(crate) struct ErrorReported;

pub(crate) type ParseResult<T> = Result<T, ErrorReported>;

pub(crate) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    position: usize,
    depth: usize,
    errors: Vec<Diagnostic>,
    is_aborted: bool,
    /// The first `{` whose `}` is indented less than it: the probable location of a missing brace.
    outdented_block: Option<Span>,
    syntax_variants: Vec<SyntaxVariant>,
}

impl<'a> Parser<'a> {
    /// Applies `rule` to all of `text`.
    pub fn parse_text<T>(text: &'a str, rule: fn(&mut Self) -> ParseResult<T>) -> Result<T, Vec<Diagnostic>> {
        if text.contains('\0') {
            return Err(vec![errors::binary_file_error()]);
        }
        let tokens = tokenize(text);
        let mut parser = Self {
            text,
            tokens,
            position: 0,
            depth: 0,
            errors: Vec::new(),
            is_aborted: false,
            outdented_block: None,
            syntax_variants: Vec::new(),
        };
        let parsed = rule(&mut parser).and_then(|tree| parser.expect(TokenKind::End, "nothing more").map(|_| tree));
        match parsed {
            Ok(tree) if parser.errors.is_empty() => Ok(tree),
            _ => Err(parser.detect_stan_program().map_or_else(|| parser.into_sorted_errors(), |error| vec![error])),
        }
    }

    fn into_sorted_errors(mut self) -> Vec<Diagnostic> {
        self.errors.sort_by_key(|error| error.span.map_or(usize::MAX, |span| span.start));
        self.errors
    }

    fn peek_nth(&self, offset: usize) -> Token {
        self.tokens[(self.position + offset).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token {
        self.peek_nth(0)
    }

    fn peek_previous(&self) -> Token {
        self.tokens[self.position.saturating_sub(1)]
    }

    fn is_at(&self, kind: TokenKind) -> bool {
        self.peek().kind == kind
    }

    fn advance(&mut self) -> Token {
        let token = self.peek();
        self.position += usize::from(token.kind != TokenKind::End);
        token
    }

    fn eat(&mut self, kind: TokenKind) -> bool {
        let is_match = self.is_at(kind);
        if is_match {
            self.advance();
        }
        is_match
    }

    fn record_variant(&mut self, variant: SyntaxVariant) {
        if !self.syntax_variants.contains(&variant) {
            self.syntax_variants.push(variant);
        }
    }

    fn skip_semicolons(&mut self) {
        while self.eat(TokenKind::Semicolon) {}
    }

    fn expect(&mut self, kind: TokenKind, expected: &str) -> ParseResult<Token> {
        if self.is_at(kind) { Ok(self.advance()) } else { Err(self.report_unexpected(expected)) }
    }

    /// Consumes the `)` or `]` that matches `opening`.
    fn expect_closing(&mut self, opening: Token) -> ParseResult<()> {
        let closing =
            if opening.kind == TokenKind::OpenBracket { TokenKind::CloseBracket } else { TokenKind::CloseParenthesis };
        if self.eat(closing) { Ok(()) } else { Err(self.report_unclosed(opening)) }
    }

    fn expect_name(&mut self, expected: &str) -> ParseResult<Name> {
        self.expect(TokenKind::Name, expected).map(|token| self.make_name(token))
    }

    fn make_name(&self, token: Token) -> Name {
        Name { text: self.get_source(token).to_owned(), span: token.span }
    }

    fn get_source(&self, token: Token) -> &'a str {
        &self.text[token.span.start..token.span.end]
    }

    /// From the start of `first` to the end of the last token read.
    fn span_from(&self, first: Span) -> Span {
        Span { start: first.start, end: self.peek_previous().span.end }
    }

    fn parse_comma_separated<T>(&mut self, parse_item: fn(&mut Self) -> ParseResult<T>) -> ParseResult<Vec<T>> {
        let mut items = vec![parse_item(self)?];
        while self.eat(TokenKind::Comma) {
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    /// Every recursive rule calls this, which bounds the stack depth of the parser and of every tree traversal.
    fn parse_nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> ParseResult<T>) -> ParseResult<T> {
        if self.depth == MAX_NESTING {
            let error = Diagnostic::error(format!("the model is nested more than {MAX_NESTING} levels deep"))
                .at(self.peek_previous().span)
                .help("give the inner parts names of their own, each defined with `<-`");
            return Err(self.abort_with(error));
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    fn report_error(&mut self, error: Diagnostic) -> ErrorReported {
        if self.errors.len() == MAX_ERRORS {
            return self.abort_with(Diagnostic::error(format!("stopped after {MAX_ERRORS} errors")));
        }
        if !self.is_aborted {
            self.errors.push(error);
        }
        ErrorReported
    }

    /// Records an error after which the rest of the text cannot be parsed reliably.
    fn abort_with(&mut self, error: Diagnostic) -> ErrorReported {
        if !self.is_aborted {
            self.errors.push(error);
        }
        self.is_aborted = true;
        self.position = self.tokens.len() - 1;
        ErrorReported
    }
}
