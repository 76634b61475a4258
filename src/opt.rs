//! Running passes by name over MLIR text, as `opsmith opt` does.

use std::io::Write;
use std::ops::Range;

use crate::error::{Result, bail, error};
use crate::ir::{self, Module, PrintOptions};
use crate::passes::{PASSES, Pass, PassOptions};

/// The line that parts a file into cases.
const SEPARATOR: &str = "// -----";

/// A list of passes to run over MLIR text, and how to print the result.
///
/// ```
/// let mut opt = opsmith::Opt::default();
/// opt.add_pass("dce")?;
/// let mut text = Vec::new();
/// let source = "func.func @f() {\n %0 = torch.constant.int 1\n return\n}";
/// opt.run(source, "example.mlir", &mut text, &mut std::io::sink())?;
/// assert_eq!(text, b"module {\n  func.func @f() {\n    return\n  }\n}\n");
/// # Ok::<(), opsmith::Error>(())
/// ```
#[derive(Default)]
pub struct Opt {
    passes: Vec<(&'static Pass, PassOptions)>,
    /// Treats each part between `// -----` lines as a file of its own.
    pub split_input_file: bool,
    /// Prints every op in MLIR's generic form.
    pub print_generic: bool,
    /// Prints every op's location.
    pub print_locations: bool,
    /// Logs the IR after each pass.
    pub print_after_all: bool,
    /// Logs the IR as a failing pass left it.
    pub print_after_failure: bool,
}

impl Opt {
    /// Each pass's name and a line about it.
    pub fn passes() -> impl Iterator<Item = (&'static str, &'static str)> {
        PASSES.iter().map(|pass| (pass.name, pass.summary))
    }

    /// Appends a pass: `name`, or `name=legal-ops=aten.a,aten.b` to keep those ops whole.
    pub fn add_pass(&mut self, pass: &str) -> Result<&mut Self> {
        let (name, settings) = pass.split_once('=').unwrap_or((pass, ""));
        let Some(pass) = PASSES.iter().find(|pass| pass.name == name) else {
            let closest = Self::passes().min_by_key(|pass| strsim::levenshtein(pass.0, name));
            bail!(
                "no pass `{name}`; closest is `{}`",
                closest.unwrap_or_default().0
            );
        };
        let mut options = PassOptions::default();
        for setting in settings.split_whitespace() {
            let Some(("legal-ops" | "backend-legal-ops", names)) = setting.split_once('=') else {
                bail!("{name}: no option `{setting}`; the one option is `legal-ops=OP,OP`");
            };
            for name in names.split(',').filter(|name| !name.is_empty()) {
                let id = crate::ops::OpId::lookup(name.strip_prefix("torch.").unwrap_or(name))?;
                options.backend_legal_ops.push(id.name().into());
            }
        }
        self.passes.push((pass, options));
        Ok(self)
    }

    /// Parses `text`, runs the passes and prints the result to `output`.
    ///
    /// Errors name `file`. With [`Self::split_input_file`] every part is tried, and the error
    /// holds each one's fault. The IR between passes goes to `log`.
    pub fn run(
        &self,
        text: &str,
        file: &str,
        output: &mut dyn Write,
        log: &mut dyn Write,
    ) -> Result<()> {
        let parts = if self.split_input_file {
            parts(text)
        } else {
            vec![(0..text.len())]
        };
        let mut faults = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            if index > 0 {
                writeln!(output, "{SEPARATOR}").map_err(unwritable)?;
            }
            match self.transform(text, part, file, log) {
                Ok(module) => module
                    .write(output, self.print_options())
                    .map_err(unwritable)?,
                Err(fault) => faults.push(fault),
            }
        }
        faults
            .into_iter()
            .reduce(|all, fault| all.note(fault))
            .map_or(Ok(()), Err)
    }

    fn print_options(&self) -> PrintOptions {
        PrintOptions {
            generic: self.print_generic,
            locations: self.print_locations,
        }
    }

    fn transform(
        &self,
        text: &str,
        part: Range<usize>,
        file: &str,
        log: &mut dyn Write,
    ) -> Result<Module> {
        let mut module = ir::parse_part(text, part, file)?;
        for (pass, options) in &self.passes {
            let blame = |fault: crate::Error| {
                fault.note(format_args!("--{} left the IR invalid", pass.name))
            };
            let outcome =
                (pass.run)(&mut module, options).and_then(|()| ir::verify(&module).map_err(blame));
            if self.print_after_all || (self.print_after_failure && outcome.is_err()) {
                let failed = if outcome.is_err() { " Failed" } else { "" };
                writeln!(
                    log,
                    "// -----// IR Dump After {}{failed} //----- //",
                    pass.name
                )
                .map_err(unwritable)?;
                module
                    .write(log, self.print_options())
                    .map_err(unwritable)?;
            }
            outcome.map_err(|fault| ir::show_source(fault, text, file))?;
        }
        Ok(module)
    }
}

fn unwritable(cause: std::io::Error) -> crate::Error {
    error!("cannot write the output: {cause}")
}

fn parts(text: &str) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut offset) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if line.trim() == SEPARATOR {
            parts.push(start..offset);
            start = offset + line.len();
        }
        offset += line.len();
    }
    parts.push(start..text.len());
    parts
}
