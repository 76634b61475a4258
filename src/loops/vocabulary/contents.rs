//! Reads the contents of small tensors at compile time, so that shape computations fold.

use super::recorder::with;
use super::{Tensor, extent};
use crate::loops::{Dims, Element, Load, Number, Operation, Rewriter, SymInt, refuse};

/// Bounds the work and the stack that one question may take.
const MAX_DEFINITIONS: u32 = 512;
const MAX_DEPTH: u32 = 64;
const MAX_STEPS: i64 = 64;

impl Element {
    /// A constant or a formula of sizes for this value if it has one, else the value itself.
    pub(crate) fn resolved(self) -> Self {
        if self.as_number().is_some() {
            return self;
        }
        let resolved = resolve(self, MAX_DEPTH, &mut { MAX_DEFINITIONS });
        if resolved.uses().loads.is_empty() {
            resolved
        } else {
            self
        }
    }

    /// This value as an integer that shapes may use, even if it is read from a tensor.
    pub(crate) fn to_size(self) -> SymInt {
        extent(self, i64::MIN, i64::MAX)
    }
}

impl Tensor {
    /// The elements in row-major order, each [resolved](Element::resolved).
    pub(crate) fn contents(self) -> Vec<Element> {
        let Some(count) = self.numel().as_constant().filter(|&count| count <= 1 << 16) else {
            refuse!(
                "a list cannot be read from a tensor of shape {}",
                self.shape()
            );
        };
        (0..count)
            .map(|position| self.flat(position).resolved())
            .collect()
    }
}

fn resolve(element: Element, depth: u32, budget: &mut u32) -> Element {
    element.map_loads(|load| {
        *budget = budget.checked_sub(1)?;
        Some(resolve(definition(load)?, depth.checked_sub(1)?, budget))
    })
}

fn definition(load: Load) -> Option<Element> {
    load.index.as_constants()?;
    let shape = |tensor| with(|recorder| recorder.graph.tensors[tensor].shape);
    let own = shape(load.tensor);
    load.index.inside(own).as_bool()?.then_some(())?;
    match with(|recorder| recorder.small.get(&load.tensor).cloned())? {
        Operation::Constant(data) => {
            let position = load.index.flatten(own).as_constant()? as usize;
            Some(Element::constant(
                load.dtype,
                Number::read(load.dtype, data.bytes(), position)?,
            ))
        }
        Operation::Map { axes, value } => Some(value.substitute(&axes, load.index)),
        Operation::Concat { axis, parts } => {
            let mut position = load.index[axis].as_constant()?;
            for part in parts {
                let length = shape(part)[axis].as_constant()?;
                if position < length {
                    return Some(Element::load(
                        load.dtype,
                        part,
                        load.index.with(axis, position),
                    ));
                }
                position -= length;
            }
            None
        }
        Operation::Reduce(fold) => {
            let steps = Dims::of_extents(&fold.steps);
            let count = steps
                .product()
                .as_constant()
                .filter(|&count| count <= MAX_STEPS)?;
            let step = |running, position: i64| {
                Rewriter::new()
                    .with_variables(&fold.axes, load.index)
                    .with_variables(&fold.steps, steps.unflatten(position.into()))
                    .with_element(Element::accumulator(load.dtype, 0), running)
                    .element(fold.update[0])
            };
            Some((0..count).fold(fold.initial[0].substitute(&fold.axes, load.index), step))
        }
        _ => None,
    }
}
