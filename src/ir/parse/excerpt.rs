//! The line of source, with a caret, that goes under an error.

use opsmith_runtime::Error;

/// How many bytes to show on either side of the caret. A line of hex may run to megabytes.
const REACH: usize = 100;

/// Adds the line and a caret to an error that starts with a place in `file`, whose text is given.
pub(crate) fn show_source(error: Error, text: &str, file: &str) -> Error {
    match excerpt(&error.to_string(), text, file) {
        Some(excerpt) => error.note(excerpt),
        None => error,
    }
}

fn excerpt(message: &str, text: &str, file: &str) -> Option<String> {
    let mut place = message.strip_prefix(file)?.strip_prefix(':')?.split(':');
    let mut from_zero = || place.next()?.parse::<usize>().ok()?.checked_sub(1);
    let (line, column) = (from_zero()?, from_zero()?);
    let line = text.trim_start_matches('\u{feff}').lines().nth(line)?;
    let (before, after) = line.split_at_checked(column)?;
    let start = before.floor_char_boundary(before.len().saturating_sub(REACH));
    let end = after.floor_char_boundary(REACH);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    let printable = |text: &str| text.replace(char::is_control, " ");
    let before = printable(&format!("{}{}", dots(start > 0), &before[start..]));
    let after = printable(&format!("{}{}", &after[..end], dots(end < after.len())));
    Some(format!(
        "{before}{after}\n{}^",
        " ".repeat(before.chars().count())
    ))
}
