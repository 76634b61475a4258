//! Running passes by name over MLIR text, as `opsmith opt` does.

mod lowering;

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use opsmith_runtime::{Error, Result, bail, error, files};

use self::lowering::Form;
use crate::api::dialect;
use crate::front::import;
use crate::front::passes::{PASSES, Pass, PassOptions};
use crate::ir::{self, Module, PrintOptions};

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
    steps: Vec<Step>,
    /// Treats each part between `// -----` lines as a file of its own.
    pub split_input_file: bool,
    /// Prints every torch and onnx op in MLIR's generic form.
    pub print_generic: bool,
    /// Prints the location of every torch and onnx op, and of those that they are lowered to.
    pub print_locations: bool,
    /// Logs the IR after each pass.
    pub print_after_all: bool,
    /// Logs the IR as a failing pass left it.
    pub print_after_failure: bool,
}

#[derive(Clone)]
enum Step {
    Torch(&'static Pass, PassOptions),
    ToTensors(Form),
    ToLlvm,
}

impl Step {
    fn all() -> impl Iterator<Item = Self> {
        let torch = PASSES
            .iter()
            .map(|pass| Self::Torch(pass, PassOptions::default()));
        let forms = [Form::Linalg, Form::Tosa, Form::StableHlo].map(Self::ToTensors);
        torch.chain(forms).chain([Self::ToLlvm])
    }

    fn name(&self) -> &'static str {
        self.describe().0
    }

    fn describe(&self) -> (&'static str, &'static str) {
        match self {
            Self::Torch(pass, _) => (pass.name, pass.summary),
            Self::ToTensors(Form::Linalg) => (
                "convert-torch-to-linalg",
                "Lower the entry function to linalg on tensors",
            ),
            Self::ToTensors(Form::Tosa) => {
                ("convert-torch-to-tosa", "Lower the entry function to TOSA")
            }
            Self::ToTensors(Form::StableHlo) => (
                "convert-torch-to-stablehlo",
                "Lower the entry function to StableHLO",
            ),
            Self::ToLlvm => (
                "linalg-to-llvm",
                "Lower linalg on tensors to the LLVM dialect",
            ),
        }
    }
}

/// A program between two passes.
enum Stage {
    Torch(Box<Module>),
    /// Text in upstream dialects, which only MLIR proper reads.
    Upstream(String),
}

impl Opt {
    /// Each pass's name and a line about it.
    pub fn passes() -> impl Iterator<Item = (&'static str, &'static str)> {
        Step::all().map(|step| step.describe())
    }

