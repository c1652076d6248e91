//! The syntax of the commands, which are one to a line.

/// The limit on a count of iterations or chains.
const MAX_COUNT: usize = 1_000_000_000;
/// Longer words are cut in messages.
const MAX_QUOTED_LENGTH: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MonitorKind {
    Trace,
    Mean,
    Variance,
}

#[derive(Debug, PartialEq)]
pub(super) enum Command {
    ReadModel(String),
    ClearModel,
    ReadData(String),
    WriteData(String),
    ClearData,
    Compile {
        chain_count: usize,
    },
    ReadParameters {
        path: String,
        chain: Option<usize>,
    },
    WriteParameters {
        path: String,
        chain: usize,
    },
    WriteSamplers(String),
    Initialize,
    Adapt(usize),
    Update(usize),
    SetMonitor {
        name: String,
        thin: usize,
        kind: MonitorKind,
    },
    ClearMonitor {
        name: String,
        kind: MonitorKind,
    },
    /// `name` is `None` for every monitor.
    WriteCoda {
        name: Option<String>,
        stem: String,
    },
    Load(String),
    Unload(String),
    ListModules,
    ListFactories {
        kind: String,
    },
    SetFactory {
        name: String,
        is_active: bool,
    },
    PrintDirectory,
    ChangeDirectory(String),
    ListDirectory,
    Run(String),
    Exit,
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    Quoted(String),
    Symbol(char),
}

/// Parses lines in order, since a block comment may span several.
#[derive(Default)]
pub(super) struct CommandParser {
    is_in_comment: bool,
}

impl CommandParser {
    /// Returns `None` if the line has no command.
    pub fn parse_line(&mut self, line: &str) -> Result<Option<Command>, String> {
        let mut tokens = self.split_tokens(line)?;
        tokens.reverse();
        (!tokens.is_empty()).then(|| Arguments { tokens }.parse_command()).transpose()
    }

    /// Whether a block comment is still open.
    pub fn is_in_comment(&self) -> bool {
        self.is_in_comment
    }

    fn split_tokens(&mut self, mut text: &str) -> Result<Vec<Token>, String> {
        let mut tokens = Vec::new();
        loop {
            if self.is_in_comment {
                let Some((_, rest)) = text.split_once("*/") else { return Ok(tokens) };
                (text, self.is_in_comment) = (rest, false);
            }
            // A file's name may be in angle brackets.
            text = text.trim_start_matches(|character: char| character.is_whitespace() || "<>".contains(character));
            match text.chars().next() {
                None | Some('#') => return Ok(tokens),
                Some('/') if text.starts_with("/*") => (text, self.is_in_comment) = (&text[2..], true),
                Some(quote @ ('"' | '\'')) => {
                    let (content, rest) = text[1..].split_once(quote).ok_or("a quotation mark is not closed")?;
                    tokens.push(Token::Quoted(content.to_owned()));
                    text = rest;
                }
                Some(symbol @ (',' | '(' | ')' | ';')) => {
                    tokens.push(Token::Symbol(symbol));
                    text = &text[1..];
                }
                Some(_) => {
                    let (word, rest) = text.split_at(find_word_end(text));
                    tokens.push(Token::Word(word.split_whitespace().collect()));
                    text = rest;
                }
            }
        }
    }
}

/// A word includes the brackets that follow it, whatever they hold.
fn find_word_end(text: &str) -> usize {
    let mut is_in_brackets = false;
    let is_end = |&(index, character): &(usize, char)| {
        is_in_brackets = (is_in_brackets || character == '[') && character != ']';
        !is_in_brackets
            && (character.is_whitespace() || ",();#<>".contains(character) || text[index..].starts_with("/*"))
    };
    text.char_indices().find(is_end).map_or(text.len(), |(index, _)| index)
}

fn quote_word(word: &str) -> String {
    format!("`{}`", word.chars().take(MAX_QUOTED_LENGTH).collect::<String>())
}

fn parse_count(text: &str, name: &str, min: usize) -> Result<usize, String> {
    // R writes 100000 as 1e+05.
    let count = text.parse::<f64>().ok().filter(|count| count.fract() == 0.0 && *count >= min as f64);
    let count = count.filter(|&count| count <= MAX_COUNT as f64).map(|count| count as usize);
    count.ok_or_else(|| format!("{name} must be an integer from {min} to {MAX_COUNT}, not {}", quote_word(text)))
}

