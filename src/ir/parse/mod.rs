//! Reads the torch and onnx dialects from text, in custom or generic form.

mod attributes;
mod cursor;
mod custom;
mod elements;
mod excerpt;
mod types;

use std::ops::Range;

use opsmith_runtime::Result;
use rustc_hash::FxHashMap;

use self::cursor::Cursor;
use self::elements::Resources;
pub(crate) use self::excerpt::show_source;
use super::{Attributes, Block, Module, Op, OpKind, Position, Structural, Type, Value, verify};
use crate::ops::OpId;

/// Parses and verifies `text`. Errors name `file`, and show the line with a caret.
pub(crate) fn parse(text: &str, file: &str) -> Result<Module> {
    parse_part(text, 0..text.len(), file)
}

/// Like [`parse`] for a part of `text`, with the line numbers of the whole.
pub(crate) fn parse_part(text: &str, part: Range<usize>, file: &str) -> Result<Module> {
    let parser = Parser {
        cursor: Cursor::new(text, part, file),
        module: Module::new(),
        values: FxHashMap::default(),
        defined: Vec::new(),
        labels: FxHashMap::default(),
        locations: Vec::new(),
    };
    parser
        .file()
        .map_err(|error| show_source(error, text, file))
}

/// Whether `text` uses the torch or onnx dialect, rather than upstream dialects alone.
pub(crate) fn is_torch_text(text: &str) -> bool {
    let lines = text
        .lines()
        .map(str::trim_start)
        .take_while(|line| !line.starts_with("{-#"));
    let starts_op = |text: &str| {
        let name = text.trim_start().trim_start_matches('"');
        // A line of a wrapped dictionary may start with an attribute such as `torch.debug_name`.
        name.starts_with("onnx.") || name.starts_with("torch.class_type")
    };
    lines
        .map(|line| line.split("//").next().unwrap_or(line))
        .any(|line| {
            let after_results = line.strip_prefix('%').and_then(|rest| rest.split_once('='));
            line.contains("!torch.")
                || starts_op(line)
                || after_results
                    .is_some_and(|(_, op)| starts_op(op) || op.trim_start().starts_with("torch."))
        })
}

/// A block that has been named, with the place of its first mention until it is defined.
struct Label {
    block: Block,
    undefined_at: Option<usize>,
}

struct Parser<'t> {
    cursor: Cursor<'t>,
    module: Module,
    /// The values in scope. One name may stand for several results.
    values: FxHashMap<&'t str, Vec<Value>>,
    /// The names in `values`, in order, so that a region can forget its own.
    defined: Vec<&'t str>,
    /// The blocks of the innermost region.
    labels: FxHashMap<&'t str, Label>,
    /// Where each op's `loc(…)` stands.
    locations: Vec<(Op, usize)>,
}

/// A block argument's name, its place and its type.
type Parameter<'t> = (&'t str, usize, Type);

/// Torch ops that torch-mlir defines but PyTorch's own registry lacks.
const EXTRA_TORCH_OPS: [&str; 6] = [
    "quantized.",
    "quantized_decomposed.",
    "torchvision.",
    "onnx.",
    "valsem.",
    "hop_",
];

impl<'t> Parser<'t> {
    fn file(mut self) -> Result<Module> {
        let (top, mut resources) = (self.module.top(), Resources::default());
        while let Some(next) = self.cursor.peek() {
            if matches!(next, b'#' | b'!') {
                self.alias(next)?;
            } else if self.cursor.eat("{-#") {
                self.cursor.file_metadata(&mut resources)?;
            } else {
                self.op(top)?;
            }
        }
        if let [only] = self.module.ops(top).take(2).collect::<Vec<_>>()[..]
            && self.module.is(only, Structural::Module)
        {
            self.module.set_root(only);
        }
        // Faults are reported at their place in this text, so stated locations come after.
        verify(&self.module)?;
        for (op, offset) in self.locations {
            self.cursor.offset = offset;
            self.module.set_location(op, self.cursor.location()?);
        }
        for op in self
            .module
            .walk(self.module.top())
            .into_iter()
            .chain([self.module.root()])
        {
            for attribute in self.module.attributes_mut(op).values_mut() {
                self.cursor.attach(attribute, &mut resources)?;
            }
        }
        Ok(self.module)
    }

    /// `#name = attribute` or `!name = type`.
    fn alias(&mut self, prefix: u8) -> Result<()> {
        let name = self.cursor.prefixed(prefix, "an alias")?;
        self.cursor.expect("=")?;
        let start = self.cursor.here();
        if self.cursor.skip_location()?.is_none() {
            self.cursor.attribute()?;
        }
        self.cursor.define_alias(name, start)
    }