    /// A file's bytes as the text that [`run`](Self::run) takes. MLIR's bytecode is printed as text.
    pub fn as_text(bytes: &[u8]) -> Result<Cow<'_, str>> {
        match import::is_bytecode(bytes) {
            true => lowering::read_bytecode(bytes).map(Cow::Owned),
            false => files::as_text(bytes).map(Cow::Borrowed),
        }
    }

    /// Appends a pass: `name`, or `name=legal-ops=aten.a,aten.b` to keep those ops whole.
    pub fn add_pass(&mut self, pass: &str) -> Result<&mut Self> {
        let (name, settings) = pass.split_once('=').unwrap_or((pass, ""));
        let Some(mut step) = Step::all().find(|step| step.name() == name) else {
            let closest = Self::passes().min_by_key(|pass| strsim::levenshtein(pass.0, name));
            bail!(
                "no pass `{name}`; closest is `{}`",
                closest.unwrap_or_default().0
            );
        };
        for setting in settings.split_whitespace() {
            let (Some(("legal-ops" | "backend-legal-ops", names)), Step::Torch(_, options)) =
                (setting.split_once('='), &mut step)
            else {
                bail!("{name}: no option `{setting}`; decomposition takes `legal-ops=OP,OP`");
            };
            for name in names.split(',').filter(|name| !name.is_empty()) {
                options.keep(name)?;
            }
        }
        self.steps.push(step);
        Ok(self)
    }

    /// Appends the passes of a pipeline in MLIR's notation:
    /// `builtin.module(inline,func.func(cse,torch-decompose-complex-ops{legal-ops=aten.t}))`.
    pub fn add_pipeline(&mut self, pipeline: &str) -> Result<&mut Self> {
        let mut rest = pipeline;
        while let Some(start) = rest.find(|c: char| !c.is_whitespace() && !",)".contains(c)) {
            rest = &rest[start..];
            let (name, after) =
                rest.split_at(rest.find(['(', ')', '{', ',']).unwrap_or(rest.len()));
            rest = match (name.trim(), after.split_at_checked(1)) {
                // Every pass goes over the whole module, so what it is nested in does not matter.
                ("builtin.module" | "func.func" | "any", Some(("(", inner))) => inner,
                (name, Some(("{", after))) => {
                    let Some((settings, after)) = after.split_once('}') else {
                        bail!("the options of `{name}` lack their `}}`");
                    };
                    self.add_pass(&format!("{name}={settings}"))
                        .map(|_| after)?
                }
                (name, _) => self.add_pass(name).map(|_| after)?,
            };
        }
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
        let mut faults = Vec::new();
        for (index, part) in self.parts(text).into_iter().enumerate() {
            if index > 0 {
                writeln!(output, "{SEPARATOR}").map_err(unwritable)?;
            }
            match self.transform(text, part, file, log) {
                Ok(stage) => self.print(&stage, output)?,
                Err(fault) => faults.push(fault),
            }
        }
        faults
            .into_iter()
            .reduce(|all, fault| all.note(fault))
            .map_or(Ok(()), Err)
    }

    /// Runs the passes on `module`, which they must leave in the torch dialect.
    fn rewrite(&self, module: Module) -> Result<Module> {
        let mut stage = Stage::Torch(Box::new(module));
        for step in &self.steps {
            apply(step, &mut stage, "the module", false)?;
        }
        match stage {
            Stage::Torch(module) => Ok(*module),
            Stage::Upstream(_) => {
                bail!("these passes leave the torch dialect: run them with `Opt`")
            }
        }
    }

    fn parts(&self, text: &str) -> Vec<Range<usize>> {
        let (mut parts, mut start, mut offset) = (Vec::new(), 0, 0);
        for line in text
            .split_inclusive('\n')
            .take_while(|_| self.split_input_file)
        {
            if line.trim() == SEPARATOR {
                parts.push(start..offset);
                start = offset + line.len();
            }
            offset += line.len();
        }
        parts.push(start..text.len());
        parts
    }

    fn print(&self, stage: &Stage, output: &mut dyn Write) -> Result<()> {
        let options = PrintOptions {
            generic: self.print_generic,
            locations: self.print_locations,
        };
        match stage {
            Stage::Torch(module) => module.write(output, options),
            Stage::Upstream(text) => writeln!(output, "{}", text.trim_end()),
        }
        .map_err(unwritable)
    }

    fn transform(
        &self,
        text: &str,
        part: Range<usize>,
        file: &str,
        log: &mut dyn Write,
    ) -> Result<Stage> {
        let mut stage = match ir::parse_part(text, part.clone(), file) {
            Ok(module) => Stage::Torch(Box::new(module)),
            Err(fault) if ir::is_torch_text(&text[part.clone()]) => return Err(fault),
            Err(_) => Stage::Upstream(lowering::read_upstream(text, part, file)?),
        };
        for step in &self.steps {
            let outcome = apply(step, &mut stage, file, self.print_locations);
            if self.print_after_all || (self.print_after_failure && outcome.is_err()) {
                let failed = if outcome.is_err() { " Failed" } else { "" };
                writeln!(
                    log,
                    "// -----// IR Dump After {}{failed} //----- //",
                    step.name()
                )
                .map_err(unwritable)?;
                self.print(&stage, log)?;
            }
            outcome.map_err(|fault| ir::show_source(fault, text, file))?;
        }
        Ok(stage)
    }
}

impl dialect::Module {
    /// Runs passes that stay in the torch dialect, written as for [`Opt::add_pipeline`]. A failure
    /// leaves the module as it was.
    pub fn run_passes(&mut self, pipeline: &str) -> Result<()> {
        self.0 = Opt::default()
            .add_pipeline(pipeline)?
            .rewrite(self.0.clone())?;
        Ok(())
    }
}

fn apply(step: &Step, stage: &mut Stage, file: &str, locations: bool) -> Result<()> {
    let name = step.name();
    let text = match (step, &mut *stage) {
        (Step::Torch(pass, options), Stage::Torch(module)) => {
            (pass.run)(module, options)?;
            return ir::verify(module)
                .map_err(|fault| fault.note(format_args!("--{name} left the IR invalid")));
        }
        (Step::ToTensors(Form::Linalg), Stage::Upstream(_)) => return Ok(()),
        (Step::Torch(..) | Step::ToTensors(_), Stage::Upstream(_)) => {
            bail!("{file}: --{name} works on the torch and onnx dialects, not on upstream ones")
        }
        (Step::ToTensors(form), Stage::Torch(module)) => {
            lowering::to_tensors(module, *form, locations)?
        }
        (Step::ToLlvm, Stage::Torch(module)) => match module.to_string() {
            text if ir::is_torch_text(&text) => {
                bail!("{file}: --{name} needs --convert-torch-to-linalg first")
            }
            text => lowering::to_llvm(&text, file)?,
        },
        (Step::ToLlvm, Stage::Upstream(text)) => lowering::to_llvm(text, file)?,
    };
    *stage = Stage::Upstream(text);
    Ok(())
}

fn unwritable(cause: std::io::Error) -> Error {
    error!("cannot write the output: {cause}")
}
