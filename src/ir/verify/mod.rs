//! Checks that a module is well formed. Types are compared as their text gives them.

mod objects;
mod schema;
mod structure;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub(crate) use self::schema::check as verify_schema;
pub(crate) use self::schema::suits_torch_mlir;
use opsmith_runtime::Result;

use super::commas::Commas;
use super::{Block, Module, Op, OpKind, Structural, Type, Value};

/// Returns the first fault in `module`, with its op and its place.
pub(crate) fn verify(module: &Module) -> Result<()> {
    let mut verifier = Verifier {
        module,
        symbols: FxHashMap::default(),
        visible: SecondaryMap::new(),
    };
    verifier.op(module.root())
}

struct Verifier<'m> {
    module: &'m Module,
    /// The functions, classes and slots of the innermost `builtin.module`.
    symbols: FxHashMap<&'m str, Op>,
    visible: SecondaryMap<Value, bool>,
}

impl<'m> Verifier<'m> {
    fn op(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        if let Some(index) = module
            .operands(op)
            .iter()
            .position(|&value| !self.visible[value])
        {
            return Err(module.error(op, format_args!("operand {index} is not defined before it")));
        }
        match *module.kind(op) {
            OpKind::Registry(id) => schema::check(module, op, id)?,
            OpKind::Structural(structural) => self.structural(op, structural)?,
            OpKind::Operator(_) | OpKind::Other(_) => {}
        }
        let outer = match module.is(op, Structural::Module) {
            true => Some(self.enter_module(op)?),
            false => None,
        };
        for blocks in module.regions(op) {
            self.region(blocks)?;
        }
        if let Some(outer) = outer {
            self.global_slots(op)?;
            self.symbols = outer;
        }
        Ok(())
    }

    fn region(&mut self, blocks: &[Block]) -> Result<()> {
        let module = self.module;
        let mut defined = Vec::new();
        for &block in blocks {
            self.show(module.arguments(block), &mut defined);
            for op in module.ops(block) {
                self.op(op)?;
                self.show(module.results(op), &mut defined);
            }
        }
        for value in defined {
            self.visible[value] = false;
        }
        Ok(())
    }

    fn show(&mut self, values: &[Value], defined: &mut Vec<Value>) {
        for &value in values {
            self.visible[value] = true;
            defined.push(value);
        }
    }

    /// Gathers the symbols of a `builtin.module`, and returns those that were in force.
    fn enter_module(&mut self, op: Op) -> Result<FxHashMap<&'m str, Op>> {
        let module = self.module;
        let outer = std::mem::take(&mut self.symbols);
        for op in module.ops(module.body(op, 0)) {
            if let Some(name) = module.symbol_name(op)
                && self.symbols.insert(name, op).is_some()
            {
                return Err(module.error(op, format_args!("@{name} is defined twice")));
            }
        }
        Ok(outer)
    }

    /// The op of that kind which `op` names.
    fn symbol(&self, op: Op, name: &str, kind: Structural) -> Result<Op> {
        let found = self
            .symbols
            .get(name)
            .filter(|&&found| self.module.is(found, kind));
        let message = format_args!("no {} is named @{name}", kind.name());
        found.copied().ok_or_else(|| self.module.error(op, message))
    }

    /// Checks that `values`, which are `what` to `op`, have the `expected` types.
    fn same_types(&self, op: Op, what: &str, values: &[Value], expected: &[Type]) -> Result<()> {
        let agree = |(&value, expected): (&Value, &Type)| {
            let found = self.module.ty(value);
            found == expected || found.without_symbols() == expected.without_symbols()
        };
        if values.len() == expected.len() && values.iter().zip(expected).all(agree) {
            return Ok(());
        }
        let (found, expected) = (self.module.types(values), Commas(expected));
        Err(self.module.error(
            op,
            format_args!("{what}: found ({}), expected ({expected})", Commas(&found)),
        ))
    }
}

/// Whether every value of type `narrow` is one of type `wide`, by TorchScript's rules.
pub(crate) fn is_subtype(narrow: &Type, wide: &Type) -> bool {
    match (narrow, wide) {
        (_, Type::Any)
        | (Type::Int | Type::Float, Type::Number)
        | (Type::None, Type::Optional(_)) => true,
        (Type::Union(members), _) => members.iter().all(|member| is_subtype(member, wide)),
        (Type::Optional(inner), _) => is_subtype(inner, wide) && is_subtype(&Type::None, wide),
        (Type::Number, Type::Union(_)) => {
            is_subtype(&Type::Int, wide) && is_subtype(&Type::Float, wide)
                || matches!(wide, Type::Union(members) if members.contains(narrow))
        }
        (_, Type::Union(members)) => members.iter().any(|member| is_subtype(narrow, member)),
        (_, Type::Optional(inner)) => is_subtype(narrow, inner),
        (Type::Tuple(ours), Type::Tuple(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_subtype(a, b))
        }
        (Type::Tensor(ours), Type::Tensor(theirs)) => {
            let constant = |size: &super::Size| size.and_then(|size| size.as_constant());
            let sizes_fit = match (&ours.sizes, &theirs.sizes) {
                (Some(ours), Some(theirs)) => ours
                    .iter()
                    .zip(theirs)
                    .all(|(a, b)| constant(b).is_none() || constant(a).is_some()),
                (ours, theirs) => ours.is_some() || theirs.is_none(),
            };
            let unknown = super::ElementType::Unknown;
            let element_fits = theirs.element == unknown || ours.element != unknown;
            ours.kind == theirs.kind && ours.is_compatible(theirs) && sizes_fit && element_fits
        }
        _ => narrow.without_symbols() == wide.without_symbols(),
    }
}
