//! Tells a model's format by its content, and takes it through the front end.

use std::path::Path;
use std::sync::Arc;

use super::{Lowered, Model, Options};
use crate::back::mlir::Foreign;
use crate::error::{Error, Result, bail};
use crate::files::Snapshot;
use crate::front::import::{self, Contents};
use crate::front::passes::{self, PassOptions, pipeline};
use crate::front::{evaluate, lower};
use crate::ir::{self, Module, Op, TensorKind};
use crate::loops::SymInt;

pub(super) enum Source {
    /// Torch or onnx ops, whatever format they came in.
    Torch(Box<Module>),
    /// MLIR text in upstream dialects.
    Upstream(Arc<str>),
}

/// Makes an error start with the model's name, unless its location already does.
pub(super) fn in_model(name: &str) -> impl Fn(Error) -> Error {
    move |error| match error.to_string().starts_with(&format!("{name}:")) {
        true => error,
        false => error.at(name),
    }
}

impl Source {
    pub(super) fn read(file: &Arc<Snapshot>, path: &Path) -> Result<Self> {
        match import::read(file, path)? {
            Contents::Module(module) => Ok(Self::Torch(module)),
            Contents::Text(text) => Self::parse(text, &path.display().to_string()),
        }
    }

    pub(super) fn parse(text: &str, name: &str) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if !ir::is_torch_text(text) {
            return Ok(Self::Upstream(text.into()));
        }
        Ok(Self::Torch(Box::new(ir::parse(text, name)?)))
    }
}

/// A copy of `module` that holds only the entry function, ready to be lowered.
fn prepare(module: &Module, options: &Options) -> Result<(Module, Op)> {
    let input_type = |position: usize, _: &str| {
        let given = options.input_types.get(position)?;
        let size = |size: &Option<usize>| size.map(SymInt::from);
        Some(ir::TensorType::new(
            TensorKind::Value,
            given.shape.iter().map(size),
            given.dtype,
        ))
    };
    let mut module = module.clone();
    passes::onnx::to_torch(&mut module, &input_type, &options.known_inputs)?;
    let function = pipeline::prepare(&mut module, options.entry.as_deref(), &input_type)?;
    Ok((module, function))
}

impl Model {
    pub(super) fn lower(&self, options: &Options) -> Result<Lowered> {
        options.progress.begin("lowering");
        match &self.source {
            Source::Torch(module) => {
                let (prepared, function) = prepare(module, options)?;
                let mut graph = lower::lower(&prepared, function)?;
                let is_entry = |&op: &Op| module.symbol_name(op) == prepared.symbol_name(function);
                if let Some(function) = module.functions().into_iter().find(is_entry) {
                    graph.declared = evaluate::declared_shapes(module, function, &graph);
                }
                Ok(Lowered::Loops(graph))
            }
            Source::Upstream(text) => {
                Foreign::parse(text, options.entry.as_deref()).map(Lowered::Linalg)
            }
        }
    }

    pub(super) fn torch_text(&self, options: &Options) -> Result<Vec<u8>> {
        let Source::Torch(module) = &self.source else {
            bail!("linalg cannot be raised to torch ops");
        };
        let (mut module, function) = prepare(module, options)?;
        pipeline::lower_to_backend_contract(&mut module, &PassOptions::default())?;
        if let Some(name) = &options.function_name {
            module.set_attribute(
                function,
                "sym_name",
                ir::Attribute::String(name.as_str().into()),
            );
        }
        Ok(module.to_string().into_bytes())
    }
}
