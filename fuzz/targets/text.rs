//! Torch and onnx dialect text: the parser, the printer, the passes and the entries.

use opsmith::dialect::Module;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(module) = Module::parse(text, "input") else {
        return;
    };
    let printed = module.to_string();
    if let Err(error) = Module::parse(&printed, "printed") {
        panic!("what was printed cannot be read: {error}\n{printed}");
    }
    let _ = opsmith::fuzzing::lower(module);
});

fn main() {
    opsmith_fuzz::run();
}
