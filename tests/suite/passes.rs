//! Runs each file in tests/passes through `opt`, and compares the result with its snapshot.
//!
//! A file's first line is `// RUN:` and its flags. `// -----` parts it into cases. A case with
//! `// error: text` on one of its lines must fail at that line, with that text in the message.
//! `PASS_TEST=name` runs only the files with that in their name.

use std::fs;
use std::path::Path;

use opsmith::Opt;

fn configured(flags: &str) -> Opt {
    let mut opt = Opt::default();
    for flag in flags.split_whitespace() {
        match flag.trim_start_matches('-') {
            "split-input-file" => {}
            "mlir-print-op-generic" => opt.print_generic = true,
            "mlir-print-debuginfo" => opt.print_locations = true,
            pass => drop(opt.add_pass(pass).unwrap()),
        }
    }
    opt
}

pub fn run(opt: &Opt, text: &str, file: &str) -> Result<String, String> {
    let mut output = Vec::new();
    match opt.run(text, file, &mut output, &mut std::io::sink()) {
        Ok(()) => Ok(String::from_utf8(output).unwrap()),
        Err(error) => Err(error.to_string()),
    }
}

/// What we print must read back as itself, in the custom form and by way of the generic one.
fn assert_round_trips(printed: &str, file: &str) {
    let reprint = |flags, text: &str| {
        run(&configured(flags), text, "output").unwrap_or_else(|error| panic!("{file}: {error}"))
    };
    let custom = reprint("", printed);
    assert_eq!(reprint("", &custom), custom, "{file}");
    assert_eq!(
        reprint("", &reprint("--mlir-print-op-generic", printed)),
        custom,
        "{file}"
    );
}

/// The output of every case that must succeed.
fn check(text: &str, file: &str) -> String {
    let flags = text
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("// RUN:"));
    let opt = configured(flags.unwrap_or_else(|| panic!("{file} must start with `// RUN:`")));
    let (mut outputs, mut lines_before) = (Vec::new(), 0);
    for case in text.split("// -----\n") {
        // Blank lines keep the file's own line numbers.
        let padded = "\n".repeat(lines_before) + case;
        lines_before += case.lines().count() + 1;
        let mut lines = (1..).zip(padded.lines());
        let expected =
            lines.find_map(|(number, line)| Some((number, line.split_once("// error: ")?.1)));
        match (run(&opt, &padded, file), expected) {
            (Ok(printed), None) => {
                assert_round_trips(&printed, file);
                outputs.push(printed);
            }
            (Ok(_), Some((line, message))) => panic!("{file}:{line}: no error `{message}`"),
            (Err(error), None) => panic!("{error}"),
            (Err(error), Some((line, message))) => {
                let first = error.lines().next().unwrap();
                let is_expected =
                    first.starts_with(&format!("{file}:{line}:")) && first.contains(message);
                assert!(
                    is_expected,
                    "{file}:{line}: expected `{message}`, found:\n{error}"
                );
            }
        }
    }
    outputs.join("// -----\n")
}

#[test]
fn pass_files_match_their_snapshots() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let wanted = std::env::var("PASS_TEST").unwrap_or_default();
    let mut files: Vec<String> = (fs::read_dir(&folder).unwrap())
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|file| file.ends_with(".mlir") && file.contains(&wanted))
        .collect();
    files.sort();
    assert!(!files.is_empty());

    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(folder.join("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let _bound = settings.bind_to_scope();
    // One file's failure must not hide another's.
    files.retain(|file| {
        let test = || {
            let output = check(&fs::read_to_string(folder.join(file)).unwrap(), file);
            if !output.is_empty() {
                insta::assert_snapshot!(file.trim_end_matches(".mlir"), output);
            }
        };
        std::panic::catch_unwind(test).is_err()
    });
    assert!(files.is_empty(), "these failed: {files:?}");
}