    fn op(&mut self, block: Block) -> Result<()> {
        let mut names = Vec::new();
        let first = self.cursor.here();
        if self.cursor.sees("%") {
            names = self.cursor.list("=", |cursor| {
                let (start, name) = (cursor.here(), cursor.prefixed(b'%', "a result's name")?);
                let count = if cursor.eat(":") {
                    cursor.unsigned("a count")?
                } else {
                    1_u32
                };
                Ok((name, start, count as usize))
            })?;
        }
        let start = self.cursor.here();
        let is_generic = self.cursor.sees("\"");
        let name = self.cursor.name("an op")?;
        let kind =
            kind_of(&name, is_generic).map_err(|error| self.cursor.error_at(start, error))?;
        let op = self.module.create(kind, self.cursor.locate(start));
        self.module.move_op(op, Position::End(block));
        match is_generic {
            true => self.generic_form(op)?,
            false => self.custom_form(op, start)?,
        }
        self.finish(op, &name)?;
        self.locations
            .extend(self.cursor.skip_location()?.map(|offset| (op, offset)));

        let mut results = self.module.results(op).to_vec();
        let named: usize = names.iter().map(|name| name.2).sum();
        if !names.is_empty() && named != results.len() {
            let message = format!(
                "`{name}` has {} result(s), but {named} named",
                results.len()
            );
            return Err(self.cursor.error_at(first, message));
        }
        for (name, start, count) in names.into_iter().rev() {
            self.define(name, start, results.split_off(results.len() - count))?;
        }
        Ok(())
    }

    /// Settles what could be known only once the whole op was read.
    fn finish(&mut self, op: Op, name: &str) -> Result<()> {
        if name == "torch.operator" {
            let Some(name) = self.module.text_attribute(op, "name") else {
                return Err(self
                    .module
                    .error(op, "expected the string attribute `name`"));
            };
            // A registry op keeps the attribute, so that it prints as it was written.
            match super::syntax::operator_named(name) {
                Some(id)
                    if self.module.regions(op).is_empty()
                        && !id.schema().defaults_follow(self.module.operands(op).len()) =>
                {
                    self.module.set_kind(op, id)
                }
                _ => {
                    self.module.set_kind(op, OpKind::Operator(name.into()));
                    self.module.attributes_mut(op).remove("name");
                }
            }
        } else if self.module.is(op, Structural::Func) {
            self.finish_function(op)?;
        }
        Ok(())
    }

    /// `(operands)[successors] <{properties}> (regions) {attributes} : signature`.
    fn generic_form(&mut self, op: Op) -> Result<()> {
        self.cursor.expect("(")?;
        self.operands(op)?;
        self.cursor.expect(")")?;
        if self.cursor.eat("[") {
            let mut successors = vec![self.successor(op)?];
            while self.cursor.eat(",") {
                successors.push(self.successor(op)?);
            }
            self.cursor.expect("]")?;
            self.module.set_successors(op, successors);
        }
        if self.cursor.eat("<") {
            *self.module.attributes_mut(op) = self.cursor.dictionary()?;
            self.cursor.expect(">")?;
        }
        if self.cursor.eat("(") {
            self.regions(op)?;
            self.cursor.expect(")")?;
        }
        self.dictionary(op)?;
        self.cursor.expect(":")?;
        self.signature(op, 0)
    }

    fn dictionary(&mut self, op: Op) -> Result<()> {
        let start = self.cursor.here();
        let mut attributes: Attributes = self.cursor.optional_dictionary()?;
        let known = self.module.attributes_mut(op);
        if let Some((name, _)) = known
            .iter()
            .find(|(name, _)| attributes.get(name).is_some())
        {
            return Err(self
                .cursor
                .error_at(start, format_args!("`{name}` is given twice")));
        }
        known.append(&mut attributes);
        Ok(())
    }

    /// `(types) -> results`, for the operands from `from` on.
    fn signature(&mut self, op: Op, from: usize) -> Result<()> {
        let start = self.cursor.here();
        let (inputs, results) = self.cursor.signature()?;
        self.check_types(op, from..self.module.operands(op).len(), &inputs, start)?;
        self.add_results(op, results);
        Ok(())
    }

    fn add_results(&mut self, op: Op, types: Vec<Type>) {
        for ty in types {
            self.module.add_result(op, ty);
        }
    }

    /// Checks the types written at `start` against some of the operands.
    fn check_types(
        &mut self,
        op: Op,
        range: Range<usize>,
        types: &[Type],
        start: usize,
    ) -> Result<()> {
        let operands = &self.module.operands(op)[range.clone()];
        if operands.len() != types.len() {
            let message = format!("{} type(s) for {} operand(s)", types.len(), operands.len());
            return Err(self.cursor.error_at(start, message));
        }
        for ((index, &value), written) in range.zip(operands).zip(types) {
            let found = self.module.ty(value);
            if found != written {
                let message = format!("operand {index} has type {found}, not {written}");
                return Err(self.cursor.error_at(start, message));
            }
        }
        Ok(())
    }

    fn operand(&mut self, op: Op) -> Result<()> {
        let start = self.cursor.here();
        let name = self.cursor.prefixed(b'%', "a value")?;
        let mut index = 0;
        if self.cursor.rest().starts_with('#') {
            self.cursor.offset += 1;
            index = self.cursor.unsigned("a result's number")?;
        }
        let Some(&value) = self
            .values
            .get(name)
            .and_then(|values| values.get::<usize>(index))
        else {
            let written = self.cursor.since(start);
            return Err(self
                .cursor
                .error_at(start, format_args!("`{written}` is not defined here")));
        };
        self.module.add_operand(op, value);
        Ok(())
    }

