//! Tests of the HTML pages in a headless browser, and of the text output.

mod browser;
mod fixtures;
mod pages;
mod text;
