//! Linalg, `tm_tensor` and TOSA, as text or bytecode: the readers, the raising and the schedule.

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use opsmith::{Emit, Model, Options};

fuzz_target!(|bytes: &[u8]| {
    let _ = opsmith_fuzz::with_file(bytes, |path| {
        Model::load(path)?.emit(Emit::Plan, &Options::new())
    });
});

/// `text` with one of its words or numbers in the place of another, once or throughout.
fn reworded(text: &str, seed: usize) -> Option<String> {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let mut words: Vec<&[u8]> = text
        .as_bytes()
        .chunk_by(|a, b| kind(a) == kind(b))
        .collect();
    let place = (seed >> 3).checked_rem(words.len())?;
    let old = words[place];
    let mut alike = words.clone();
    alike.retain(|word| kind(&word[0]) == kind(&old[0]));
    alike.extend(["0", "1", "?", "4294967296"].map(str::as_bytes));
    let new = alike[(seed >> 17) % alike.len()];
    for (other, word) in words.iter_mut().enumerate() {
        if other == place || (seed & 4 == 0 && *word == old) {
            *word = new;
        }
    }
    String::from_utf8(words.concat()).ok()
}

// MLIR's verifier refuses nearly every change to single bytes.
fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let text = str::from_utf8(&data[..size]).ok().filter(|_| seed & 3 != 0);
    match text.and_then(|text| reworded(text, seed as usize)) {
        Some(text) if text.len() <= most => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => fuzzer_mutate(data, size, most),
    }
});

fn main() {
    opsmith_fuzz::run();
}
