//! Prints a module as torch-mlir does.

mod attributes;
mod custom;
mod names;
mod types;

use std::fmt::{self, Write};
use std::io::{self, Write as _};

pub(crate) use self::attributes::Place;
use self::attributes::{Dictionary, Resources};
use self::names::Names;
use self::types::{Quoted, ResultTypes};
use super::{Attribute, Block, Module, Op, OpKind, Structural, Type, Value, syntax, verify};
use crate::ir::commas::Commas;
use crate::ops::OpId;

/// How to print.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PrintOptions {
    /// `"torch.aten.relu"(%0) : (…) -> …` for every op.
    pub(crate) generic: bool,
    /// `loc(…)` after every op.
    pub(crate) locations: bool,
}

impl Module {
    /// Writes the text in pieces, so that weights are never all in memory as hex.
    pub(crate) fn write(&self, out: &mut dyn io::Write, options: PrintOptions) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        write!(out, "{}", self.display(options))?;
        out.flush()
    }

    pub(crate) fn display(&self, options: PrintOptions) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            let (names, resources) = (&Names::new(self, options.generic), &Resources::default());
            let mut printer = Printer {
                module: self,
                options,
                names,
                resources,
                out,
                depth: 0,
            };
            printer.op(self.root())?;
            resources.write(out)
        })
    }
}

impl fmt::Display for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.display(PrintOptions::default()).fmt(out)
    }
}

/// The registry op that the attribute `name` spells, left from a `torch.operator` in the source.
fn spelling(module: &Module, op: Op) -> Option<(&str, OpId)> {
    let name = module.text_attribute(op, "name")?;
    Some((name, syntax::operator_named(name)?))
}

/// Whether a registry op was written as `torch.operator`, or torch-mlir could not read it otherwise.
fn prints_as_operator(module: &Module, op: Op, id: OpId) -> bool {
    spelling(module, op).is_some_and(|spelt| spelt.1 == id)
        || !verify::suits_torch_mlir(module, op, id)
}

/// An op as it prints.
struct Form<'m> {
    name: String,
    template: Option<&'static str>,
    /// The name that `torch.operator` holds.
    operator: Option<Attribute>,
    /// The other attributes.
    attributes: Vec<(&'m str, &'m Attribute)>,
}

impl<'m> Form<'m> {
    fn new(module: &'m Module, op: Op) -> Self {
        let mut attributes: Vec<_> = module.attributes(op).iter().collect();
        let operator = |name: &str| {
            (
                "torch.operator".into(),
                Some(syntax::OPERATOR),
                Some(Attribute::string(name)),
            )
        };
        let (name, template, operator) = match module.kind(op) {
            OpKind::Structural(structural) => (
                structural.name().into(),
                syntax::structural_template(*structural),
                None,
            ),
            // Few readers know the onnx dialect, and every one reads the generic form.
            OpKind::Other(name) if name.starts_with("onnx.") => (name.to_string(), None, None),
            OpKind::Other(name) => (name.to_string(), syntax::foreign_template(name), None),
            OpKind::Operator(name) => operator(name),
            &OpKind::Registry(id) => match spelling(module, op) {
                Some((name, spelt)) if spelt == id => operator(name),
                _ if prints_as_operator(module, op, id) => operator(&format!("torch.{id}")),
                _ => (
                    format!("torch.{id}"),
                    Some(syntax::registry_template(id)),
                    None,
                ),
            },
        };
        let is_respelt = module.registry_op(op).is_some() && spelling(module, op).is_some();
        attributes.retain(|entry| entry.0 != "name" || !(operator.is_some() || is_respelt));
        Self {
            name,
            template,
            operator,
            attributes,
        }
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Attribute)> + Clone {
        let operator = self.operator.iter().map(|name| ("name", name));
        operator.chain(self.attributes.iter().copied())
    }

    /// Whether the op's definition names this attribute, which makes it a property.
    fn is_inherent(&self, attribute: &str) -> bool {
        let symbol = ["sym_name", "sym_visibility"].contains(&attribute);
        match (self.name.as_str(), self.template) {
            ("builtin.module", _) => symbol,
            ("func.func", _) => {
                symbol || ["function_type", "arg_attrs", "res_attrs"].contains(&attribute)
            }
            ("torch.constant.number", _) => attribute == "value",
            (_, Some(template)) => {
                syntax::pieces(template).any(|piece| piece.attribute() == Some(attribute))
            }
            (_, None) => false,
        }
    }
}

struct Printer<'a> {
    module: &'a Module,
    options: PrintOptions,
    names: &'a Names,
    resources: &'a Resources,
    out: &'a mut dyn Write,
    depth: usize,
}

impl<'a> Printer<'a> {
    fn indent(&mut self) -> fmt::Result {
        write!(self.out, "{:1$}", "", 2 * self.depth)
    }

