//! `opsmith completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Outcome, print};

/// Print a script that completes opsmith's commands in a shell
#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn main(Arguments { shell }: Arguments) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut crate::Arguments::command(),
        "opsmith",
        &mut script,
    );
    print(script)
}
