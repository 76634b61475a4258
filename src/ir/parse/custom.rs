//! Reading an op's custom form: by its template, or by hand for functions and modules.

use opsmith_runtime::Result;

use super::cursor::Cursor;
use super::{Parameter, Parser};
use crate::ir::commas::Commas;
use crate::ir::syntax::{self, Piece};
use crate::ir::{Attribute, Attributes, Builder, Op, OpKind, Structural, Type};

impl<'t> Parser<'t> {
    /// What follows the op's name, which stands at `start`.
    pub(super) fn custom_form(&mut self, op: Op, start: usize) -> Result<()> {
        let kind = self.module.kind(op).clone();
        let template = match &kind {
            OpKind::Structural(Structural::Func) => return self.function(op),
            OpKind::Structural(Structural::Module) => return self.nested_module(op),
            OpKind::Structural(structural) => syntax::structural_template(*structural),
            OpKind::Registry(id) => Some(syntax::registry_template(*id)),
            OpKind::Operator(_) => Some(syntax::OPERATOR),
            OpKind::Other(name) => syntax::foreign_template(name),
        };
        let Some(template) = template else {
            let message = format!("`{kind}` can be read only in the generic form, `\"{kind}\"(…)`");
            return Err(self.cursor.error_at(start, message));
        };
        let mut pieces = syntax::pieces(template);
        while let Some(piece) = pieces.next() {
            match piece {
                Piece::If(_) if !self.sees_operand() => {
                    pieces.find(|&piece| piece == Piece::End);
                }
                piece => self.piece(op, piece)?,
            }
        }
        if let Some(terminator) = syntax::implicit_terminator(&kind) {
            let block = self.module.body(op, 0);
            if !self
                .module
                .terminator(block)
                .is_some_and(|last| self.module.is(last, terminator))
            {
                Builder::at_end(&mut self.module, block).op(terminator, &[], []);
            }
        }
        Ok(())
    }

    fn sees_operand(&mut self) -> bool {
        self.cursor.sees("%")
    }

    fn piece(&mut self, op: Op, piece: Piece) -> Result<()> {
        let (start, count) = (self.cursor.here(), self.module.operands(op).len());
        let cursor = &mut self.cursor;
        match piece {
            Piece::Text(text) => cursor.expect_text(text)?,
            Piece::Operand(_) => self.operand(op)?,
            Piece::Operands(_) => self.operands(op)?,
            Piece::OperandType(index) => {
                let ty = cursor.ty()?;
                self.check_types(op, index..index + 1, &[ty], start)?;
            }
            Piece::OperandTypes(from) => self.operand_types(op, from)?,
            Piece::Attribute(name) => {
                let attribute = match self.module.is(op, Structural::ConstantFloat) {
                    true => cursor.number().and_then(|number| {
                        cursor.typed_number(number, opsmith_runtime::DType::F64.into(), start)
                    })?,
                    false => cursor.bare_attribute()?,
                };
                let attribute = match attribute {
                    // MLIR's bools are one-bit integers, and may be spelt so.
                    Attribute::Int(bit @ 0..=1, _)
                        if self.module.is(op, Structural::ConstantBool) =>
                    {
                        Attribute::Bool(bit == 1)
                    }
                    other => other,
                };
                self.module.set_attribute(op, name, attribute);
            }
            Piece::SymbolName(name) => {
                self.module
                    .set_attribute(op, name, Attribute::String(cursor.symbol()?));
            }
            Piece::TypedValue => {
                let attribute = cursor.attribute()?;
                self.module
                    .add_result(op, cursor.type_of(&attribute, start)?);
                self.module.set_attribute(op, "value", attribute);
            }
            Piece::Private if cursor.eat("private") => {
                self.module.set_attribute(op, "isPrivate", Attribute::Unit);
            }
            Piece::Visibility if cursor.sees("\"") => {
                self.module.set_attribute(
                    op,
                    "sym_visibility",
                    Attribute::String(cursor.string()?),
                );
            }
            Piece::Dictionary => self.dictionary(op)?,
            Piece::Results => {
                let types = cursor.types()?;
                self.add_results(op, types);
            }
            Piece::SameType => {
                let ty = cursor.ty()?;
                self.check_types(op, 0..count, &vec![ty.clone(); count], start)?;
                self.module.add_result(op, ty);
            }
            Piece::Signature(from) => self.signature(op, from)?,
            Piece::Gives(text) => {
                self.module
                    .add_result(op, Cursor::new(text, 0..text.len(), "").ty()?);
            }
            Piece::Region => {
                let has_label = self.region_has_label()?;
                self.region(op, (!has_label).then(Vec::new))?;
            }
            Piece::Regions if cursor.sees("{") && !cursor.sees("{-#") => self.regions(op)?,
            Piece::Half(half) => {
                self.typed_operands(op)?;
                if half == 1 && self.module.operands(op).len() != 2 * count {
                    return Err(self
                        .cursor
                        .error_at(start, "expected as many values as keys"));
                }
            }
            Piece::Slots => self.slots(op)?,
            Piece::Successor => self.successor_with_operands(op)?,
            Piece::Private | Piece::Visibility | Piece::Regions | Piece::If(_) | Piece::End => {}
        }
        Ok(())
    }

    fn region_has_label(&mut self) -> Result<bool> {
        let start = self.cursor.here();
        self.cursor.expect("{")?;
        let found = self.cursor.sees("^");
        self.cursor.offset = start;
        Ok(found)
    }

    fn operand_types(&mut self, op: Op, from: usize) -> Result<()> {
        let start = self.cursor.here();
        let types = self.cursor.types()?;
        self.check_types(op, from..self.module.operands(op).len(), &types, start)
    }

