//! Finds the weights that may be rounded, and chooses each one's format.

use indexmap::IndexMap;
use opsmith_runtime::Tensor;
use rustc_hash::FxHashMap;

use super::Quantization;
use super::blocks::BLOCK;
use super::floats::is_within;
use crate::loops::{
    BinaryOp, Element, Fold, Graph, Kind, Load, Node, Operation, Summand, TensorId, Uses, Variable,
};

/// A smaller weight would save little.
const MIN_ELEMENTS: usize = 1 << 10;

/// A weight that [`Options::quantize`](crate::Options::quantize) rounds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizedWeight {
    /// Its sizes.
    pub shape: Vec<usize>,
    /// What it is rounded to.
    pub format: Quantization,
    /// What it takes in the model.
    pub bytes_before: usize,
    /// What its rounded values and their scales take.
    pub bytes_after: usize,
}

pub(super) struct Chosen {
    pub weight: QuantizedWeight,
    /// The dimension that its blocks lie along.
    pub dim: usize,
}

/// A sum of `input * weight`.
pub(super) struct Product {
    pub input: Element,
    pub weight: Load,
    /// The dimension that the sum runs along, if the weight is a matrix with columns of its own.
    pub dim: Option<usize>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub chosen: IndexMap<TensorId, Chosen>,
    constants: FxHashMap<TensorId, Tensor>,
    views: FxHashMap<TensorId, (Vec<Variable>, Load)>,
    /// Each use of a constant: the dimension for its blocks, and whether it is looked up.
    uses: Vec<(TensorId, Option<usize>, bool)>,
}

impl Survey {
    pub(super) fn of(graph: &Graph, format: Quantization) -> Self {
        let mut survey = Self::default();
        survey.region(&graph.nodes);
        let mut uses = std::mem::take(&mut survey.uses);
        // No later layer averages out the error of the last, and a lookup has no sum to do so.
        let last = uses.iter().rfind(|it| !it.2).map(|it| it.0);
        let tables: Vec<TensorId> = uses.iter().filter(|it| it.2).map(|it| it.0).collect();
        // A product decides how the blocks lie, where there is one.
        uses.sort_by_key(|it| it.2);
        for (tensor, dim, _) in uses {
            let format = match format {
                Quantization::Int4 if last == Some(tensor) || tables.contains(&tensor) => {
                    Quantization::Int8
                }
                other => other,
            };
            if !survey.chosen.contains_key(&tensor)
                && let Some(chosen) = choose(&survey.constants[&tensor], dim, format)
            {
                survey.chosen.insert(tensor, chosen);
            }
        }
        survey
    }

    fn region(&mut self, nodes: &[Node]) {
        for node in nodes {
            (node.operation.regions().into_iter()).for_each(|region| self.region(&region.nodes));
            let loads = Uses::of(node.operation.elements()).loads.into_iter();
            let tables = loads
                .filter(Load::is_lookup)
                .filter_map(|it| self.source(it.element()));
            let tables: Vec<_> = tables
                .map(|it| (it.tensor, (it.index.len() == 2).then_some(1), true))
                .collect();
            let is_lookup = !tables.is_empty();
            self.uses.extend(tables);
            match &node.operation {
                Operation::Constant(data) if data.dtype().is_float() => {
                    self.constants.insert(node.results[0], data.clone());
                }
                Operation::Map { axes, value } if !is_lookup => {
                    let view = self
                        .source(*value)
                        .map(|it| (node.results[0], (axes.clone(), it)));
                    self.views.extend(view);
                }
                Operation::Reduce(fold) => {
                    let used = self
                        .product(fold)
                        .map(|it| (it.weight.tensor, it.dim, false));
                    self.uses.extend(used);
                }
                _ => {}
            }
        }
    }

    /// The load of a float constant that `value` is, but for views and widening.
    fn source(&self, value: Element) -> Option<Load> {
        let load = match value.kind() {
            Kind::Cast(inner) if inner.dtype().opmath() == value.dtype() => inner.as_load(),
            _ => value.as_load(),
        }?;
        match self.views.get(&load.tensor) {
            Some((axes, viewed)) => viewed.element().substitute(axes, load.index).as_load(),
            None => self.constants.contains_key(&load.tensor).then_some(load),
        }
    }

    pub(super) fn product(&self, fold: &Fold) -> Option<Product> {
        let [(BinaryOp::Add, term)] = fold.reductions()?[..] else {
            return None;
        };
        let [a, b] = Summand::of(term).filter(|it| !it.is_masked())?.factors;
        let (input, weight) = match (self.source(a), self.source(b)) {
            (None, Some(weight)) => (a, weight),
            (Some(weight), None) => (b, weight),
            _ => return None,
        };
        let (own, shape) = (
            input.uses().variables,
            self.constants[&weight.tensor].shape(),
        );
        let has_columns = weight
            .element()
            .uses()
            .variables
            .iter()
            .any(|it| !own.contains(it));
        let dim = match fold.steps[..] {
            [step] if shape.len() == 2 && has_columns => {
                (0..2).find(|&dim| weight.index[dim] == step.index())
            }
            _ => None,
        };
        Some(Product { input, weight, dim })
    }
}

/// `None` for a weight that `format` would not shrink, or cannot hold.
fn choose(data: &Tensor, dim: Option<usize>, format: Quantization) -> Option<Chosen> {
    let (shape, bytes_before) = (data.shape().to_vec(), data.bytes().len());
    let count: usize = shape.iter().product();
    (count >= MIN_ELEMENTS).then_some(())?;
    let (dim, bytes_after) = match format {
        Quantization::F16 | Quantization::BF16 => (0, 2 * count),
        Quantization::Int8 | Quantization::Int4 => {
            let scales = count / shape[dim?] * shape[dim?].div_ceil(BLOCK as usize);
            (
                dim?,
                2 * scales
                    + if format == Quantization::Int4 {
                        count / 2
                    } else {
                        count
                    },
            )
        }
    };
    let greatest = match format {
        Quantization::F16 => half::f16::MAX.to_f32(),
        _ => half::bf16::MAX.to_f32() / 2.0,
    };
    let suits = bytes_after < bytes_before && is_within(data, greatest);
    let weight = QuantizedWeight {
        shape,
        format,
        bytes_before,
        bytes_after,
    };
    suits.then_some(Chosen { weight, dim })
}
