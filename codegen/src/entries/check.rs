//! Checks one entry against its op's schema.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::code::Code;
use super::file::Written;
use super::{Entry, Meaning, inverse, keys};
use crate::error::{Error, Result, error};
use crate::model::Model;
use crate::names::op_name;
use crate::overrides::Aliasing;
use crate::registry::closest;
use crate::schema::{Argument, Literal, Schema};

/// One of the ops that a written entry lists.
pub(super) struct Checker<'a> {
    pub model: &'a Model,
    pub written: &'a Written,
    pub key: &'a str,
    pub shown: &'a str,
}

impl Checker<'_> {
    /// An error on the line of `field`; for `""`, of the entry's key.
    pub fn error(&self, field: &str, cause: impl Display) -> Error {
        match field {
            "" => self.error_on(self.written.line, cause),
            _ => self.error_on(self.written.line_of(field), format!("`{field}`: {cause}")),
        }
    }

    fn error_on(&self, line: usize, cause: impl Display) -> Error {
        error!("{}:{line}: {}: {cause}", self.shown, op_name(self.key))
    }

    fn find(&self, field: &str, key: &str) -> Result<usize> {
        let (registry, name) = (&self.model.registry, op_name(key));
        registry
            .find(&name)
            .ok_or_else(|| match key.split_once('.') {
                Some((namespace, rest)) if registry.find(key).is_some() => {
                    let right = if namespace == "aten" {
                        rest.into()
                    } else {
                        format!("{namespace}::{rest}")
                    };
                    error!(
                        "{}:{}: write `{right}` for `{key}`",
                        self.shown,
                        self.written.line_of(field)
                    )
                }
                _ => self.error(field, registry.no_such_op(&name)),
            })
    }

    /// The op that the key names.
    pub fn op(&self) -> Result<usize> {
        let id = self.find("", self.key)?;
        match &self.model.variants[id] {
            Some(variant) if !variant.writes.is_empty() => {
                let partner = &self.model.registry.ops[variant.functional].name;
                Err(self.error("", format!("needs no entry: it is computed by `{partner}`")))
            }
            _ => Ok(id),
        }
    }

    pub fn entry(&self, id: usize, file: usize) -> Result<Entry> {
        let fields = &self.written.fields;
        let schema = &self.model.registry.ops[id].schema;
        let mut calls = BTreeSet::new();
        let meaning = match (
            &fields.pointwise,
            &fields.body,
            &fields.view,
            &fields.same_as,
        ) {
            (Some(text), None, None, None) => {
                self.pointwise(self.code("pointwise", text, &mut calls)?, schema)?
            }
            (None, Some(text), None, None) => Meaning::Body(self.code("body", text, &mut calls)?),
            (None, None, Some(text), None) => Meaning::View(self.code("view", text, &mut calls)?),
            (None, None, None, Some(key)) => {
                let other = self.same_as(key, schema)?;
                calls.insert(other);
                Meaning::SameAs(other)
            }
            _ => {
                return Err(self.error(
                    "",
                    "expected exactly one of `pointwise`, `body`, `view` and `same_as`",
                ));
            }
        };
        for (field, present) in [
            ("dtype", fields.dtype.is_some()),
            ("promote", fields.promote.is_some()),
        ] {
            if present && fields.pointwise.is_none() {
                return Err(self.error(field, "only a `pointwise` entry has this key"));
            }
        }
        if fields.inverse.is_some() && self.model.traits[id].aliasing == Aliasing::Never {
            return Err(self.error(
                "inverse",
                "neither the schema nor registry/overrides.yaml makes this op a view",
            ));
        }
        let inverse = fields
            .inverse
            .as_ref()
            .map(|text| inverse::compile(text, schema, self.model));
        let entry = Entry {
            file,
            line: self.written.line,
            meaning,
            runtime: self.positions("runtime", &fields.runtime, schema)?,
            inverse: inverse
                .transpose()
                .map_err(|cause| self.error("inverse", cause))?,
            calls,
        };
        self.account_for_arguments(&entry.meaning, schema)?;
        Ok(entry)
    }

    /// This is what stops an argument, such as one of a newer PyTorch, from being dropped in silence.
    fn account_for_arguments(&self, meaning: &Meaning, schema: &Schema) -> Result<()> {
        let ignores = &self.written.fields.ignores;
        let code = match meaning {
            Meaning::Pointwise { code, .. } | Meaning::Body(code) | Meaning::View(code) => code,
            Meaning::SameAs(_) if ignores.is_empty() => return Ok(()),
            Meaning::SameAs(_) => {
                return Err(self.error("ignores", "`same_as` passes on every argument"));
            }
        };
        let registry = &self.model.registry;
        let listed = || keys(self.written).filter_map(|key| registry.find(&op_name(key)));
        for name in ignores {
            if listed().all(|id| registry.ops[id].schema.position(name).is_none()) {
                return Err(self.error("ignores", format!("no argument `{name}`")));
            }
            if code.mentions(name) {
                return Err(self.error("ignores", format!("the code uses `{name}`")));
            }
        }
        let dropped: Vec<&str> = (schema.arguments.iter())
            .filter(|argument| !code.mentions(&argument.name) && !ignores.contains(&argument.name))
            .map(|argument| argument.name.as_str())
            .collect();
        if dropped.is_empty() {
            return Ok(());
        }
        Err(self.error(
            "",
            format!(
                "the code does not use `{}`; handle or refuse what can change the result, and list \
                 the rest, as in `ignores: [{}]`",
                dropped.join("`, `"),
                dropped.join(", ")
            ),
        ))
    }

    /// Parses a key's Rust, and adds the ops that it calls to `calls`.
    fn code(&self, field: &str, text: &str, calls: &mut BTreeSet<usize>) -> Result<Code> {
        let error_on =
            |line, cause: &dyn Display| self.error_on(line, format!("`{field}`: {cause}"));
        let code = Code::parse(text, self.written.line_of(field))
            .map_err(|(line, cause)| error_on(line, &cause))?;
        for (namespace, name, line) in &code.paths {
            if !self.model.registry.namespace(namespace).is_empty() {
                let callee = self.model.find_function(&format!("{namespace}::{name}"));
                calls.insert(callee.map_err(|cause| error_on(*line, &cause))?);
            }
        }
        Ok(code)
    }

    fn positions(&self, field: &str, names: &[String], schema: &Schema) -> Result<Vec<usize>> {
        let position = |name: &String| {
            schema.position(name).ok_or_else(|| {
                let near = closest(
                    name,
                    schema
                        .arguments
                        .iter()
                        .map(|argument| argument.name.as_str()),
                );
                self.error(field, format!("no argument `{name}`{near}"))
            })
        };
        names.iter().map(position).collect()
    }

    fn pointwise(&self, code: Code, schema: &Schema) -> Result<Meaning> {
        let fields = &self.written.fields;
        let is_operand =
            |argument: &Argument| matches!(argument.ty.innermost(), "Tensor" | "Scalar");
        let has_list = schema
            .arguments
            .iter()
            .any(|argument| is_operand(argument) && argument.ty.plain().contains('['));
        if has_list || !matches!(schema.returns.as_slice(), [only] if only.ty.plain() == "Tensor") {
            return Err(self.error(
                "pointwise",
                format!("expected single tensors and one result, so write a `body`: {schema}"),
            ));
        }
        let dtype = fields.dtype.clone().unwrap_or_else(|| "common".into());
        if syn::parse_str::<syn::Ident>(&dtype).is_err() {
            return Err(self.error(
                "dtype",
                format!("found `{dtype}`, expected the name of a promotion rule"),
            ));
        }

        // A `Scalar` with a default is a coefficient, such as `alpha`, and not an operand.
        let promotes = |argument: &Argument| {
            is_operand(argument) && matches!(argument.default, None | Some(Literal::None))
        };
        let promote = match &fields.promote {
            Some(names) => self.positions("promote", names, schema)?,
            None => (0..schema.arguments.len())
                .filter(|&index| promotes(&schema.arguments[index]))
                .collect(),
        };
        Ok(Meaning::Pointwise {
            code,
            dtype,
            promote,
        })
    }

    fn same_as(&self, key: &str, schema: &Schema) -> Result<usize> {
        let id = self.find("same_as", key)?;
        let other = &self.model.registry.ops[id].schema;
        let mismatch = |cause: String| Err(self.error("same_as", format!("{cause}: {other}")));
        if schema.returns.len() != other.returns.len() {
            return mismatch(format!(
                "this op has {} results, unlike",
                schema.returns.len()
            ));
        }
        if let Some(extra) = schema.arguments.get(other.arguments.len()) {
            return mismatch(format!("`{}` has no place in", extra.name));
        }
        for (index, wanted) in other.arguments.iter().enumerate() {
            match schema.arguments.get(index) {
                None if wanted.default.is_none() => {
                    return mismatch(format!("nothing is passed for `{}`", wanted.name));
                }
                Some(given) if !passes_for(given, wanted) => {
                    return mismatch(format!("`{given}` would be passed for `{wanted}`"));
                }
                _ => {}
            }
        }
        Ok(id)
    }
}

/// Whether binding can convert the one to the other: a number also serves as a tensor or a list.
fn passes_for(given: &Argument, wanted: &Argument) -> bool {
    let is_list = |argument: &Argument| argument.ty.plain().contains('[');
    let class = |argument: &Argument| match argument.ty.innermost() {
        "Tensor" => "tensor",
        "str" | "Device" => "string",
        "Generator" => "generator",
        _ => "number",
    };
    let converts =
        class(given) == class(wanted) || (class(given), class(wanted)) == ("number", "tensor");
    converts
        && (is_list(given) == is_list(wanted) || (class(wanted) == "number" && is_list(wanted)))
}
