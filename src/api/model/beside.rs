//! Reads the file of weights that goes with MLIR text, whose last arguments name them.

use std::path::{Path, PathBuf};

use opsmith_runtime::{Result, bail, error, files};

use crate::back::mlir::{NamedWeights, WEIGHT_ATTRIBUTE};
use crate::front::import::record;
use crate::ir::{Attribute, Builder, Elements, Module, Position, TensorType};

pub(super) fn weights_path(text: &Path) -> PathBuf {
    text.with_extension("weights.safetensors")
}

/// The weights of `text`, which is at `path`, if it names any.
pub(super) fn read(text: &str, path: &Path) -> Result<Option<NamedWeights>> {
    let code = text.rsplit_once("{-#").map_or(text, |(code, _)| code);
    if !code.contains(&format!("{WEIGHT_ATTRIBUTE} = ")) {
        return Ok(None);
    }
    let path = weights_path(path);
    let tensors = record::read_model(&path).and_then(files::tensors_in);
    let tensors = tensors.map_err(|error| error.at(path.display()))?;
    record::require_one_version()?;
    Ok(Some(tensors.into_iter().collect()))
}

/// Turns the arguments that name weights into literals.
pub(super) fn bind(module: &mut Module, weights: &NamedWeights) -> Result<()> {
    for function in module.functions() {
        let body = module.body(function, 0);
        for position in (0..module.arguments(body).len()).rev() {
            let attributes = module.argument_attributes(function, position);
            let Some(name) = attributes.and_then(|it| it.get(WEIGHT_ATTRIBUTE)?.as_str()) else {
                break;
            };
            let data = weights
                .get(name)
                .ok_or_else(|| error!("its weights file has no `{name}`"))?;
            let argument = module.arguments(body)[position];
            let is_as_stored = |ty: &&TensorType| **ty == TensorType::of(ty.kind, data);
            let Some(kind) = module
                .tensor_type(argument)
                .filter(is_as_stored)
                .map(|ty| ty.kind)
            else {
                bail!(
                    "`{name}` in its weights file is not a {}",
                    module.ty(argument)
                );
            };
            let elements = Elements::resource(name, data.clone());
            let literal = Builder::new(module, Position::Start(body)).literal(kind, elements);
            module.replace_uses(argument, literal);
            module.remove_argument(body, position);
            if let Some(Attribute::Array(all)) =
                module.attributes_mut(function).get_mut("arg_attrs")
            {
                all.truncate(position);
            }
        }
    }
    Ok(())
}
