//! Sums of products, from matmul to convolution, as tiles.

use opsmith_runtime::DType::{F32, F64, I32};

use super::launch::{Mapping, Part, Product, count};
use super::operand::Operand;
use super::settings::Settings;
use super::tile::{self, Problem};
use crate::back::schedule::access::address;
use crate::back::schedule::layout::is_constant;
use crate::back::schedule::{Buffer, Buffers, Kernel, Store, estimate, mentions, stride};
use crate::loops::{BinaryOp, Dims, Element, Load, Rewriter, Summand, SymInt, Variable};

/// With fewer rows or columns, or steps, most of a tile would be empty.
const MIN_SIDE: i64 = 4;
const MIN_STEPS: i64 = 8;
/// A deeper sum is better cut into parts, and would pass lavapipe's limit on a thread's trips.
const MAX_STEPS: i64 = 1 << 15;

/// The axes of a sum of products, by the factors that move with them.
pub(super) struct Sides {
    /// Whether the first factor is the one that moves with the columns.
    is_swapped: bool,
    batch: Vec<Variable>,
    rows: Vec<Variable>,
    columns: Vec<Variable>,
}

/// The term, if `kernel` is a sum of products from zero.
pub(super) fn summand(kernel: &Kernel) -> Option<Summand> {
    let [(BinaryOp::Add, term)] = kernel.fold.reductions()?[..] else {
        return None;
    };
    let is_plain = !kernel.stores_each_step && kernel.fold.initial == [Element::zero(term.dtype())];
    Summand::of(term).filter(|_| is_plain && matches!(term.dtype(), F32 | F64 | I32))
}

fn is_weight(buffers: &Buffers, factor: Element) -> bool {
    let loads = factor.uses().loads;
    loads.iter().all(|load| is_constant(buffers, load))
}

/// If `kernel` is a sum of products, finds its sides and puts its loops in their order.
///
/// The columns are innermost in the result, so a convolution's is channels-last.
pub(super) fn orient(buffers: &Buffers, kernel: &mut Kernel) -> Option<Sides> {
    let factors = summand(kernel)?.factors;
    let sides = |is_swapped: bool| {
        let [left, right] = [0, 1].map(|side| factors[side ^ usize::from(is_swapped)]);
        let axes = kernel.fold.axes.iter();
        let (moving, rows): (Vec<_>, Vec<_>) = axes.partition(|&&axis| mentions(right, axis));
        let (batch, columns) = moving.iter().partition(|&&axis| mentions(left, axis));
        Sides {
            is_swapped,
            batch,
            rows,
            columns,
        }
    };
    let target = kernel.stores.first()?.target();
    let preference = |sides: &Sides| {
        let is_innermost = |&axis: &Variable| {
            buffers[target.tensor].order.is_some() && stride(address(buffers, target), axis) == 1.0
        };
        (
            sides.columns.iter().any(is_innermost),
            is_weight(buffers, factors[usize::from(!sides.is_swapped)]),
            sides.columns.len() == 1,
            sides.columns.last() == kernel.fold.axes.last(),
        )
    };
    let mut sides = [true, false]
        .map(sides)
        .into_iter()
        .max_by_key(preference)?;
    if sides.rows.is_empty() && sides.columns.is_empty() {
        return None;
    }
    // Weights are stored anew to suit the other factor, so its memory decides the order of the steps.
    let [left, right] = [0, 1].map(|side| factors[side ^ usize::from(sides.is_swapped)]);
    let is_led_by_right = is_weight(buffers, left) || sides.columns.len() > sides.rows.len().max(1);
    let sort = |variables: &mut Vec<Variable>, factor: Element| {
        let coverage = |load: &Load| load.element().uses().variables.len();
        if let Some(load) = factor.uses().loads.into_iter().max_by_key(coverage) {
            let distance = |&variable: &Variable| stride(address(buffers, load), variable);
            variables.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
        }
    };
    sort(&mut sides.rows, left);
    sort(
        &mut kernel.fold.steps,
        if is_led_by_right { right } else { left },
    );
    kernel.fold.axes = [&sides.batch[..], &sides.rows, &sides.columns].concat();
    Some(sides)
}

