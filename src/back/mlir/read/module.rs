//! Text from any producer, as a module of linalg on tensors.

use std::io::Write;

use melior::ir::Module;
use melior::ir::operation::{OperationLike, OperationRef};
use opsmith_runtime::{Error, Result, bail};

use super::values::{resource_fault, resources, splat_fault};
use super::{child, tm_tensor, tosa};
use crate::back::mlir::instance::{Instance, name_of, nested, place_of};

const DIALECTS: [&str; 11] = [
    "affine",
    "arith",
    "cf",
    "complex",
    "func",
    "index",
    "linalg",
    "math",
    "ml_program",
    "scf",
    "tensor",
];

/// The `tm_tensor` ops that stay as they are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kept {
    None,
    /// Sorting and attention, for which the loop IR has better ways than their plain loops.
    Algorithms,
}

fn parse<'c>(instance: &'c Instance, text: &str) -> Result<Module<'c>> {
    match tm_tensor::in_generic_form(text)? {
        None => instance.parse_foreign(text),
        Some(text) => {
            instance.context().set_allow_unregistered_dialects(true);
            instance.parse_foreign(&text)
        }
    }
}

/// Refuses text that MLIR's parser does not survive. Some ops report a typo, and then crash on it.
pub(super) fn rehearse(instance: &Instance, text: &str) -> Result<()> {
    const SURVIVED: &str = "\u{1}";
    let answer = child::answer(text.len(), |mut parent| {
        if let Ok(mut parent) = parent.try_clone() {
            instance.watch_errors(move |error| _ = writeln!(parent, "{error}"));
        }
        _ = parse(instance, text);
        _ = parent.write_all(SURVIVED.as_bytes());
    });
    match answer {
        Ok(errors) if !errors.ends_with(SURVIVED) => match errors.lines().next() {
            Some(first) => Err(Error::new(first)),
            None => bail!("MLIR's parser crashes on this text, or does not end"),
        },
        // Sound text still runs in a host that may not fork.
        _ => Ok(()),
    }
}

/// The module with its TOSA and `tm_tensor` ops lowered, and whether it had any.
pub(crate) fn lowered<'c>(
    instance: &'c Instance,
    text: &str,
    kept: Kept,
) -> Result<(Module<'c>, bool)> {
    let mut module = parse(instance, text)?;
    // Before a pass may fold a constant.
    let resources = resources(text);
    check(&module, |operation| {
        let mut values = ["value", "values"]
            .into_iter()
            .filter_map(|key| operation.attribute(key).ok());
        values.find_map(|value| resource_fault(value, &resources).or_else(|| splat_fault(value)))
    })?;
    let names: Vec<_> = nested(module.as_operation())
        .into_iter()
        .map(name_of)
        .collect();
    let [has_tosa, has_tm_tensor] =
        ["tosa.", "tm_tensor."].map(|dialect| names.iter().any(|it| it.starts_with(dialect)));
    if has_tm_tensor {
        tm_tensor::expand(instance, &module, kept == Kept::Algorithms)?;
        instance.run(&mut module, "")?;
    }
    if has_tosa {
        tosa::lower(instance, &mut module)?;
    }
    Ok((module, has_tosa || has_tm_tensor))
}

fn check(
    module: &Module<'_>,
    fault: impl Fn(OperationRef<'_, '_>) -> Option<String>,
) -> Result<()> {
    for operation in nested(module.as_operation()).into_iter().skip(1) {
        match fault(operation).map(|fault| (fault, place_of(operation))) {
            Some((fault, place)) if place.is_empty() => return Err(Error::new(fault)),
            Some((fault, place)) => return Err(Error::new(format!("{place}: {fault}"))),
            None => {}
        }
    }
    Ok(())
}

/// Refuses ops that reach memory or the outside directly.
pub(super) fn check_dialects(module: &Module<'_>) -> Result<()> {
    check(module, |operation| {
        let name = name_of(operation);
        match name.split('.').next().unwrap_or_default() {
            // MLIR 22 bufferizes it as if it did not read its operand, and may store garbage.
            _ if name.starts_with("ml_program.global_store") => Some(format!(
                "{name} is not supported: pass the state in and out instead"
            )),
            known if DIALECTS.contains(&known) => None,
            "tosa" => Some(format!("MLIR cannot lower this {name} to linalg")),
            _ => Some(format!("{name} is not an op of linalg on tensors")),
        }
    })
}

/// Any text in upstream dialects, verified and as MLIR prints it.
pub(crate) fn reprint(text: &str) -> Result<String> {
    let instance = Instance::new();
    rehearse(&instance, text)?;
    Ok(parse(&instance, text)?.as_operation().to_string())
}
