//! The `opsmith` command: one file per subcommand, over the library's public API.

mod arguments;
mod bench;
mod check;
mod compile;
mod completions;
mod expect;
mod number;
mod ops;
mod opt;
mod places;
mod profile;
mod progress;
mod registry;
mod run;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// What a subcommand returns. An error is a refusal, which exits with status 1.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Compiles PyTorch and ONNX models to native code.
#[derive(Parser)]
#[command(name = "opsmith", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Bench(bench::Arguments),
    Compile(compile::Arguments),
    Check(check::Arguments),
    Opt(opt::Arguments),
    Ops(ops::Arguments),
    Registry(registry::Arguments),
    Completions(completions::Arguments),
}

/// Writes to standard output. Use it and not `print!`, which panics on a closed pipe.
fn print(text: impl AsRef<[u8]>) -> Outcome {
    let mut out = io::stdout().lock();
    Ok(out.write_all(text.as_ref()).and_then(|()| out.flush())?)
}

fn main() -> ExitCode {
    // SAFETY: this installs no handler. A write beyond `ulimit -f` then fails like any other.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => run::main(arguments),
        Command::Bench(arguments) => bench::main(arguments),
        Command::Compile(arguments) => compile::main(arguments),
        Command::Check(arguments) => check::main(arguments),
        Command::Opt(arguments) => opt::main(arguments),
        Command::Ops(arguments) => ops::main(arguments),
        Command::Registry(arguments) => registry::main(arguments),
        Command::Completions(arguments) => completions::main(arguments),
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` has all that it wants.
    if (error.downcast_ref::<io::Error>()).is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    // If standard error is gone too, only the status is left to tell.
    let _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}
