//! The two output streams, the progress bar and the signals.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use essaim::{Error, Progress};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// No progress is shown until a run has lasted this long.
const PROGRESS_DELAY: Duration = Duration::from_millis(300);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// The time between progress lines if the standard error is not a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
const BAR_RESOLUTION: f64 = 1000.0;

/// Writes `text` to the standard output. A broken pipe, as after `head`, is not an error.
pub fn print_text(text: &str) -> Result<(), Error> {
    let mut output = io::stdout().lock();
    match output.write_all(replace_control_characters(text).as_bytes()).and_then(|()| output.flush()) {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::File { action: "write", path: "the standard output".into(), source })
        }
        _ => Ok(()),
    }
}

/// Writes `label: message` to the standard error. A failure is ignored, since it cannot be reported.
pub fn log_message(label: &str, message: impl Display) {
    io::stderr().write_all(replace_control_characters(&format!("{label}: {message}\n")).as_bytes()).ok();
}

/// Prevents the injection of terminal escape sequences through names in input files.
fn replace_control_characters(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

/// Shows a run's progress and early warnings, and stops it on a signal.
#[derive(Default)]
pub struct ProgressDisplay {
    stop_requested: Option<Arc<AtomicBool>>,
    bar: Option<ProgressBar>,
    last_redraw_time: Duration,
    last_log_time: Duration,
    logged_warning_count: usize,
}

impl ProgressDisplay {
    pub fn create_callback(&mut self) -> impl FnMut(&Progress) -> ControlFlow<()> {
        |progress| {
            for warning in progress.warnings.iter().skip(self.logged_warning_count) {
                self.bar.take().inspect(ProgressBar::finish_and_clear);
                log_message("warning", warning);
                self.logged_warning_count += 1;
            }
            if progress.elapsed >= PROGRESS_DELAY && progress.elapsed.abs_diff(self.last_redraw_time) >= REDRAW_INTERVAL
            {
                self.last_redraw_time = progress.elapsed;
                self.draw_progress(progress);
            }
            // Before the first callback there is no state to save, so the default signal handlers suffice.
            let stop_requested = self.stop_requested.get_or_insert_with(install_signal_handlers);
            if stop_requested.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }

    /// Clears the bar, and returns the number of the run's warnings that were logged.
    pub fn finish(self) -> usize {
        self.logged_warning_count
    }

    fn draw_progress(&mut self, progress: &Progress) {
        let remaining =
            progress.remaining.map(|time| format!(", about {} left", HumanDuration(time))).unwrap_or_default();
        let message = format!("{} for {}{remaining}", progress.stage, HumanDuration(progress.elapsed));
        if io::stderr().is_terminal() {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{bar:30} {msg}").expect("the template is well formed");
                ProgressBar::new(BAR_RESOLUTION as u64).with_style(style)
            });
            bar.set_position((progress.fraction.unwrap_or(0.0) * BAR_RESOLUTION) as u64);
            bar.set_message(message);
        } else if progress.elapsed.abs_diff(self.last_log_time) >= LOG_INTERVAL {
            self.last_log_time = progress.elapsed;
            log_message("progress", message);
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }
}

/// Returns a flag that the first SIGINT or SIGTERM sets. A second SIGINT terminates the process.
fn install_signal_handlers() -> Arc<AtomicBool> {
    let stop_requested = Arc::new(AtomicBool::new(false));
    let registration = flag::register_conditional_default(SIGINT, stop_requested.clone())
        .and_then(|_| flag::register(SIGINT, stop_requested.clone()))
        .and_then(|_| flag::register(SIGTERM, stop_requested.clone()));
    if let Err(error) = registration {
        log_message("warning", format_args!("an interruption will lose the draws since the last checkpoint: {error}"));
    }
    stop_requested
}
