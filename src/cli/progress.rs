//! The progress bar of a long compilation.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use opsmith::Options;

/// A compilation that ends sooner than this shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Runs `work` with options that report to a bar, if standard error is a terminal.
pub fn with_bar<T>(options: Options, work: impl FnOnce(&Options) -> T) -> T {
    if !io::stderr().is_terminal() {
        return work(&options);
    }
    let style = |template| ProgressStyle::with_template(template).expect("the template is valid");
    let waiting = style("{spinner} {elapsed:>3} {msg}");
    let counting = style("{spinner} {elapsed:>3} {msg} {bar:30} {pos}/{len}");
    let bar = ProgressBar::hidden().with_style(waiting.clone());
    bar.set_message("reading");
    let shared = bar.clone();
    let options = options.on_progress(move |stage, done, total| {
        shared.set_style(if total == 0 { &waiting } else { &counting }.clone());
        shared.set_length(total as u64);
        shared.set_position(done as u64);
        shared.set_message(stage.to_owned());
    });
    thread::scope(|scope| {
        let (working, ended) = mpsc::channel::<()>();
        let goes_on = move |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        scope.spawn(move || {
            if goes_on(PATIENCE) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(TICK) {
                    bar.tick();
                }
                bar.finish_and_clear();
            }
        });
        let result = work(&options);
        drop(working);
        result
    })
}
