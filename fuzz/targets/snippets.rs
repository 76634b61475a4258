//! The small languages, chosen by the first byte: pickles, size formulas and guards, op schemas,
//! and pass pipelines.

use opsmith_codegen::schema::Schema;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((language, rest)) = bytes.split_first() else {
        return;
    };
    match (language, str::from_utf8(rest)) {
        (b'k', _) => opsmith::fuzzing::pickle(rest),
        (b'f', Ok(text)) => opsmith::fuzzing::formula(text),
        (b's', Ok(text)) => {
            if let Ok(schema) = text.parse::<Schema>() {
                let printed = schema.to_string();
                let again = printed.parse::<Schema>().expect("what is printed parses");
                assert_eq!(again.to_string(), printed);
            }
        }
        (b'p', Ok(text)) => drop(opsmith::Opt::default().add_pipeline(text).map(drop)),
        _ => {}
    }
});

fn main() {
    opsmith_fuzz::run();
}
