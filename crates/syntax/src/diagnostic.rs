//! Errors and warnings as values, and their rendering beside an excerpt of the model.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::Span;

/// The maximum number of characters shown of a span, and of the text after it.
const MAX_EXCERPT_CHARACTERS: usize = 100;

/// Whether a diagnostic stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The model cannot be run.
    Error,
    /// The model runs, but may not mean what was intended.
    Warning,
}

/// An error or warning about a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// Whether it stops the run.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// The source location.
    pub span: Option<Span>,
    /// A short annotation of the span.
    pub label: Option<String>,
    /// The suggested fix.
    pub help: Option<String>,
    /// If `span` is in a user's definition, the calls that led to it, innermost first.
    pub call_spans: Box<[Span]>,
}

impl Diagnostic {
    /// An error without a span.
    pub fn error(message: impl Into<String>) -> Self {
        let (span, label, help, call_spans) = Default::default();
        Self { severity: Severity::Error, message: message.into(), span, label, help, call_spans }
    }

    /// A warning without a span.
    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    /// Sets the span.
    #[must_use]
    pub fn at(self, span: Span) -> Self {
        Self { span: Some(span), ..self }
    }

    /// Records an enclosing call. It becomes the span if there is none.
    #[must_use]
    pub fn called_at(self, span: Span) -> Self {
        if self.span.is_none() {
            return self.at(span);
        }
        Self { call_spans: self.call_spans.iter().copied().chain([span]).collect(), ..self }
    }

    /// Sets the annotation of the span.
    #[must_use]
    pub fn label(self, text: impl Into<String>) -> Self {
        Self { label: Some(text.into()), ..self }
    }

    /// Sets the suggested fix.
    #[must_use]
    pub fn help(self, text: impl Into<String>) -> Self {
        Self { help: Some(text.into()), ..self }
    }

    /// Plain text with `FILE:LINE:COLUMN` and the line on which the span starts, with no final line break.
    pub fn render(&self, file_name: &str, text: &str) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(self.message.as_str()));
        if let Some(span) = self.span {
            let excerpt = Excerpt::new(text, span);
            let annotation = AnnotationKind::Primary.span(excerpt.highlight_range).label(self.label.as_deref());
            group = group.element(
                Snippet::source(excerpt.source).path(file_name).line_start(excerpt.line).annotation(annotation),
            );
        } else if let Some(label) = &self.label {
            group = group.element(Level::NOTE.message(label));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        let render_call = |&span: &Span| {
            let excerpt = Excerpt::new(text, span);
            let snippet = Snippet::source(excerpt.source).path(file_name).line_start(excerpt.line);
            let annotation = AnnotationKind::Primary.span(excerpt.highlight_range);
            Group::with_title(Level::NOTE.secondary_title("in this call")).element(snippet.annotation(annotation))
        };
        let groups: Vec<Group> = [group].into_iter().chain(self.call_spans.iter().map(render_call)).collect();
        Renderer::plain().render(&groups)
    }
}

/// The line on which a span starts, truncated on the right. The renderer truncates on the left, after computing the
/// column.
struct Excerpt {
    source: String,
    highlight_range: std::ops::Range<usize>,
    line: usize,
}

impl Excerpt {
    fn new(text: &str, span: Span) -> Self {
        const LINE_BREAKS: [char; 2] = ['\n', '\r'];
        let (prefix, suffix) = text.split_at(text.floor_char_boundary(span.start));
        let line = 1 + prefix.matches(LINE_BREAKS).count() - prefix.matches("\r\n").count();
        let before = prefix.rsplit(LINE_BREAKS).next().unwrap_or_default().trim_start_matches('\u{feff}');
        let rest = suffix.split(LINE_BREAKS).next().unwrap_or_default();
        let highlighted = truncate_excerpt(&rest[..rest.floor_char_boundary(span.end.saturating_sub(span.start))]);
        let after = truncate_excerpt(&rest[highlighted.len()..]);
        let ellipsis = if highlighted.len() + after.len() < rest.len() { "..." } else { "" };
        Self {
            source: format!("{before}{highlighted}{after}{ellipsis}"),
            highlight_range: before.len()..before.len() + highlighted.len(),
            line,
        }
    }
}

fn truncate_excerpt(text: &str) -> &str {
    text.char_indices().nth(MAX_EXCERPT_CHARACTERS).map_or(text, |(byte, _)| &text[..byte])
}