    fn values(&self, values: &'a [Value]) -> impl fmt::Display + use<'a> {
        let names = self.names;
        Commas(values.iter().map(|&value| &names.values[value]))
    }

    fn types(&self, values: &'a [Value]) -> impl fmt::Display + use<'a> {
        let module = self.module;
        Commas(values.iter().map(|&value| module.ty(value)))
    }

    fn op(&mut self, op: Op) -> fmt::Result {
        self.indent()?;
        let results = self.module.results(op);
        if let Some(&first) = results.first() {
            match self.names.values[first].split_once('#') {
                Some((group, _)) => write!(self.out, "{group}:{} = ", results.len())?,
                None => write!(self.out, "{} = ", self.values(results))?,
            }
        }
        let form = Form::new(self.module, op);
        if self.options.generic || !self.custom_form(op, &form)? {
            self.generic_form(op, &form)?;
        }
        if self.options.locations {
            write!(self.out, " loc({})", Place(self.module.location(op)))?;
        }
        self.out.write_char('\n')
    }

    fn generic_form(&mut self, op: Op, form: &Form) -> fmt::Result {
        let module = self.module;
        write!(
            self.out,
            "{}({})",
            Quoted(&form.name),
            self.values(module.operands(op))
        )?;
        if !module.successors(op).is_empty() {
            let blocks = module.successors(op).iter();
            let labels = blocks.map(|&block| format!("^bb{}", self.names.blocks[block]));
            write!(self.out, "[{}]", Commas(labels))?;
        }
        let derived = self.derived_attributes(op);
        let entries = form
            .entries()
            .filter(|entry| derived.iter().all(|own| own.0 != entry.0));
        let entries = entries.chain(derived.iter().map(|(name, value)| (*name, value)));
        let (inherent, others): (Vec<_>, Vec<_>) =
            entries.partition(|entry| form.is_inherent(entry.0));
        Dictionary::new(inherent, self.resources).write_any(self.out, " <", ">")?;
        for (index, blocks) in module.regions(op).iter().enumerate() {
            self.out.write_str(if index == 0 { " (" } else { ", " })?;
            let is_empty = blocks
                .first()
                .is_some_and(|&entry| module.terminator(entry).is_none());
            self.region(blocks, is_empty || self.has_arguments(blocks), None)?;
        }
        if !module.regions(op).is_empty() {
            self.out.write_char(')')?;
        }
        Dictionary::new(others, self.resources).write_any(self.out, " ", "")?;
        self.out.write_str(" : ")?;
        self.signature(op, 0)
    }

    /// A function's type, and one dictionary for each argument and result if any has one.
    fn derived_attributes(&self, op: Op) -> Vec<(&'static str, Attribute)> {
        if !self.module.is(op, Structural::Func) {
            return Vec::new();
        }
        let (inputs, results) = self.module.function_type(op);
        let mut derived = Vec::new();
        for (name, count) in [("arg_attrs", inputs.len()), ("res_attrs", results.len())] {
            if let Some(Attribute::Array(all)) = self.module.attribute(op, name) {
                let mut all = all.clone();
                all.resize(count, Attribute::Dictionary(Default::default()));
                derived.push((name, Attribute::Array(all)));
            }
        }
        derived.push((
            "function_type",
            Attribute::Type(Type::Function(inputs, results)),
        ));
        derived
    }

    fn signature(&mut self, op: Op, from: usize) -> fmt::Result {
        let inputs = self.types(&self.module.operands(op)[from..]);
        let results = self.module.types(self.module.results(op));
        write!(self.out, "({inputs}) -> {}", ResultTypes(&results))
    }

    fn has_arguments(&self, blocks: &[Block]) -> bool {
        blocks
            .first()
            .is_some_and(|&entry| !self.module.arguments(entry).is_empty())
    }

    /// `{ blocks }`, leaving out a bare terminator of the kind `implicit`.
    fn region(
        &mut self,
        blocks: &[Block],
        label_entry: bool,
        implicit: Option<Structural>,
    ) -> fmt::Result {
        let module = self.module;
        self.out.write_str("{\n")?;
        for (index, &block) in blocks.iter().enumerate() {
            if index > 0 || label_entry {
                self.indent()?;
                write!(self.out, "^bb{index}")?;
                if !module.arguments(block).is_empty() {
                    let typed = |&value: &Value| {
                        format!("{}: {}", self.names.values[value], module.ty(value))
                    };
                    write!(
                        self.out,
                        "({})",
                        Commas(module.arguments(block).iter().map(typed))
                    )?;
                }
                self.out.write_str(":\n")?;
            }
            self.depth += 1;
            for op in module.ops(block) {
                if !implicit.is_some_and(|kind| module.is(op, kind))
                    || !module.attributes(op).is_empty()
                {
                    self.op(op)?;
                }
            }
            self.depth -= 1;
        }
        self.indent()?;
        self.out.write_char('}')
    }
}
