//! Text to tokens. It never fails: invalid input becomes a token that no rule accepts.

use logos::{FilterResult, Lexer, Logos, Skip};

use crate::{Operator, Span};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
// No-break spaces come with models pasted from papers, and look identical to spaces.
#[logos(skip r"[ \t\x0C\u{A0}\u{FEFF}]+")]
#[logos(skip("#", skip_line_comment))]
pub(crate) enum TokenKind {
    #[regex(r"[A-Za-z][A-Za-z0-9._]*")]
    Name,
    #[regex(r"([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")]
    #[regex(r"[0-9]+L")]
    Number,
    #[token("var")]
    Var,
    #[token("data")]
    Data,
    #[token("model")]
    Model,
    #[token("for")]
    For,
    #[token("in")]
    In,
    #[token("(")]
    OpenParenthesis,
    #[token(")")]
    CloseParenthesis,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token("~")]
    Tilde,
    #[token("<-")]
    Arrow,
    #[token("=")]
    Equals,
    #[token("!")]
    Not,
    /// R2jags writes it before bounds, so that R can parse the model.
    #[token("%_%")]
    BoundsSeparator,
    #[token("||", |_| Operator::Or)]
    #[token("|", |_| Operator::Or)]
    #[token("&&", |_| Operator::And)]
    #[token("&", |_| Operator::And)]
    #[token("<", |_| Operator::Less)]
    #[token("<=", |_| Operator::LessOrEqual)]
    #[token(">", |_| Operator::Greater)]
    #[token(">=", |_| Operator::GreaterOrEqual)]
    #[token("==", |_| Operator::Equal)]
    #[token("!=", |_| Operator::NotEqual)]
    #[token("+", |_| Operator::Add)]
    #[token("-", |_| Operator::Subtract)]
    #[token("*", |_| Operator::Multiply)]
    #[token("/", |_| Operator::Divide)]
    #[token("%*%", |_| Operator::MatrixProduct)]
    #[token("%%", |_| Operator::Remainder)]
    #[token(":", |_| Operator::Sequence)]
    #[token("^", |_| Operator::Power)]
    #[token("**", |_| Operator::Power)]
    Operator(Operator),
    #[regex(r"[\r\n]")]
    LineBreak,
    #[token("/*", skip_block_comment)]
    UnclosedComment,
    #[token("//")]
    Unknown,
    End,
}

fn skip_line_comment(lexer: &mut Lexer<TokenKind>) -> Skip {
    let rest = lexer.remainder();
    lexer.bump(rest.find(['\n', '\r']).unwrap_or(rest.len()));
    Skip
}

fn skip_block_comment(lexer: &mut Lexer<TokenKind>) -> FilterResult<(), ()> {
    let Some(length) = lexer.remainder().find("*/") else { return FilterResult::Emit(()) };
    lexer.bump(length + "*/".len());
    FilterResult::Skip
}

impl TokenKind {
    pub fn is_reserved(self) -> bool {
        matches!(self, Self::Var | Self::Data | Self::Model | Self::For | Self::In)
    }
}

/// A token. The grammar ignores layout, which is recorded only for error recovery and hints.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub kind: TokenKind,
    pub span: Span,
    pub starts_line: bool,
    /// Bytes before the first token of this token's line.
    pub indent: usize,
}

/// The tokens of `text`. The last is `End`, whose empty span directly follows the previous token.
pub(crate) fn tokenize(text: &str) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut line_start = Some(0);
    let mut indent = 0;
    for (kind, range) in TokenKind::lexer(text).spanned() {
        let kind = kind.unwrap_or(TokenKind::Unknown);
        if kind == TokenKind::LineBreak {
            line_start = Some(range.end);
            continue;
        }
        let starts_line = line_start.take().inspect(|start| indent = range.start - start).is_some();
        tokens.push(Token { kind, span: Span { start: range.start, end: range.end }, starts_line, indent });
        if kind == TokenKind::UnclosedComment {
            break;
        }
    }
    let end = tokens.last().map_or(0, |token| token.span.end);
    tokens.push(Token { kind: TokenKind::End, span: Span { start: end, end }, starts_line: true, indent: 0 });
    convert_keywords_to_names(&mut tokens);
    tokens
}

/// Only JAGS reserves `data` and `model`, so they are names wherever they cannot start a block.
fn convert_keywords_to_names(tokens: &mut [Token]) {
    use TokenKind::*;
    let mut depth = 0_usize;
    for index in 0..tokens.len() - 1 {
        match (tokens[index].kind, tokens[index + 1].kind) {
            (OpenBrace | OpenParenthesis | OpenBracket, _) => depth += 1,
            (CloseBrace | CloseParenthesis | CloseBracket, _) => depth = depth.saturating_sub(1),
            (Data | Model, OpenBrace) => {}
            (Data | Model, next) if depth > 0 || matches!(next, OpenBracket | Tilde | Comma) => {
                tokens[index].kind = Name
            }
            // NIMBLE's function.
            (Var, OpenParenthesis) => tokens[index].kind = Name,
            // A monitor.
            (Data | Model, End) if index == 0 => tokens[index].kind = Name,
            _ => {}
        }
    }
}