fn parse_monitor_kind(text: Option<String>) -> Result<MonitorKind, String> {
    match text.as_deref() {
        None | Some("trace") => Ok(MonitorKind::Trace),
        Some("mean") => Ok(MonitorKind::Mean),
        Some("variance") => Ok(MonitorKind::Variance),
        Some(other) => Err(format!("type must be trace, mean or variance, not {}", quote_word(other))),
    }
}

/// The remaining tokens of a line, last first.
struct Arguments {
    tokens: Vec<Token>,
}

impl Arguments {
    fn parse_command(mut self) -> Result<Command, String> {
        let verb = self.take_text("a command")?;
        let command = match &verb[..] {
            "model" if self.accept_word("in") => Command::ReadModel(self.take_text("a file")?),
            "model" if self.accept_word("clear") => Command::ClearModel,
            "data" if self.accept_word("in") => Command::ReadData(self.take_text("a file")?),
            "data" if self.accept_word("to") => Command::WriteData(self.take_text("a file")?),
            "data" if self.accept_word("clear") => Command::ClearData,
            "compile" => Command::Compile { chain_count: self.take_count_option("nchains")?.unwrap_or(1) },
            "parameters" | "inits" | "seed" if self.accept_word("in") => {
                Command::ReadParameters { path: self.take_text("a file")?, chain: self.take_count_option("chain")? }
            }
            "parameters" | "inits" if self.accept_word("to") => {
                let path = self.take_text("a file")?;
                Command::WriteParameters { path, chain: self.take_count_option("chain")?.unwrap_or(1) }
            }
            "samplers" if self.accept_word("to") => Command::WriteSamplers(self.take_text("a file")?),
            "initialize" => Command::Initialize,
            "adapt" => Command::Adapt(self.take_iteration_count()?),
            "update" => Command::Update(self.take_iteration_count()?),
            "monitor" => self.parse_monitor_command()?,
            "coda" => {
                let name = Some(self.take_text("a monitor or *")?).filter(|name| name != "*");
                let [stem] = self.take_options(["stem"])?;
                Command::WriteCoda { name, stem: stem.unwrap_or_else(|| "CODA".to_owned()) }
            }
            "load" => Command::Load(self.take_text("a module")?),
            "unload" => Command::Unload(self.take_text("a module")?),
            "list" if self.accept_word("modules") => Command::ListModules,
            "list" if self.accept_word("factories") => Command::ListFactories { kind: self.take_factory_kind()? },
            "set" if self.accept_word("factory") => {
                let (name, is_active) = (self.take_text("a factory")?, self.accept_word("on"));
                if !is_active && !self.accept_word("off") {
                    return Err(self.format_unexpected("on or off"));
                }
                self.take_factory_kind()?;
                Command::SetFactory { name, is_active }
            }
            "pwd" => Command::PrintDirectory,
            "cd" => Command::ChangeDirectory(self.take_text("a directory")?),
            "dir" => Command::ListDirectory,
            "run" => Command::Run(self.take_text("a file")?),
            "exit" => Command::Exit,
            "model" | "data" | "parameters" | "inits" | "seed" | "samplers" | "list" | "set" | "monitors" => {
                let words = format!("{verb} {}", self.take_text("the rest of the command")?);
                return Err(format!("there is no command {}", quote_word(&words)));
            }
            _ => return Err(format!("there is no command {}", quote_word(&verb))),
        };
        self.accept_symbol(';');
        if self.tokens.is_empty() { Ok(command) } else { Err(self.format_unexpected("the end of the line")) }
    }

    fn parse_monitor_command(&mut self) -> Result<Command, String> {
        let is_clear = self.accept_word("clear");
        if !is_clear {
            self.accept_word("set");
        }
        let name = self.take_text("a variable")?;
        let [thin, kind] = self.take_options(["thin", "type"])?;
        let (thin, kind) = (thin.map_or(Ok(1), |text| parse_count(&text, "thin", 1))?, parse_monitor_kind(kind)?);
        Ok(if is_clear { Command::ClearMonitor { name, kind } } else { Command::SetMonitor { name, thin, kind } })
    }