    /// `%a, %b : type, type`, or nothing.
    fn typed_operands(&mut self, op: Op) -> Result<()> {
        let from = self.module.operands(op).len();
        if self.sees_operand() {
            self.operands(op)?;
            self.cursor.expect(":")?;
            self.operand_types(op, from)?;
        }
        Ok(())
    }

    fn slots(&mut self, op: Op) -> Result<()> {
        let mut names = Vec::new();
        while self.cursor.sees("@") {
            names.push(Attribute::Symbol(self.cursor.symbol()?));
            self.cursor.expect("(")?;
            self.operand(op)?;
            self.cursor.expect(":")?;
            self.operand_types(op, names.len() - 1)?;
            self.cursor.expect(")")?;
        }
        self.module
            .set_attribute(op, "slotSymNames", Attribute::Array(names));
        Ok(())
    }

    fn successor_with_operands(&mut self, op: Op) -> Result<()> {
        let before = self.module.operands(op).len();
        let mut successors = self.module.successors(op).to_vec();
        successors.push(self.successor(op)?);
        if self.cursor.eat("(") {
            self.typed_operands(op)?;
            self.cursor.expect(")")?;
        }
        if successors.len() == 2 {
            let (first, second) = (before - 1, self.module.operands(op).len() - before);
            let sizes = Attribute::Other(format!("array<i32: 1, {first}, {second}>").into());
            self.module.set_attribute(op, syntax::SEGMENT_SIZES, sizes);
        }
        self.module.set_successors(op, successors);
        Ok(())
    }

    /// `@name attributes {…} { ops }`, where only the region is needed.
    fn nested_module(&mut self, op: Op) -> Result<()> {
        if self.cursor.sees("@") {
            self.module
                .set_attribute(op, "sym_name", Attribute::String(self.cursor.symbol()?));
        }
        if self.cursor.eat("attributes") {
            self.dictionary(op)?;
        }
        self.region(op, Some(Vec::new()))
    }

    /// `private @name(%a: type {…}) -> (type {…}) attributes {…} { ops }`.
    fn function(&mut self, op: Op) -> Result<()> {
        let cursor = &mut self.cursor;
        if let Some(word) = ["private", "public", "nested"]
            .into_iter()
            .find(|word| cursor.eat(word))
        {
            self.module
                .set_attribute(op, "sym_visibility", Attribute::string(word));
        }
        self.module
            .set_attribute(op, "sym_name", Attribute::String(cursor.symbol()?));

        let mut parameters: Vec<Parameter<'t>> = Vec::new();
        let with_attributes =
            |cursor: &mut Cursor| Ok((cursor.ty()?, cursor.optional_dictionary()?));
        cursor.expect("(")?;
        let are_named = cursor.sees("%") || cursor.sees(")");
        let inputs = cursor.list(")", |cursor| {
            let (start, mut name) = (cursor.here(), "");
            if are_named {
                name = cursor.prefixed(b'%', "an argument")?;
                cursor.expect(":")?;
            }
            let (ty, attributes) = with_attributes(cursor)?;
            cursor.skip_location()?;
            parameters.push((name, start, ty.clone()));
            Ok((ty, attributes))
        })?;
        let results = match cursor.eat("->") {
            true if cursor.eat("(") => cursor.list(")", with_attributes)?,
            true => vec![(cursor.ty()?, Attributes::default())],
            false => Vec::new(),
        };

        let mut split = |name, typed: Vec<(Type, Attributes)>| {
            let (types, all): (Vec<_>, Vec<_>) = typed.into_iter().unzip();
            if all
                .iter()
                .any(|attributes: &Attributes| !attributes.is_empty())
            {
                let all = all.into_iter().map(Attribute::Dictionary).collect();
                self.module.set_attribute(op, name, Attribute::Array(all));
            }
            types
        };
        let ty = Type::Function(split("arg_attrs", inputs), split("res_attrs", results));
        self.module
            .set_attribute(op, "function_type", Attribute::Type(ty));
        if self.cursor.eat("attributes") {
            self.dictionary(op)?;
        }
        if self.cursor.sees("{") && !self.cursor.sees("{-#") {
            return self.region(op, are_named.then_some(parameters));
        }
        self.module.add_blocks(op, Vec::new());
        Ok(())
    }

    /// Checks the body against the declared type, which from here on is read from the body.
    pub(super) fn finish_function(&mut self, op: Op) -> Result<()> {
        let module = &self.module;
        let (Some(Attribute::Type(Type::Function(inputs, results))), [blocks]) =
            (module.attribute(op, "function_type"), module.regions(op))
        else {
            return Err(module.error(op, "expected a `function_type` and one region"));
        };
        let differ = |op, verb, found: Vec<Type>, declared: &[Type]| match found == declared {
            true => Ok(()),
            false => {
                let (found, declared) = (Commas(&found), Commas(declared));
                Err(module.error(
                    op,
                    format_args!("{verb} ({found}), but the function declares ({declared})"),
                ))
            }
        };
        if let Some(&entry) = blocks.first() {
            differ(
                op,
                "the body takes",
                module.types(module.arguments(entry)),
                inputs,
            )?;
        }
        let terminators = blocks.iter().filter_map(|&block| module.terminator(block));
        let returns: Vec<Op> = terminators
            .filter(|&last| module.is(last, Structural::Return))
            .collect();
        for &last in &returns {
            differ(
                last,
                "returns",
                module.types(module.operands(last)),
                results,
            )?;
        }
        if !returns.is_empty() {
            self.module.attributes_mut(op).remove("function_type");
        }
        Ok(())
    }
}
