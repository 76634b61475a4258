//! The names that values and blocks print under, chosen as MLIR chooses them.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::ir::{Attribute, Block, Module, Op, OpKind, Structural, Value, number};

pub(super) struct Names {
    /// Each value as an operand: `%0`, `%0#1`, `%int1`.
    pub(super) values: SecondaryMap<Value, String>,
    pub(super) blocks: SecondaryMap<Block, usize>,
}

#[derive(Clone, Copy, Default)]
struct Counters {
    value: usize,
    argument: usize,
    conflict: usize,
}

struct Namer<'m> {
    module: &'m Module,
    generic: bool,
    names: Names,
    next: Counters,
    taken: FxHashSet<String>,
}

impl Names {
    pub(super) fn new(module: &Module, generic: bool) -> Self {
        let names = Self {
            values: SecondaryMap::with_default("%<<unknown>>".into()),
            blocks: SecondaryMap::new(),
        };
        let (next, taken) = Default::default();
        let mut namer = Namer {
            module,
            generic,
            names,
            next,
            taken,
        };
        namer.region(&[module.top()]);
        namer.names
    }
}

impl Namer<'_> {
    /// Names a region's own values, and only then those of the regions inside it.
    fn region(&mut self, blocks: &[Block]) {
        let module = self.module;
        let mut own = Vec::new();
        for (index, &block) in blocks.iter().enumerate() {
            self.names.blocks[block] = index;
            for &argument in module.arguments(block) {
                self.names.values[argument] = match index {
                    0 => format!("%arg{}", advance(&mut self.next.argument)),
                    _ => format!("%{}", advance(&mut self.next.value)),
                };
            }
            for op in module.ops(block) {
                self.results(op, &mut own);
            }
        }
        let ops = blocks.iter().flat_map(|&block| module.ops(block));
        let inner: Vec<_> = ops.flat_map(|op| module.regions(op)).collect();
        let start = self.next;
        for blocks in inner.into_iter().rev() {
            // Only the generic form keeps the numbers of sibling regions apart.
            if !self.generic {
                self.next = start;
            }
            self.region(blocks);
        }
        for name in own {
            self.taken.remove(&name);
        }
    }

    fn results(&mut self, op: Op, own: &mut Vec<String>) {
        let results = self.module.results(op);
        let hints = if self.generic {
            Vec::new()
        } else {
            hints(self.module, op)
        };
        if hints.len() != results.len() {
            let number = advance(&mut self.next.value);
            for (index, &value) in results.iter().enumerate() {
                self.names.values[value] = match results.len() {
                    1 => format!("%{number}"),
                    _ => format!("%{number}#{index}"),
                };
            }
            return;
        }
        for (&value, hint) in results.iter().zip(hints) {
            let mut name = format!("%{hint}");
            while !self.taken.insert(name.clone()) {
                name = format!("%{hint}_{}", advance(&mut self.next.conflict));
            }
            own.push(name.clone());
            self.names.values[value] = name;
        }
    }
}

fn advance(counter: &mut usize) -> usize {
    std::mem::replace(counter, *counter + 1)
}

/// The names that an op would like for its results, if any.
fn hints(module: &Module, op: Op) -> Vec<String> {
    use Structural as S;
    if let OpKind::Registry(id) = module.kind(op)
        && id.schema().returns.len() > 1
        && !super::prints_as_operator(module, op, *id)
    {
        let name = |(index, result): (usize, &crate::ops::Argument)| match result.name {
            "" => format!("result{index}"),
            name => name.into(),
        };
        return id.schema().returns.iter().enumerate().map(name).collect();
    }
    vec![
        match (module.structural(op), module.attribute(op, "value")) {
            (Some(S::ConstantNone), _) => "none".into(),
            (Some(S::ConstantStr), _) => "str".into(),
            (Some(S::FuncConstant), _) => "f".into(),
            (Some(S::ConstantBool), Some(Attribute::Bool(value))) => value.to_string(),
            (Some(S::ConstantInt), Some(Attribute::Int(value, _))) => format!("int{value}"),
            (Some(S::ConstantFloat), Some(&Attribute::Float(value, _))) => match value {
                f64::INFINITY => "floatInf".into(),
                f64::NEG_INFINITY => "float-Inf".into(),
                _ if value.is_nan() => "floatNaN".into(),
                _ => format!("float{}", number::short_float(value).replace('+', "")),
            },
            (Some(S::ConstantDevice), Some(Attribute::String(device)))
                if device.starts_with(|c: char| c.is_ascii_alphabetic())
                    && !device.starts_with("arg") =>
            {
                let legal = |byte: u8| match byte.is_ascii_alphanumeric() || byte == b'_' {
                    true => char::from(byte).to_string(),
                    false => format!("{byte:X}"),
                };
                device.bytes().map(legal).collect()
            }
            _ => return Vec::new(),
        },
    ]
}
