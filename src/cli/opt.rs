//! `opsmith opt`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use opsmith::{Opt, files};

use crate::{Outcome, places};

/// Run passes over MLIR text, in the order given
#[derive(Args)]
pub struct Arguments {
    /// A file in the torch, onnx or upstream dialects, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Treat each part between `// -----` lines as a file of its own
    #[arg(long)]
    split_input_file: bool,
    /// Print every op in the generic form
    #[arg(long)]
    mlir_print_op_generic: bool,
    /// Print every op's location
    #[arg(long)]
    mlir_print_debuginfo: bool,
    /// Print the IR to standard error after each pass
    #[arg(long)]
    mlir_print_ir_after_all: bool,
    /// Print the IR to standard error when a pass fails
    #[arg(long)]
    mlir_print_ir_after_failure: bool,
    /// Accepted for torch-mlir-opt's sake: any op is read in the generic form
    #[arg(long, hide = true)]
    allow_unregistered_dialect: bool,
    #[command(flatten)]
    passes: Passes,
}

const PIPELINE: &str = "pass-pipeline";

/// One flag for each pass. Their order matters, which a derived struct would lose.
struct Passes(Opt);

impl Args for Passes {
    fn augment_args(command: Command) -> Command {
        let flag = |name| {
            Arg::new(name)
                .long(name)
                .action(ArgAction::Append)
                .help_heading("Passes")
        };
        let passes = Opt::passes().map(|(name, summary)| {
            let flag = flag(name).help(summary).value_name("OPTIONS");
            flag.num_args(0..=1)
                .require_equals(true)
                .default_missing_value("")
        });
        let pipeline = flag(PIPELINE).value_name("PIPELINE");
        command
            .args(passes)
            .arg(pipeline.help("Passes in MLIR's notation: builtin.module(inline,cse)"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Passes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for name in Opt::passes().map(|pass| pass.0).chain([PIPELINE]) {
            let positions = matches.indices_of(name).into_iter().flatten();
            let values = matches.get_many::<String>(name).into_iter().flatten();
            given.extend(
                positions
                    .zip(values)
                    .map(|(position, value)| (position, name, value)),
            );
        }
        given.sort();
        let mut opt = Opt::default();
        for (_, name, value) in given {
            let added = match name {
                PIPELINE => opt.add_pipeline(value),
                _ => opt.add_pass(&format!("{name}={value}")),
            };
            added.map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, error))?;
        }
        Ok(Self(opt))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|passes| *self = passes)
    }
}

/// A writer that keeps its own error, which tells a closed pipe from a refusal.
struct Watched<W> {
    inner: W,
    error: Option<io::Error>,
}

impl<W> Watched<W> {
    fn keep(&mut self, error: io::Error) -> io::Error {
        let kind = error.kind();
        if kind != io::ErrorKind::Interrupted {
            self.error = Some(error);
        }
        kind.into()
    }
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).map_err(|error| self.keep(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush().map_err(|error| self.keep(error))
    }
}

pub fn main(arguments: Arguments) -> Outcome {
    let Passes(mut opt) = arguments.passes;
    opt.split_input_file = arguments.split_input_file;
    opt.print_generic = arguments.mlir_print_op_generic;
    opt.print_locations = arguments.mlir_print_debuginfo;
    opt.print_after_all = arguments.mlir_print_ir_after_all;
    opt.print_after_failure = arguments.mlir_print_ir_after_failure;

    let (name, bytes) = match arguments.file.to_str() {
        Some("-") => {
            let mut bytes = Vec::new();
            let read = io::Read::read_to_end(&mut io::stdin(), &mut bytes);
            ("<stdin>".to_owned(), read.map(|_| bytes))
        }
        _ => (
            arguments.file.display().to_string(),
            std::fs::read(&arguments.file),
        ),
    };
    let bytes = bytes.map_err(|error| format!("{name}: {error}"))?;
    let text = &*Opt::as_text(&bytes).map_err(|cause| {
        let advice = "`compile --emit torch` makes MLIR text from a model";
        format!("{name}: this is not MLIR text: {cause}\n{advice}")
    })?;

    if arguments.output.as_os_str() != "-" {
        let input = match arguments.file.to_str() {
            Some("-") => Path::new("/dev/stdin"),
            _ => &arguments.file,
        };
        // Even with no pass, its comments and locations would be lost.
        places::check_apart(&arguments.output, input, "the input")?;
        let mut outcome = Ok(());
        let written = files::write_atomically(&arguments.output, |mut out| {
            outcome = opt.run(text, &name, &mut out, &mut io::stderr());
            outcome.clone().map_err(io::Error::other)
        });
        return Ok(outcome.and(written)?);
    }
    let mut out = Watched {
        inner: io::stdout().lock(),
        error: None,
    };
    let outcome = opt.run(text, &name, &mut out, &mut io::stderr());
    match out.error {
        Some(error) => Err(error.into()),
        None => Ok(outcome?),
    }
}
