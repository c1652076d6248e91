//! Opens a page in headless Chromium, which must be installed as `chromium` or named by `CHROMIUM`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;

/// The state of the page that `probe.js` collects after the plots are drawn.
#[derive(Debug, Deserialize)]
pub struct PageState {
    pub text: String,
    pub plots: Vec<Plot>,
    /// The URLs that were fetched, or that the page references.
    requests: Vec<String>,
    /// The number of elements that unescaped text created.
    injected_count: usize,
    has_overflow: bool,
}

#[derive(Debug, Deserialize)]
pub struct Plot {
    pub caption: String,
    /// The text elements of the SVG file that the plot's button saves.
    pub saved_text: Vec<String>,
    /// The y coordinates of each mark, as `plots.js` decodes them.
    pub y_values: Vec<Vec<Option<f64>>>,
    is_drawn: bool,
}

impl PageState {
    #[track_caller]
    pub fn find_plot(&self, caption: &str) -> &Plot {
        self.plots
            .iter()
            .find(|plot| plot.caption.starts_with(caption))
            .unwrap_or_else(|| panic!("no plot has the caption {caption}"))
    }
}

/// Loads `page` and asserts the invariants of all pages. Saves a copy as `target/tmp/NAME.html` for inspection.
pub fn load_page(name: &str, page: &str, width: u32) -> PageState {
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension("html"), page).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("page.html");
    fs::write(&file, format!("{page}<script>{}</script>", include_str!("probe.js"))).unwrap();
    let output = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        // Chromium's sandbox cannot start as root, which is how containers run tests.
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", "--dump-dom"])
        .args(["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .arg(format!("--window-size={width},900"))
        .arg(format!("--user-data-dir={}", directory.path().join("profile").display()))
        .arg(&file)
        .output()
        .expect("these tests need Chromium: install `chromium`, or set CHROMIUM to its path");

    let log = String::from_utf8_lossy(&output.stderr);
    let console: Vec<&str> = log.lines().filter(|line| line.contains(":CONSOLE")).collect();
    // The probe's own message shows that console output is captured.
    assert!(matches!(console[..], [line] if line.contains("probed")), "{}: {console:#?}", output.status);
    let dom = String::from_utf8(output.stdout).unwrap();
    let json = dom.rsplit_once("<script type=\"application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let state: PageState = serde_json::from_str(json).unwrap();
    assert_eq!(state.requests, [""; 0]);
    assert_eq!(state.injected_count, 0);
    assert!(!state.has_overflow, "the page is wider than its window");
    for plot in &state.plots {
        assert!(plot.is_drawn && plot.saved_text.contains(&plot.caption), "{plot:?}");
    }
    state
}
