//! ONNX files: the reader, the conversion to torch ops, and the entries.

use opsmith::dialect::Module;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = opsmith_fuzz::with_file(bytes, |path| opsmith::fuzzing::lower(Module::load(path)?));
});

fn main() {
    opsmith_fuzz::run();
}
