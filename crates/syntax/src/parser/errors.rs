//! Syntax error messages, and the heuristics that select their hints.

use super::{ErrorReported, ParseResult, Parser};
use crate::lexer::{Token, TokenKind};
use crate::{Diagnostic, Operator};

const MODEL_SYNTAX_HELP: &str = "a model has the form `model { y ~ dnorm(mu, 1) ... }`";
const MULTIPLICATION_HELP: &str = "a product needs its `*`, as in `2 * x`";

pub(super) fn binary_file_error() -> Diagnostic {
    Diagnostic::error("this is a binary file, not the text of a model")
        .help("copy the model out of Word, WinBUGS (.odc) or R and save it as plain text")
}

pub(super) fn empty_model_error() -> Diagnostic {
    Diagnostic::error("the model is empty").help(MODEL_SYNTAX_HELP)
}

pub(super) fn unclosed_brace_error() -> Diagnostic {
    Diagnostic::error("a closing brace `}` is missing")
        .label("this block seems never to be closed")
        .help("every loop, and the model itself, ends with its own `}`")
}

pub(super) fn missing_loop_brace_error() -> Diagnostic {
    Diagnostic::error("this loop has no opening brace `{`").help("write `for (i in 1:N) { ... }`")
}

pub(super) fn chained_operator_error(operator: Operator) -> Diagnostic {
    match operator {
        Operator::Sequence => {
            Diagnostic::error("a range has only one `:`").help("`a:b` runs from a to b in steps of 1")
        }
        _ => Diagnostic::error("comparisons cannot be chained").help("write `a < x && x < b`"),
    }
}

pub(super) fn repeated_brackets_error() -> Diagnostic {
    Diagnostic::error("a variable takes one pair of square brackets").help("write `x[i, j]`, not `x[i][j]`")
}

pub(super) fn missing_bounds_comma_error() -> Diagnostic {
    Diagnostic::error("bounds need a comma, even if one is left out")
        .help("`T(0, )` is a lower bound, and `T(, 0)` an upper bound")
}

pub(super) fn stochastic_link_error(link: &str) -> Diagnostic {
    Diagnostic::error(format!("`{link}()` can stand before `<-`, but not before `~`"))
        .help(format!("use a second variable: `{link}(x) <- z` and `z ~ ...`"))
}

fn unknown_character_error(found: &str) -> Diagnostic {
    let character = found.chars().next().unwrap_or_default();
    let format_replacement_help =
        |ascii| format!("word processors and PDFs put it in place of `{ascii}`: type that instead");
    let help = match character {
        '−' | '–' | '—' | '‐' | '‑' => format_replacement_help("-"),
        '∼' | '˜' | '～' => format_replacement_help("~"),
        '×' | '∗' | '·' | '⋅' => format_replacement_help("*"),
        'ˆ' | '∧' => format_replacement_help("^"),
        '←' => format_replacement_help("<-"),
        '≤' => format_replacement_help("<="),
        '≥' => format_replacement_help(">="),
        '"' | '\'' | '“' | '”' | '‘' | '’' | '`' => {
            "a model holds no quotes: give categories as numbers 1, 2, ... and transpose with `t(x)`".into()
        }
        '/' => "a comment starts with `#`".into(),
        '%' => "the operators with `%` are `%*%` (matrix product) and `%%` (remainder); comments start with `#`".into(),
        '$' => "each column of the data is a variable of its own: write `x`, not `table$x`".into(),
        '?' => "write `ifelse(condition, a, b)`".into(),
        '_' | '.' => "a name starts with a letter".into(),
        _ if character.is_alphabetic() => "names are made of the letters A to Z, digits, `.` and `_`".into(),
        _ => "remove it, or start a comment with `#`".into(),
    };
    let code = format!("U+{:04X}", u32::from(character));
    let description = match character {
        _ if character.is_ascii_graphic() => format!("`{found}`"),
        _ if character.escape_debug().len() == 1 => format!("`{character}` ({code})"),
        _ => format!("the invisible character {code}"),
    };
    Diagnostic::error(format!("{description} cannot be used in a model")).help(help)
}

