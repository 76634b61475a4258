//! A model as MLIR text for other compilers, and the file of weights that may go with it.

use std::path::Path;

use opsmith_runtime::{Result, Tensor, bail, files};

use super::Model;
use super::library::check_ours;
use super::lowering::Lowered;
use super::options::{Emit, Options};
use crate::back::mlir::{self, Dialect, TextOptions};
use crate::back::package;
use crate::ir::{Attribute, Module, Op, PrintOptions};

/// The text, and the weights that it takes as its last arguments.
type Text = (String, Vec<Tensor>);

impl Emit {
    fn dialect(self) -> Option<Dialect> {
        match self {
            Self::Linalg => Some(Dialect::Linalg),
            Self::Tosa => Some(Dialect::Tosa),
            Self::StableHlo => Some(Dialect::StableHlo),
            _ => None,
        }
    }

    /// Whether this form is a function over tensors.
    pub(super) fn is_of_tensors(self) -> bool {
        self == Self::Torch || self.dialect().is_some()
    }
}

impl Options {
    fn text_options(&self) -> TextOptions {
        TextOptions {
            has_locations: self.locations,
            skips_checks: self.skips_checks,
            separates_weights: self.separate_weights,
        }
    }

    /// Refuses what only a function over tensors can have.
    pub(super) fn check_compiled(&self) -> Result<()> {
        const FORMS: &str = "torch, linalg, TOSA and StableHLO text";
        if self.locations {
            bail!(InvalidArgument; "only {FORMS} carry source locations");
        } else if self.skips_checks {
            bail!(InvalidArgument; "only {FORMS} can do without run-time checks");
        }
        Ok(())
    }
}

/// `module` as it prints, once the large literals of `function` are arguments if `options` say so.
fn of_torch(mut module: Module, function: Op, options: &Options) -> Result<Text> {
    let (body, mut weights) = (module.body(function, 0), Vec::new());
    for op in (module.walk(body).into_iter()).filter(|_| options.separate_weights) {
        let literal = (module.results(op).first()).and_then(|&value| module.literal(value));
        let data = literal.map(|elements| elements.tensor()).transpose()?;
        let Some(data) = data.filter(mlir::is_large) else {
            continue;
        };
        let position = module.arguments(body).len();
        let argument = module.add_argument(body, module.ty(module.result(op)).clone());
        module.replace_op(op, &[argument]);
        let name = Attribute::string(mlir::weight_name(weights.len()));
        (module.argument_attributes_mut(function, position)).set(mlir::WEIGHT_ATTRIBUTE, name);
        weights.push(data);
    }
    let style = PrintOptions {
        locations: options.locations,
        ..PrintOptions::default()
    };
    Ok((module.display(style).to_string(), weights))
}

/// Whether a safetensors file that starts so has our weights, or none.
fn is_ours(start: &[u8]) -> bool {
    let header = start.get(size_of::<u64>()..).unwrap_or_default();
    header.starts_with(b"{\"weight_") || header.starts_with(b"{}")
}

impl Model {
    pub(super) fn text(&self, kind: Emit, options: &Options) -> Result<Text> {
        let Some(dialect) = kind.dialect() else {
            let (module, function) = self.torch_function(options)?;
            return of_torch(module, function, options);
        };
        let choices = options.text_options();
        match self.lower(options, &format!("{dialect} text"))?.1 {
            Lowered::Linalg(function)
                if dialect == Dialect::Linalg
                    && choices == TextOptions::default()
                    && !function.has_weights() =>
            {
                Ok((function.text(options.function_name.as_deref())?, Vec::new()))
            }
            other => mlir::text(other.into_loops()?, options.symbol(), dialect, choices)
                .map(|function| (function.text, function.weights)),
        }
    }

    /// Writes the text to `path`, and its weights beside it. Both are replaced or neither is.
    pub(super) fn save_with_weights(
        &self,
        kind: Emit,
        path: &Path,
        options: &Options,
    ) -> Result<()> {
        let beside = super::beside::weights_path(path);
        self.check_output(&beside)?;
        check_ours(&beside, "weights file", is_ours)?;
        mlir::check_function_name(options.symbol())?;
        let (text, weights) = self.work(|| self.text(kind, options))?;
        let named: Vec<_> = (0..).map(mlir::weight_name).zip(weights).collect();
        let weights = files::Staged::write(&beside, |out| files::write_safetensors(out, &named))?;
        let text = files::Staged::write(path, |out| out.write_all(text.as_bytes()))?;
        package::commit_together(vec![weights, text])
    }
}
