//! The template that all pages share: the layout, the style sheet, the script and the model's source.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Makes the browser block every external resource.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// Generated models can be megabytes long, so the source is truncated.
const MAX_SOURCE_BYTES: usize = 100_000;
const MAX_SOURCE_LINES: usize = 2000;
const MAX_LIST_ITEMS: usize = 200;

/// A titled part of a page, with a link in the navigation bar.
pub(super) struct Section {
    pub title: &'static str,
    pub body: Markup,
}

impl Section {
    fn format_anchor(&self) -> String {
        self.title.to_ascii_lowercase().replace(' ', "-")
    }
}

/// Renders a document, skipping the sections that are `None`. `banner` ends the header.
pub(super) fn render_page(
    kind: &str,
    title: &str,
    metadata: &[(&str, String)],
    banner: Markup,
    sections: impl IntoIterator<Item = Option<Section>>,
) -> String {
    let sections: Vec<Section> = sections.into_iter().flatten().collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) " · " (kind) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.kind { "Essaim · " (kind) }
                    h1 { (title) }
                    dl.metadata { @for (name, value) in metadata { div { dt { (name) } dd { (value) } } } }
                    (banner)
                    noscript { p.note { "The plots need JavaScript." } }
                }
                nav { @for section in &sections { a href={ "#" (section.format_anchor()) } { (section.title) } } }
                main { @for section in &sections {
                    section id=(section.format_anchor()) { h2 { (section.title) } (section.body) }
                } }
                footer { "Made by Essaim " (env!("CARGO_PKG_VERSION")) "." }
                script { (PreEscaped(include_str!("plots.js"))) }
            }
        }
    };
    page.into_string()
}

/// Renders the model's source and the command line. Returns `None` if both are empty.
pub(super) fn render_source_section(model: &str, command: &str) -> Option<Section> {
    let prefix = &model[..model.floor_char_boundary(MAX_SOURCE_BYTES)];
    let is_truncated = prefix.len() < model.len() || prefix.lines().count() > MAX_SOURCE_LINES;
    let body = html! {
        @if !model.is_empty() {
            pre.model {
                @for line in prefix.lines().take(MAX_SOURCE_LINES) {
                    @let (code, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
                    code { (code) @if !comment.is_empty() { em { (comment) } } "\n" }
                }
            }
            @if is_truncated { p.note { "Only the start of the model is shown." } }
        }
        @if !command.is_empty() {
            h3 { "To reproduce these results" }
            pre.command { (command) }
        }
    };
    (!model.is_empty() || !command.is_empty()).then_some(Section { title: "Model", body })
}

/// Renders up to [`MAX_LIST_ITEMS`] list items, and the count of those omitted.
pub(super) fn render_list_items(items: &[String]) -> Markup {
    html! {
        @for item in items.iter().take(MAX_LIST_ITEMS) { li { (item) } }
        @if items.len() > MAX_LIST_ITEMS { li.more { "and " (items.len() - MAX_LIST_ITEMS) " more" } }
    }
}