impl Parser<'_> {
    fn describe_token(&self, token: Token) -> String {
        const MAX_TOKEN_BYTES: usize = 40;
        let source = self.get_source(token);
        match token.kind {
            TokenKind::End => "the end of the text".into(),
            _ if source.len() > MAX_TOKEN_BYTES => {
                format!("`{}...`", &source[..source.floor_char_boundary(MAX_TOKEN_BYTES)])
            }
            _ => format!("`{source}`"),
        }
    }

    pub(super) fn report_unexpected(&mut self, expected: &str) -> ErrorReported {
        self.report_unexpected_with_help(expected, None)
    }

    /// Reports the token at the cursor. An invalid token gets a specific message instead.
    fn report_unexpected_with_help(&mut self, expected: &str, help: Option<&str>) -> ErrorReported {
        let token = self.peek();
        let found = self.describe_token(token);
        let is_used_as_variable = token.kind.is_reserved()
            && !matches!(
                self.peek_nth(1).kind,
                TokenKind::OpenBrace | TokenKind::OpenParenthesis | TokenKind::Name | TokenKind::Number
            );
        let error = match token.kind {
            TokenKind::Unknown => unknown_character_error(self.get_source(token)),
            TokenKind::UnclosedComment => {
                let error = Diagnostic::error("this comment is never closed").help("end it with `*/`");
                return self.abort_with(error.at(token.span));
            }
            _ if is_used_as_variable => {
                Diagnostic::error(format!("{found} is a reserved word and cannot name a variable"))
                    .help("choose another name, in the data too")
            }
            // The error is in the incomplete line, not in the valid line after it.
            _ if help.is_none() && self.position > 0 && token.starts_line && self.is_at_statement() => {
                let last = self.peek_previous();
                let error = Diagnostic::error(format!("expected {expected} after {}", self.describe_token(last)));
                return self.report_error(error.at(last.span));
            }
            _ => Diagnostic {
                help: help.map(str::to_owned),
                ..Diagnostic::error(format!("expected {expected}, but found {found}"))
            },
        };
        self.report_error(error.at(token.span))
    }

    pub(super) fn report_unclosed(&mut self, opening: Token) -> ErrorReported {
        let (delimiter_name, closing) =
            if opening.kind == TokenKind::OpenBracket { ("bracket", "`]`") } else { ("parenthesis", "`)`") };
        let token = self.peek();
        let is_comparison = token.kind == TokenKind::Arrow
            && matches!(self.peek_nth(1).kind, TokenKind::Number | TokenKind::Name)
            && self.peek_nth(1).span.start == token.span.end;
        let help = match token.kind {
            TokenKind::Arrow if is_comparison => {
                "`<-` always defines a variable; to compare with a negative, write `x < -1`"
            }
            TokenKind::Equals => "to test for equality, write `==`",
            TokenKind::Name | TokenKind::Number | TokenKind::OpenParenthesis if !self.is_at_statement() => {
                "a comma or an operator such as `*` may be missing before it"
            }
            TokenKind::Unknown | TokenKind::UnclosedComment | TokenKind::Comma => {
                return self.report_unexpected(closing);
            }
            _ => {
                let error = Diagnostic::error(format!("this {delimiter_name} is never closed"))
                    .at(opening.span)
                    .help(format!("add {closing} before {}", self.describe_token(token)));
                return self.report_error(error);
            }
        };
        self.report_unexpected_with_help(closing, Some(help))
    }

    /// Rejects the control-flow keywords of other languages. They are not reserved, so the next token identifies them.
    pub(super) fn reject_control_flow(&mut self) -> ParseResult<()> {
        let token = self.peek();
        let (reason, help) = match (self.get_source(token), self.peek_nth(1).kind) {
            ("if", TokenKind::OpenParenthesis) => {
                ("cannot be part of a formula", "choose between values with `x <- ifelse(condition, a, b)`")
            }
            ("else", TokenKind::OpenBrace | TokenKind::Name) => {
                ("does not follow an `if`", "write `if (condition) { ... } else { ... }`")
            }
            ("while", TokenKind::OpenParenthesis) | ("repeat", TokenKind::OpenBrace) => {
                ("is not in the BUGS language: the data fix the length of every loop", "write `for (i in 1:N) { ... }`")
            }
            ("function", TokenKind::OpenParenthesis | TokenKind::Name) | ("distribution", TokenKind::Name) => (
                "cannot be inside a block",
                "before `model`, write `function y <- square(x) { y <- x * x }` or `distribution x ~ dfoo(a) { ... }`",
            ),
            _ => return Ok(()),
        };
        let message = format!("{} {reason}", self.describe_token(token));
        Err(self.report_error(Diagnostic::error(message).at(token.span).help(help)))
    }

    pub(super) fn reject_distribution_suffix(&mut self) -> ParseResult<()> {
        let token = self.peek();
        let error = match token.kind {
            TokenKind::Operator(_) => Diagnostic::error("a distribution cannot be part of a formula")
                .help("use two relations, as in `z ~ dnorm(0, 1)` and `x <- 2 * z`"),
            TokenKind::Name if self.get_source(token) == "T" && !token.starts_line && self.is_stan_truncation() => {
                Diagnostic::error("bounds go in round brackets").help("write `T(0, )`")
            }
            _ => return Ok(()),
        };
        Err(self.report_error(error.at(token.span)))
    }

    /// `T[0, ]`, unless it is the left side of the next relation.
    fn is_stan_truncation(&self) -> bool {
        self.peek_nth(1).kind == TokenKind::OpenBracket && !self.is_at_left_hand_side()
    }

    pub(super) fn report_invalid_link(&mut self, name: Token) -> ErrorReported {
        let error = Diagnostic::error(format!("a relation cannot start with a call of {}", self.describe_token(name)));
        let help = match self.get_source(name) {
            "T" | "I" | "C" => "bounds come once, right after a distribution: `x ~ dnorm(0, 1) T(0, )`",
            "F" => "the functionals `integral` and `solution` are not supported; `ode` can compute an integral",
            _ => "indices go in square brackets; the only functions allowed here are log, logit, probit and cloglog",
        };
        self.report_error(error.at(name.span).help(help))
    }

    /// The variable that starts at token `start_index` is followed by neither `~` nor `<-`.
    pub(super) fn report_missing_definition(&mut self, start_index: usize) -> ErrorReported {
        let target = self.tokens[start_index];
        let follows_value = start_index > 0
            && !target.starts_line
            && matches!(
                self.tokens[start_index - 1].kind,
                TokenKind::Number | TokenKind::Name | TokenKind::CloseBracket | TokenKind::CloseParenthesis
            );
        let help = match (self.peek().kind, self.peek_nth(1).kind) {
            (TokenKind::Unknown | TokenKind::UnclosedComment, _) => None,
            _ if follows_value => {
                self.position = start_index;
                return self.report_unexpected_with_help("an operator or a new relation", Some(MULTIPLICATION_HELP));
            }
            (TokenKind::Operator(_), TokenKind::Equals) => {
                Some("a variable is defined once; add terms up with `sum(x[])`")
            }
            _ if self.peek().starts_line => {
                let error =
                    Diagnostic::error(format!("{} is not followed by `~` or `<-`", self.describe_token(target)));
                return self.report_error(error.at(target.span).help("define it, or start a comment with `#`"));
            }
            _ => Some("`~` gives a variable a distribution, and `<-` a formula; comments start with `#`"),
        };
        self.report_unexpected_with_help("`~` or `<-`", help)
    }

    pub(super) fn report_invalid_statement(&mut self) -> ErrorReported {
        let token = self.peek();
        let help = match token.kind {
            TokenKind::CloseParenthesis | TokenKind::CloseBracket => {
                Some("it closes nothing: remove it, or add the opening one")
            }
            TokenKind::OpenParenthesis | TokenKind::Number if !token.starts_line => Some(MULTIPLICATION_HELP),
            TokenKind::Comma => Some("relations need nothing between them, and decimals are written with a point"),
            TokenKind::Tilde | TokenKind::Arrow => {
                Some("a relation has one `~` or `<-`, with one variable on its left")
            }
            TokenKind::Var | TokenKind::Data => Some("`var` and `data { ... }` come before `model`"),
            _ => None,
        };
        self.report_unexpected_with_help("a relation or a loop", help)
    }

    /// The keyword `model`, or the `{` of an outer block, is missing.
    pub(super) fn report_missing_model(&mut self) -> ErrorReported {
        let is_r_code =
            self.tokens.iter().any(|&token| matches!(self.get_source(token), "nimbleCode" | "function" | "cat"));
        let help = match self.get_source(self.peek()) {
            _ if is_r_code => {
                "this looks like R code: keep only the model's braces and their content, after the word `model`"
            }
            "list" | "structure" => "this looks like a data file, given in place of the model",
            _ => MODEL_SYNTAX_HELP,
        };
        let follows_keyword =
            self.position > 0 && matches!(self.peek_previous().kind, TokenKind::Model | TokenKind::Data);
        self.report_unexpected_with_help(if follows_keyword { "`{`" } else { "`model {`" }, Some(help))
    }

    pub(super) fn report_trailing_input(&mut self) -> ErrorReported {
        let help = match self.peek().kind {
            TokenKind::Data | TokenKind::Var if self.peek_nth(1).kind == TokenKind::OpenBrace => {
                "`data { ... }` comes before `model`"
            }
            TokenKind::Model => "a file holds one model",
            _ if (0..3).any(|offset| self.get_source(self.peek_nth(offset)) == "list") => {
                "put data and initial values in files of their own"
            }
            _ => "the model has already been closed: look for one `}` too many, or a missing `{`",
        };
        self.report_unexpected_with_help("nothing after the model's last `}`", Some(help))
    }

    /// One error to replace the many that a Stan program causes.
    pub(super) fn detect_stan_program(&self) -> Option<Diagnostic> {
        let block = self.tokens.windows(2).find(|pair| {
            pair[1].kind == TokenKind::OpenBrace && matches!(self.get_source(pair[0]), "parameters" | "quantities")
        })?;
        let help = "in BUGS, variables need no declaration, and `normal(mu, sigma)` is `dnorm(mu, 1 / sigma^2)`";
        Some(Diagnostic::error("this is a Stan program, not a BUGS model").at(block[0].span).help(help))
    }
}
