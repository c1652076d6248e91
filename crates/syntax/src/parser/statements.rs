//! The file, its blocks and its loops, and error recovery.

use super::{ParseResult, Parser, errors};
use crate::lexer::TokenKind;
use crate::{CONDITIONAL, Declaration, Expression, ExpressionKind, File, Name, Operator, Statement, SyntaxVariant};

impl Parser<'_> {
    pub fn parse_file(&mut self) -> ParseResult<File> {
        self.skip_semicolons();
        if self.is_at(TokenKind::End) {
            return Err(self.report_error(errors::empty_model_error().at(self.peek().span)));
        }
        let (mut definitions, mut declarations) = (Vec::new(), Vec::new());
        self.parse_definitions(&mut definitions)?;
        if self.eat(TokenKind::Var) {
            match self.parse_comma_separated(Self::parse_declaration) {
                Ok(parsed) => declarations = parsed,
                Err(reported) => {
                    while !matches!(self.peek().kind, TokenKind::Data | TokenKind::Model) {
                        if self.advance().kind == TokenKind::End {
                            return Err(reported);
                        }
                    }
                }
            }
            self.skip_semicolons();
        }
        let data = if self.eat(TokenKind::Data) { self.parse_top_level_block()? } else { Vec::new() };
        let keyword = self.peek();
        if !self.eat(TokenKind::Model) {
            return Err(self.report_missing_model());
        }
        if self.is_at(TokenKind::Semicolon) {
            self.record_variant(SyntaxVariant::SemicolonAfterModel);
        }
        let model = self.parse_top_level_block()?;
        self.parse_definitions(&mut definitions)?;
        if !self.is_at(TokenKind::End) {
            return Err(self.report_trailing_input());
        }
        if data.is_empty() && model.is_empty() && self.errors.is_empty() {
            return Err(self.report_error(errors::empty_model_error().at(keyword.span)));
        }
        let syntax_variants = std::mem::take(&mut self.syntax_variants);
        Ok(File { definitions, declarations, data, model, syntax_variants, source: self.text.to_owned() })
    }

    pub(super) fn parse_declaration(&mut self) -> ParseResult<Declaration> {
        Ok(Declaration {
            name: self.expect_name("the name of a variable")?,
            extents: self.parse_bracketed(Self::parse_expression)?,
        })
    }

    fn parse_top_level_block(&mut self) -> ParseResult<Vec<Statement>> {
        self.skip_semicolons();
        if !self.is_at(TokenKind::OpenBrace) {
            return Err(self.report_missing_model());
        }
        let statements = self.parse_block()?;
        self.skip_semicolons();
        Ok(statements)
    }

    /// From the `{` at the cursor to its `}`. Statements with errors are reported and omitted.
    pub(super) fn parse_block(&mut self) -> ParseResult<Vec<Statement>> {
        let opening = self.advance();
        let mut statements = Vec::new();
        loop {
            self.skip_semicolons();
            let token = self.peek();
            if self.eat(TokenKind::CloseBrace) {
                if token.starts_line && token.indent < opening.indent {
                    self.outdented_block.get_or_insert(opening.span);
                }
                return Ok(statements);
            }
            if token.kind == TokenKind::End
                || (token.kind == TokenKind::Model && self.peek_nth(1).kind == TokenKind::OpenBrace)
            {
                let block_span = self.outdented_block.unwrap_or(opening.span);
                return Err(self.abort_with(errors::unclosed_brace_error().at(block_span)));
            }
            let start_index = self.position;
            match self.parse_statement() {
                Ok(parsed) => statements.extend(parsed),
                Err(_) => self.recover_from_error(start_index)?,
            }
        }
    }

    /// Returns one statement, or two for an `if` with an `else`.
    fn parse_statement(&mut self) -> ParseResult<Vec<Statement>> {
        match self.peek().kind {
            TokenKind::For => Ok(vec![self.parse_for_loop()?]),
            TokenKind::Name
                if self.get_source(self.peek()) == "if" && self.peek_nth(1).kind == TokenKind::OpenParenthesis =>
            {
                self.parse_conditional()
            }
            TokenKind::Name => Ok(vec![Statement::Relation(Box::new(self.parse_relation()?))]),
            _ => Err(self.report_invalid_statement()),
        }
    }

    /// Parses NIMBLE's `if` on constants. Each branch becomes a loop of one iteration or none.
    fn parse_conditional(&mut self) -> ParseResult<Vec<Statement>> {
        let keyword = self.advance();
        let opening = self.advance();
        let condition = self.parse_expression()?;
        self.expect_closing(opening)?;
        let span = condition.span;
        let build_branch = |condition: Expression, body: Vec<Statement>| {
            let iteration_count = Expression::from_call(CONDITIONAL, [condition], span);
            let values = Expression::from_number(1.0, span).apply_operator(Operator::Sequence, iteration_count);
            Statement::For { counter: Name { text: CONDITIONAL.to_owned(), span: keyword.span }, values, body }
        };
        let mut branches = vec![build_branch(condition.clone(), self.parse_nested(Self::parse_branch)?)];
        if self.get_source(self.peek()) == "else" && !self.is_at_left_hand_side() {
            self.advance();
            let negation = Expression::new(ExpressionKind::Not(Box::new(condition)), span);
            branches.push(build_branch(negation, self.parse_nested(Self::parse_branch)?));
        }
        Ok(branches)
    }

    fn parse_branch(&mut self) -> ParseResult<Vec<Statement>> {
        if self.is_at(TokenKind::OpenBrace) { self.parse_block() } else { self.parse_statement() }
    }

    fn parse_for_loop(&mut self) -> ParseResult<Statement> {
        let keyword = self.advance();
        let opening = self.expect(TokenKind::OpenParenthesis, "`(`, as in `for (i in 1:N) {`")?;
        let counter = self.expect_name("the name of the loop's counter")?;
        self.expect(TokenKind::In, "`in`, as in `for (i in 1:N) {`")?;
        let values = self.parse_expression()?;
        self.expect_closing(opening)?;
        if matches!(self.peek().kind, TokenKind::Name | TokenKind::For) {
            self.record_variant(SyntaxVariant::LoopWithoutBraces);
            return Ok(Statement::For { counter, values, body: self.parse_nested(Self::parse_statement)? });
        }
        if !self.is_at(TokenKind::OpenBrace) {
            // Whether a `}` follows is unknown, so later errors about braces could be spurious.
            return Err(self.abort_with(errors::missing_loop_brace_error().at(self.span_from(keyword.span))));
        }
        Ok(Statement::For { counter, values, body: self.parse_nested(Self::parse_block)? })
    }

    /// Skips the rest of the invalid statement that began at token `start_index`, but checks any block in it.
    fn recover_from_error(&mut self, start_index: usize) -> ParseResult<()> {
        loop {
            match self.peek().kind {
                TokenKind::End | TokenKind::CloseBrace => return Ok(()),
                TokenKind::OpenBrace => {
                    self.parse_nested(Self::parse_block)?;
                    // An `else` belongs to the `if` whose condition has an error.
                    if self.get_source(self.peek()) != "else" {
                        return Ok(());
                    }
                }
                _ if self.position > start_index && (self.is_at_statement() || self.is_aligned_with(start_index)) => {
                    return Ok(());
                }
                _ => _ = self.advance(),
            }
        }
    }

    /// Whether the cursor is at a name with the indentation of token `start_index`, after a line that appears complete.
    /// It may start a statement with a separate error.
    fn is_aligned_with(&self, start_index: usize) -> bool {
        let token = self.peek();
        let is_aligned = token.starts_line && token.indent == self.tokens[start_index].indent;
        is_aligned && token.kind == TokenKind::Name && self.peek_previous().kind == TokenKind::CloseParenthesis
    }

    /// Whether a statement is likely to start at the cursor.
    pub(super) fn is_at_statement(&self) -> bool {
        let token = self.peek();
        if token.kind == TokenKind::For {
            return true;
        }
        // After a comma, `sd = 1` is an argument on a line of its own.
        let is_separated = match self.peek_previous().kind {
            TokenKind::Comma | TokenKind::OpenParenthesis => false,
            previous => token.starts_line || previous == TokenKind::Semicolon,
        };
        token.kind == TokenKind::Name && is_separated && self.is_at_left_hand_side()
    }

    /// Whether `~`, `<-` or `=` follows the name at the cursor and its brackets.
    pub(super) fn is_at_left_hand_side(&self) -> bool {
        /// Exceeds the token count of any left-hand side. Without a limit, recovery would take quadratic time.
        const MAX_LOOKAHEAD: usize = 64;
        let mut depth = 0;
        for offset in 1..MAX_LOOKAHEAD {
            match self.peek_nth(offset).kind {
                TokenKind::OpenBracket | TokenKind::OpenParenthesis => depth += 1,
                kind if depth == 0 => return matches!(kind, TokenKind::Tilde | TokenKind::Arrow | TokenKind::Equals),
                TokenKind::CloseBracket | TokenKind::CloseParenthesis => depth -= 1,
                _ => {}
            }
        }
        false
    }
}