    fn take_iteration_count(&mut self) -> Result<usize, String> {
        let count = parse_count(&self.take_text("a number of iterations")?, "the number of iterations", 0)?;
        // `by` only spaces JAGS's progress bar.
        self.take_options(["by"]).map(|_| count)
    }

    fn take_factory_kind(&mut self) -> Result<String, String> {
        let [kind] = self.take_options(["type"])?;
        let kind = kind.filter(|kind| ["sampler", "monitor", "rng"].contains(&&kind[..]));
        Ok(kind.ok_or("expected type(sampler), type(monitor) or type(rng)")?)
    }

    fn take_count_option(&mut self, name: &str) -> Result<Option<usize>, String> {
        let [text] = self.take_options([name])?;
        text.map(|text| parse_count(&text, name, 1)).transpose()
    }

    /// Takes options such as `, thin(2) type(mean)`, in any order.
    fn take_options<const N: usize>(&mut self, names: [&str; N]) -> Result<[Option<String>; N], String> {
        let mut values = [const { None }; N];
        while self.accept_symbol(',') || matches!(self.tokens.last(), Some(Token::Word(_))) {
            let Some(index) = names.iter().position(|name| self.accept_word(name)) else {
                return Err(self.format_unexpected(&format!("the option {}", names.join(" or "))));
            };
            self.expect_symbol('(')?;
            values[index] = Some(self.take_text(&format!("the value of {}", names[index]))?);
            self.expect_symbol(')')?;
        }
        Ok(values)
    }

    fn take_text(&mut self, expected: &str) -> Result<String, String> {
        match self.tokens.pop_if(|token| !matches!(token, Token::Symbol(_))) {
            Some(Token::Word(text) | Token::Quoted(text)) => Ok(text),
            _ => Err(self.format_unexpected(expected)),
        }
    }

    fn accept_word(&mut self, word: &str) -> bool {
        self.tokens.pop_if(|token| matches!(token, Token::Word(text) if text == word)).is_some()
    }

    fn accept_symbol(&mut self, symbol: char) -> bool {
        self.tokens.pop_if(|token| *token == Token::Symbol(symbol)).is_some()
    }

    fn expect_symbol(&mut self, symbol: char) -> Result<(), String> {
        if self.accept_symbol(symbol) { Ok(()) } else { Err(self.format_unexpected(&format!("`{symbol}`"))) }
    }

    fn format_unexpected(&self, expected: &str) -> String {
        let found = match self.tokens.last() {
            Some(Token::Word(text) | Token::Quoted(text)) => quote_word(text),
            Some(Token::Symbol(symbol)) => format!("`{symbol}`"),
            None => "the end of the line".to_owned(),
        };
        format!("expected {expected}, found {found}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_script(script: &str) -> Result<Vec<Command>, String> {
        let mut parser = CommandParser::default();
        script.lines().filter_map(|line| parser.parse_line(line).transpose()).collect()
    }

    #[test]
    fn parses_comments_quotes_subsets_and_options() {
        let script = "/* a\n b */ model in <\"a #1.bug\"> # c\n\nmonitor set B[2, 1:3], type(mean) thin(2)\n\
                      update 1e+05, by(10);\ncoda *, stem(sim.1/CODA)";
        let expected = [
            Command::ReadModel("a #1.bug".into()),
            Command::SetMonitor { name: "B[2,1:3]".into(), thin: 2, kind: MonitorKind::Mean },
            Command::Update(100_000),
            Command::WriteCoda { name: None, stem: "sim.1/CODA".into() },
        ];
        assert_eq!(parse_script(script).unwrap(), expected);
    }

    #[test]
    fn names_the_cause_of_each_error() {
        let cases = [
            ("system ls", "no command `system`"),
            ("model out x", "no command `model out`"),
            ("update -1", "not `-1`"),
            ("monitor x, thin(0)", "thin must be an integer from 1"),
            ("compile, chains(2)", "expected the option nchains, found `chains`"),
            ("data in \"x", "not closed"),
            ("exit now", "expected the end of the line"),
        ];
        for (script, expected) in cases {
            let error = parse_script(script).unwrap_err();
            assert!(error.contains(expected), "{script}: {error}");
        }
    }
}
