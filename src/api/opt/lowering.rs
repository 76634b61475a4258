//! The steps of `opt` that need MLIR proper.

pub(super) use implementation::{read_bytecode, read_upstream, to_llvm, to_tensors};

/// A dialect of whole tensors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Linalg,
    Tosa,
    StableHlo,
}

#[cfg(feature = "mlir")]
mod implementation {
    use std::ops::Range;

    use opsmith_runtime::Result;

    use super::Form;
    use crate::api::model::{Emit, Model, Options, Pipeline};
    use crate::back::mlir::{self, Abi, Dialect, TextOptions};
    use crate::back::threads::on_large_stack;
    use crate::front::{lower, passes};
    use crate::ir::Module;

    /// A part of `text`, checked by MLIR and as MLIR prints it.
    pub fn read_upstream(text: &str, part: Range<usize>, file: &str) -> Result<String> {
        // Blank lines keep the file's own line numbers.
        let padded = "\n".repeat(text[..part.start].lines().count())
            + text[part].trim_start_matches('\u{feff}');
        on_large_stack(|| mlir::reprint(&padded)).map_err(|fault| fault.at(file))
    }

    pub fn read_bytecode(bytes: &[u8]) -> Result<String> {
        on_large_stack(|| mlir::bytecode_as_text(bytes))
    }

    pub fn to_tensors(module: &mut Module, form: Form, has_locations: bool) -> Result<String> {
        let dialect = match form {
            Form::Linalg => Dialect::Linalg,
            Form::Tosa => Dialect::Tosa,
            Form::StableHlo => Dialect::StableHlo,
        };
        let options = TextOptions {
            has_locations,
            ..TextOptions::default()
        };
        on_large_stack(|| {
            let function = passes::pipeline::prepare(module, None, None, &|_, _| None)?;
            let name = module
                .symbol_name(function)
                .filter(|name| mlir::check_function_name(name).is_ok());
            let (graph, name) = (lower::lower(module, function)?, name.unwrap_or("forward"));
            Ok(mlir::text(graph, name, dialect, options)?.text)
        })
    }

    pub fn to_llvm(text: &str, file: &str) -> Result<String> {
        // As with MLIR's own passes, the function keeps its name and takes memref descriptors.
        let entry = on_large_stack(|| mlir::Foreign::parse(&text.into(), None, None));
        let name = entry.map_err(|fault| fault.at(file))?.name;
        let mut options = Options::new()
            .pipeline(Pipeline::Reference)
            .abi(Abi::Memref);
        if mlir::check_function_name(&name).is_ok() {
            options = options.function_name(name);
        }
        let bytes = Model::parse(text, file)?.emit(Emit::LlvmDialect, &options)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[cfg(not(feature = "mlir"))]
mod implementation {
    use std::ops::Range;

    use super::Form;
    use crate::ir::Module;
    use opsmith_runtime::{Result, bail};

    pub fn read_upstream(_: &str, _: Range<usize>, file: &str) -> Result<String> {
        bail!("{file}: reading upstream dialects needs opsmith's `mlir` feature")
    }

    pub fn read_bytecode(_: &[u8]) -> Result<String> {
        bail!("reading MLIR bytecode needs opsmith's `mlir` feature")
    }

    pub fn to_tensors(_: &mut Module, _: Form, _: bool) -> Result<String> {
        bail!("lowering to linalg, TOSA or StableHLO needs opsmith's `mlir` feature")
    }

    pub fn to_llvm(_: &str, _: &str) -> Result<String> {
        bail!("lowering to LLVM needs opsmith's `mlir` feature")
    }
}
