//! `opsmith ops`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use opsmith::{files, registry};

use crate::{Outcome, print};

/// List PyTorch's ops, or show one's schema, traits and variants and whether it lowers
#[derive(clap::Args)]
pub struct Arguments {
    /// An op, such as aten.relu or add.Tensor
    name: Option<String>,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    /// Write files that describe the ops
    #[arg(long, value_name = "KIND", requires = "output", conflicts_with_all = ["name", "json"])]
    emit: Option<Emit>,
    /// The folder that --emit writes to
    #[arg(short, long, value_name = "DIR", requires = "emit")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// TorchOps.td and TorchBase.td, for mlir-tblgen
    Ods,
    /// ops.md, the op reference
    Markdown,
}

pub fn main(arguments: Arguments) -> Outcome {
    if let (Some(kind), Some(folder)) = (arguments.emit, &arguments.output) {
        return emit(kind, folder);
    }
    let ops = match &arguments.name {
        Some(name) => registry::find(name)?,
        None => registry::ops(),
    };
    if arguments.json {
        return print(serde_json::to_string_pretty(&ops)? + "\n");
    }
    if arguments.name.is_some() {
        let blocks: Vec<_> = ops.iter().map(|op| format!("{op}\n")).collect();
        return print(blocks.join("\n"));
    }
    let mut text = String::new();
    for op in &ops {
        text += &format!("{:<8}{}\n", if op.lowers { "lowers" } else { "-" }, op.name);
    }
    let count = ops.iter().filter(|op| op.lowers).count();
    print(
        text + &format!(
            "{count} of {} ops lower (PyTorch {})\n",
            ops.len(),
            registry::PYTORCH_VERSION
        ),
    )
}

fn emit(kind: Emit, folder: &Path) -> Outcome {
    let texts = match kind {
        Emit::Ods => registry::ods(),
        Emit::Markdown => vec![("ops.md", registry::reference())],
    };
    fs::create_dir_all(folder).map_err(|cause| format!("{}: {cause}", folder.display()))?;
    for (name, text) in texts {
        files::write_atomically(folder.join(name), |out| out.write_all(text.as_bytes()))?;
    }
    Ok(())
}