    /// Zero or more operands with commas between them.
    fn operands(&mut self, op: Op) -> Result<()> {
        let mut more = self.cursor.sees("%");
        while more {
            self.operand(op)?;
            more = self.cursor.eat(",");
        }
        Ok(())
    }

    fn define(&mut self, name: &'t str, start: usize, values: Vec<Value>) -> Result<()> {
        self.defined.push(name);
        match self.values.insert(name, values) {
            Some(_) => Err(self
                .cursor
                .error_at(start, format_args!("`{name}` is defined twice"))),
            None => Ok(()),
        }
    }

    fn label(&mut self, name: &'t str, start: usize, owner: Op) -> &mut Label {
        self.labels.entry(name).or_insert_with(|| Label {
            block: self.module.create_block(owner),
            undefined_at: Some(start),
        })
    }

    fn successor(&mut self, op: Op) -> Result<Block> {
        let (start, name) = (self.cursor.here(), self.cursor.prefixed(b'^', "a block")?);
        let owner = self
            .module
            .parent_op(op)
            .filter(|&owner| owner != self.module.root());
        match owner {
            Some(owner) => Ok(self.label(name, start, owner).block),
            None => Err(self
                .cursor
                .error_at(start, "a branch must be inside a function")),
        }
    }

    fn regions(&mut self, op: Op) -> Result<()> {
        self.region(op, None)?;
        while self.cursor.eat(",") {
            self.region(op, None)?;
        }
        Ok(())
    }

    /// `{ blocks }`. With `parameters`, the first block has no label and takes those.
    fn region(&mut self, op: Op, mut parameters: Option<Vec<Parameter<'t>>>) -> Result<()> {
        use Structural::{Func, Module, ModuleInitializer};
        self.cursor.descend()?;
        self.cursor.expect("{")?;
        let is_isolated = matches!(
            self.module.structural(op),
            Some(Func | Module | ModuleInitializer)
        );
        let outer_values = is_isolated.then(|| std::mem::take(&mut self.values));
        let (outer_labels, outer_count) = (std::mem::take(&mut self.labels), self.defined.len());

        let mut blocks = Vec::new();
        while parameters.is_some() || !self.cursor.eat("}") {
            let (block, parameters) = match parameters.take() {
                Some(parameters) => (self.module.create_block(op), parameters),
                None if self.cursor.sees("^") => self.block_header(op)?,
                None => (self.module.create_block(op), Vec::new()),
            };
            blocks.push(block);
            for (name, start, ty) in parameters {
                let value = self.module.add_argument(block, ty);
                self.define(name, start, vec![value])?;
            }
            while !matches!(self.cursor.peek(), Some(b'}' | b'^')) {
                self.op(block)?;
            }
        }
        let undefined = self
            .labels
            .iter()
            .filter_map(|(name, label)| Some((label.undefined_at?, name)));
        if let Some((start, name)) = undefined.min() {
            return Err(self
                .cursor
                .error_at(start, format_args!("`{name}` is not defined here")));
        }
        self.module.add_blocks(op, blocks);

        for name in self.defined.drain(outer_count..) {
            self.values.remove(name);
        }
        if let Some(values) = outer_values {
            self.values = values;
        }
        self.labels = outer_labels;
        self.cursor.ascend();
        Ok(())
    }

    /// `^name(%a: type):`.
    fn block_header(&mut self, owner: Op) -> Result<(Block, Vec<Parameter<'t>>)> {
        let (start, name) = (self.cursor.here(), self.cursor.prefixed(b'^', "a block")?);
        let label = self.label(name, start, owner);
        let block = label.block;
        if label.undefined_at.take().is_none() {
            return Err(self
                .cursor
                .error_at(start, format_args!("`{name}` is defined twice")));
        }
        let mut parameters = Vec::new();
        if self.cursor.eat("(") {
            parameters = self.cursor.list(")", |cursor| {
                let (start, name) = (cursor.here(), cursor.prefixed(b'%', "an argument")?);
                cursor.expect(":")?;
                let ty = cursor.ty()?;
                cursor.skip_location()?;
                Ok((name, start, ty))
            })?;
        }
        self.cursor.expect(":")?;
        Ok((block, parameters))
    }
}

fn kind_of(name: &str, is_generic: bool) -> Result<OpKind> {
    let in_dialect = |dialect| Structural::from_name(&format!("{dialect}.{name}"));
    let structural = match name.contains('.') || is_generic {
        true => Structural::from_name(name),
        false => in_dialect("func").or_else(|| in_dialect("builtin")),
    };
    if let Some(structural) = structural {
        return Ok(structural.into());
    }
    let is_extra = |name: &str| {
        EXTRA_TORCH_OPS.iter().any(|start| name.starts_with(start))
            && OpId::from_name(name).is_none()
    };
    match name.strip_prefix("torch.") {
        Some("operator") => Ok(OpKind::Operator(name.into())),
        Some(rest) if !is_extra(rest) => Ok(OpId::lookup(rest)?.into()),
        _ => Ok(OpKind::Other(name.into())),
    }
}
