//! `opsmith registry`.

use std::path::PathBuf;

use clap::Subcommand;
use opsmith::registry::{self, ExportOptions};

use crate::{Outcome, print};

/// Export a PyTorch's op registry, or compare two
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Write the registry of an installed PyTorch
    Export {
        /// The Python that has it
        #[arg(long, value_name = "EXE", default_value = "python3")]
        python: PathBuf,
        /// A module or .py file that registers torch.library ops; may be repeated
        #[arg(long = "import", value_name = "MODULE")]
        imports: Vec<String>,
        /// Leave out PyTorch's own ops, as an extension does
        #[arg(long, requires = "imports")]
        custom_only: bool,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
    /// List the ops added, removed and changed, and the entries that each affects
    Diff {
        /// A pytorch.yaml, or its folder
        old: PathBuf,
        /// Another
        new: PathBuf,
    },
}

pub fn main(Arguments { action }: Arguments) -> Outcome {
    print(match action {
        Action::Export {
            python,
            imports,
            custom_only,
            output,
        } => {
            let mut options = ExportOptions::default();
            options.python = python;
            options.imports = imports;
            options.custom_only = custom_only;
            registry::export(&output, &options)?
        }
        Action::Diff { old, new } => registry::diff(&old, &new)?,
    })
}