impl Sides {
    pub(super) fn fills_tiles(&self, kernel: &Kernel) -> bool {
        count(&self.rows).min(count(&self.columns)) >= MIN_SIDE
            && (MIN_STEPS..=MAX_STEPS).contains(&count(&kernel.fold.steps))
    }

    /// Whether each weight is used by a few results alone, whose teams should read it along the steps.
    pub(super) fn streams_weights(&self, buffers: &Buffers, kernel: &Kernel) -> bool {
        let factors = summand(kernel).into_iter().flat_map(|it| it.factors);
        self.batch.is_empty()
            && count(&kernel.fold.steps) >= 8 * MIN_STEPS
            && factors.into_iter().any(|it| is_weight(buffers, it))
    }

    /// The tiled work of `kernel`, whose addresses are flat, and any kernel that must finish it.
    pub(super) fn tile(
        &self,
        buffers: &mut Buffers,
        mut kernel: Kernel,
        settings: Settings,
    ) -> Option<(Part, Option<Kernel>)> {
        let merged = [&self.batch, &self.rows, &self.columns].map(|it| kernel.merge_variables(it));
        let step = kernel.merge_variables(&kernel.fold.steps.clone());
        let [batch, row, column] = merged;
        kernel.fold.axes = vec![batch, row, column];
        let term = summand(&kernel)?;
        let operands = self.operands(&kernel)?;
        let problem = Problem {
            batch: estimate(batch.extent),
            size: [row, column].map(|side| estimate(side.extent)),
            depth: estimate(step.extent),
            dtype: term.factors[0].dtype(),
            effort: operands.each_ref().map(Operand::effort),
            // A dynamic size may be far above its estimate, and the parts' sums would be stored.
            may_split: !term.is_masked() && kernel.points().as_constant().is_some(),
        };
        let (tile, parts) = tile::choose(&problem, settings)?;
        let rest = (parts > 1).then(|| split(buffers, &mut kernel, parts));
        let product = Product {
            tile,
            operands: self.operands(&kernel)?,
            is_masked: term.is_masked(),
        };
        let mapping = Mapping::Product(Box::new(product));
        Some((Part::new(vec![kernel], mapping), rest))
    }

    fn operands(&self, kernel: &Kernel) -> Option<[Operand; 2]> {
        let factors = summand(kernel)?.factors;
        Some([0, 1].map(|side| {
            let factor = factors[side ^ usize::from(self.is_swapped)];
            Operand::new(factor, kernel.fold.axes[side + 1], kernel.fold.steps[0])
        }))
    }
}

/// Makes `kernel` store the sums of `parts` equal parts of its steps. Gives the map that adds them up.
fn split(buffers: &mut Buffers, kernel: &mut Kernel, parts: i64) -> Kernel {
    let (axes, step) = (kernel.fold.axes.clone(), kernel.fold.steps[0]);
    let (dtype, extents) = (kernel.fold.initial[0].dtype(), Dims::of_extents(&axes));
    let length = extents.product();
    let partial = buffers.push(Buffer::workspace(dtype, [length * parts].into()));
    let place = |part: SymInt| [part * length + Dims::of_variables(&axes).flatten(extents)].into();
    let sum = Element::accumulator(dtype, 0);

    let sums = (0..parts).map(|part| Element::load(dtype, partial, place(part.into())));
    let total = sums.reduce(|a, b| a + b).expect("there are several parts");
    let mut rest = Kernel::map(axes.clone(), kernel.stores.clone(), kernel.origins.clone());
    rest.rewrite(Rewriter::new().with_element(sum, total));

    let piece = kernel.fresh_variable(0, axes[0].extent * parts);
    let offset = kernel.fresh_variable(1, step.extent / parts);
    let part = piece.index() % parts;
    kernel.stores = vec![Store::new(partial, place(part), sum)];
    let values = [piece.index() / parts, part * offset.extent + offset.index()];
    kernel.rewrite(Rewriter::new().with_variables(&[axes[0], step], values.into()));
    (kernel.fold.axes[0], kernel.fold.steps[0]) = (piece, offset);
    rest
}
