//! The rules that tie classes, objects, methods and global slots together.

use opsmith_runtime::Result;
use rustc_hash::FxHashSet;

use super::Verifier;
use crate::ir::{Attribute, Op, Structural, Type};

impl Verifier<'_> {
    /// The ops in the body of a class or an object, which must be of the kinds given.
    fn members(&self, op: Op, kinds: &[Structural]) -> Result<Vec<Op>> {
        let module = self.module;
        let mut members: Vec<Op> = module.ops(module.body(op, 0)).collect();
        members.pop();
        for &member in &members {
            match module
                .structural(member)
                .filter(|kind| kinds.contains(kind))
            {
                Some(kind) => self.parts(member, kind)?,
                None => {
                    return Err(module.error(
                        member,
                        format_args!("is not allowed inside a {}", module.kind(op)),
                    ));
                }
            }
        }
        Ok(members)
    }

    fn name(&self, member: Op) -> &str {
        self.module
            .text_attribute(member, "name")
            .unwrap_or_default()
    }

    pub(super) fn class(&self, op: Op) -> Result<()> {
        let mut names = FxHashSet::default();
        for member in self.members(op, &[Structural::Attr, Structural::Method])? {
            let name = self.name(member);
            if !names.insert(name) {
                return Err(self
                    .module
                    .error(member, format_args!("the class already has a `{name}`")));
            }
        }
        Ok(())
    }

    pub(super) fn method(&self, op: Op) -> Result<()> {
        let module = self.module;
        let name = module.text_attribute(op, "function").unwrap_or_default();
        let function = self.symbol(op, name, Structural::Func)?;
        let class = module
            .parent_op(op)
            .and_then(|class| module.symbol_name(class));
        let receiver = Type::Object(class.unwrap_or_default().into());
        let fault = if module.regions(function).iter().all(Vec::is_empty) {
            "have a body".into()
        } else if module.is_public(function) {
            "be private".into()
        } else if module.function_type(function).0.first() != Some(&receiver) {
            format!("take a {receiver} first")
        } else {
            return Ok(());
        };
        Err(module.error(op, format_args!("@{name} must {fault}")))
    }

    /// An object's slots are its class's attributes, in order.
    pub(super) fn object(&self, op: Op) -> Result<()> {
        let module = self.module;
        let Type::Object(name) = module.ty(module.result(op)) else {
            return Ok(());
        };
        let class = self.symbol(op, name, Structural::ClassType)?;
        self.parts(class, Structural::ClassType)?;
        let mut attributes = self.members(class, &[Structural::Attr, Structural::Method])?;
        attributes.retain(|&member| module.is(member, Structural::Attr));
        let slots = self.members(op, &[Structural::Slot])?;
        if slots.len() != attributes.len() {
            let (found, expected) = (slots.len(), attributes.len());
            return Err(module.error(
                op,
                format_args!("found {found} slot(s), but @{name} has {expected} attribute(s)"),
            ));
        }
        for (slot, attribute) in slots.into_iter().zip(attributes) {
            let (found, expected) = (self.name(slot), self.name(attribute));
            if found != expected {
                return Err(
                    module.error(slot, format_args!("found `{found}`, expected `{expected}`"))
                );
            }
            if let Some(Attribute::Type(bound)) = module.attribute(attribute, "type") {
                self.within(slot, module.ty(module.operands(slot)[0]), bound)?;
            }
        }
        Ok(())
    }

    /// A module's one initializer gives each global slot one value, within its bound.
    pub(super) fn global_slots(&self, container: Op) -> Result<()> {
        let module = self.module;
        let of_kind = |kind| {
            module
                .ops(module.body(container, 0))
                .filter(move |&op| module.is(op, kind))
        };
        let mut initializers = of_kind(Structural::ModuleInitializer);
        let Some(last) = initializers
            .next()
            .and_then(|op| module.terminator(module.body(op, 0)))
        else {
            return Ok(());
        };
        if let Some(second) = initializers.next() {
            return Err(module.error(second, "a module may have only one"));
        }
        let names = module
            .attribute(last, "slotSymNames")
            .and_then(Attribute::as_array)
            .unwrap_or_default();
        if names.len() != module.operands(last).len() {
            return Err(module.error(last, "expected one value for each slot"));
        }
        let mut seen = FxHashSet::default();
        for (name, &value) in names.iter().zip(module.operands(last)) {
            let slot = self.symbol(
                last,
                name.as_str().unwrap_or_default(),
                Structural::GlobalSlot,
            )?;
            if !seen.insert(slot) {
                return Err(module.error(last, format_args!("{name} is initialized twice")));
            }
            if let Some(Attribute::Type(bound)) = module.attribute(slot, "typeBound") {
                self.within(last, module.ty(value), bound)?;
            }
        }
        match of_kind(Structural::GlobalSlot).find(|slot| !seen.contains(slot)) {
            Some(slot) => Err(module.error(slot, "the module's initializer gives it no value")),
            None => Ok(()),
        }
    }
}
