//! Printing an op's custom form: by its template, or by hand for functions and modules.

use std::fmt;

use super::attributes::{Dictionary, Name, Shown};
use super::{Form, Printer};
use crate::ir::syntax::{self, Piece};
use crate::ir::{Attribute, Attributes, Op, Structural, Type, Value};

impl<'a> Printer<'a> {
    /// Prints the custom form and returns true, if the op has one and is sound enough for it.
    pub(super) fn custom_form(&mut self, op: Op, form: &Form) -> Result<bool, fmt::Error> {
        let module = self.module;
        let default_dialect = match module.parent_op(op).map(|parent| module.structural(parent)) {
            None | Some(Some(Structural::Module)) => "builtin.",
            Some(Some(Structural::Func)) => "func.",
            _ => "",
        };
        let name = form
            .name
            .strip_prefix(default_dialect)
            .unwrap_or(&form.name);
        let has_one_region = module.regions(op).len() == 1;
        match (module.structural(op), form.template) {
            (Some(Structural::Module), _) if has_one_region => {
                self.nested_module(op, name, form)?
            }
            (Some(Structural::Func), _) if has_one_region => self.function(op, name, form)?,
            (_, Some(template)) if self.fits(op, form, template) => {
                self.out.write_str(name)?;
                let mut pieces = syntax::pieces(template);
                let mut done = Progress::default();
                while let Some(piece) = pieces.next() {
                    match piece {
                        Piece::If(index) if module.operands(op).len() <= index => {
                            pieces.find(|&piece| piece == Piece::End);
                        }
                        piece => self.piece(op, form, piece, &mut done)?,
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether the template has a place for every part of the op, and the op all that it needs.
    fn fits(&self, op: Op, form: &Form, template: &'static str) -> bool {
        let module = self.module;
        let exactly = |count: usize| count..=count;
        let (mut operands, mut results) = (exactly(0), exactly(0));
        let (mut regions, mut successors) = (Some(0), 0);
        let count = module.operands(op).len();
        let attribute = |name| {
            form.entries()
                .find(|entry| entry.0 == name)
                .map(|entry| entry.1)
        };
        for piece in syntax::pieces(template) {
            match piece {
                Piece::Operand(index) => operands = exactly(index + 1),
                Piece::Operands(from) => operands = from..=usize::MAX,
                Piece::Half(_) => operands = exactly(count / 2 * 2),
                Piece::Results | Piece::Signature(_) => results = 0..=usize::MAX,
                Piece::Gives(_) | Piece::SameType | Piece::TypedValue => results = exactly(1),
                Piece::Region => regions = regions.map(|count| count + 1),
                Piece::Regions => regions = None,
                Piece::Slots => match attribute("slotSymNames") {
                    Some(Attribute::Array(names)) => operands = exactly(names.len()),
                    _ => return false,
                },
                Piece::Successor => {
                    let Some(&block) = module.successors(op).get(successors) else {
                        return false;
                    };
                    operands = exactly(operands.start() + module.arguments(block).len());
                    successors += 1;
                }
                _ => {}
            }
            if let Piece::Attribute(_) | Piece::SymbolName(_) | Piece::TypedValue = piece
                && piece.attribute().and_then(attribute).is_none()
            {
                return false;
            }
        }
        // MLIR cannot read a form that ends in an empty list of types.
        let ends_well = match syntax::pieces(template).last() {
            Some(Piece::Results) => !module.results(op).is_empty(),
            Some(Piece::OperandTypes(_)) => count > 0,
            _ => true,
        };
        ends_well
            && operands.contains(&count)
            && results.contains(&module.results(op).len())
            && regions.is_none_or(|count| count == module.regions(op).len())
            && successors == module.successors(op).len()
    }

    fn piece(&mut self, op: Op, form: &Form, piece: Piece, done: &mut Progress) -> fmt::Result {
        let module = self.module;
        let operands = module.operands(op);
        let named = form
            .entries()
            .find(|entry| Some(entry.0) == piece.attribute());
        let attribute = named.map_or(&Attribute::Unit, |entry| entry.1);
        let shown = Shown {
            attribute,
            resources: self.resources,
            bare: true,
        };
        match piece {
            Piece::Text(text) => self.out.write_str(text),
            Piece::Operand(index) => {
                done.operands += 1;
                self.out.write_str(&self.names.values[operands[index]])
            }
            Piece::Operands(from) => write!(self.out, "{}", self.values(&operands[from..])),
            Piece::OperandType(index) => write!(self.out, "{}", module.ty(operands[index])),
            Piece::OperandTypes(from) => write!(self.out, "{}", self.types(&operands[from..])),
            Piece::Attribute(_) if module.is(op, Structural::ConstantFloat) => self
                .out
                .write_str(shown.to_string().trim_end_matches(" : f64")),
            Piece::Attribute(_) => write!(self.out, "{shown}"),
            Piece::TypedValue => write!(
                self.out,
                "{}",
                Shown {
                    bare: false,
                    ..shown
                }
            ),
            Piece::SymbolName(_) => write!(self.out, "@{}", Name(attribute.as_str().unwrap_or(""))),
            Piece::Private if named.is_some() => self.out.write_str(" private"),
            Piece::Visibility if named.is_some() => write!(self.out, " {shown}"),
            Piece::Dictionary => self.other_attributes(form, " "),
            Piece::Results | Piece::SameType => {
                write!(self.out, "{}", self.types(module.results(op)))
            }
            Piece::Signature(from) => self.signature(op, from),
            Piece::Region => {
                let blocks = &module.regions(op)[done.regions];
                done.regions += 1;
                let implicit = syntax::implicit_terminator(module.kind(op));
                self.region(blocks, self.has_arguments(blocks), implicit)
            }
            Piece::Regions => {
                for (index, blocks) in module.regions(op).iter().enumerate() {
                    self.out.write_str(if index == 0 { " " } else { ", " })?;
                    self.region(blocks, self.has_arguments(blocks), None)?;
                }
                Ok(())
            }
            Piece::Half(half) => {
                let length = operands.len() / 2;
                self.typed_values(&operands[half * length..][..length], "", "")
            }
            Piece::Slots => {
                self.out.write_char('\n')?;
                for (index, name) in attribute.as_array().unwrap_or_default().iter().enumerate() {
                    self.indent()?;
                    write!(self.out, "  {name}")?;
                    self.typed_values(&operands[index..=index], "(", ")\n")?;
                }
                self.indent()
            }
            Piece::Successor => {
                let block = module.successors(op)[done.successors];
                let values = &operands[done.operands..][..module.arguments(block).len()];
                (done.successors, done.operands) =
                    (done.successors + 1, done.operands + values.len());
                write!(self.out, "^bb{}", self.names.blocks[block])?;
                self.typed_values(values, "(", ")")
            }
            Piece::Private | Piece::Visibility | Piece::Gives(_) | Piece::If(_) | Piece::End => {
                Ok(())
            }
        }
    }

    /// `%a, %b : type, type` between `open` and `close`, unless there are no values.
    fn typed_values(&mut self, values: &'a [Value], open: &str, close: &str) -> fmt::Result {
        match values.is_empty() {
            true => Ok(()),
            false => write!(
                self.out,
                "{open}{} : {}{close}",
                self.values(values),
                self.types(values)
            ),
        }
    }

    fn other_attributes(&mut self, form: &Form, before: &str) -> fmt::Result {
        let others = form.entries().filter(|entry| !form.is_inherent(entry.0));
        Dictionary::new(others, self.resources).write_any(self.out, before, "")
    }

    fn nested_module(&mut self, op: Op, name: &str, form: &Form) -> fmt::Result {
        self.out.write_str(name)?;
        if let Some(symbol) = self.module.symbol_name(op) {
            write!(self.out, " @{}", Name(symbol))?;
        }
        let others = form.entries().filter(|entry| entry.0 != "sym_name");
        Dictionary::new(others, self.resources).write_any(self.out, " attributes ", "")?;
        self.out.write_char(' ')?;
        self.region(&self.module.regions(op)[0], false, None)
    }

    fn function(&mut self, op: Op, name: &str, form: &Form) -> fmt::Result {
        let module = self.module;
        let (blocks, (inputs, results)) = (&module.regions(op)[0], module.function_type(op));
        self.out.write_str(name)?;
        if let Some(visibility) = module.text_attribute(op, "sym_visibility") {
            write!(self.out, " {visibility}")?;
        }
        write!(
            self.out,
            " @{}(",
            Name(module.symbol_name(op).unwrap_or(""))
        )?;
        for (index, ty) in inputs.iter().enumerate() {
            self.out.write_str(if index == 0 { "" } else { ", " })?;
            if let Some(&entry) = blocks.first() {
                write!(
                    self.out,
                    "{}: ",
                    self.names.values[module.arguments(entry)[index]]
                )?;
            }
            self.type_with_attributes(ty, module.argument_attributes(op, index))?;
        }
        self.out.write_char(')')?;

        let is_plain = module
            .result_attributes(op, 0)
            .is_none_or(Attributes::is_empty);
        match results.as_slice() {
            [] => {}
            [ty] if is_plain && !matches!(ty, Type::Function(..)) => write!(self.out, " -> {ty}")?,
            _ => {
                for (index, ty) in results.iter().enumerate() {
                    self.out
                        .write_str(if index == 0 { " -> (" } else { ", " })?;
                    self.type_with_attributes(ty, module.result_attributes(op, index))?;
                }
                self.out.write_char(')')?;
            }
        }
        self.other_attributes(form, " attributes ")?;
        if !blocks.is_empty() {
            self.out.write_char(' ')?;
            self.region(blocks, false, None)?;
        }
        Ok(())
    }

    fn type_with_attributes(&mut self, ty: &Type, attributes: Option<&Attributes>) -> fmt::Result {
        write!(self.out, "{ty}")?;
        let entries = attributes.into_iter().flat_map(Attributes::iter);
        Dictionary::new(entries, self.resources).write_any(self.out, " ", "")
    }
}

/// How much of an op its template has printed so far.
#[derive(Default)]
struct Progress {
    operands: usize,
    regions: usize,
    successors: usize,
}
