//! A schedule: buffers, and the steps that fill them.

use std::collections::BTreeSet;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use opsmith_runtime::{DType, Tensor};

use super::attend::Attention;
use super::quantised::Blocked;
use crate::back::targets::dots::Dot;
use crate::loops::{
    BinaryOp, Dims, Element, Fold, Graph, Load, Origin, Output, Rewriter, Summand, SymInt, Symbol,
    TensorId, TensorType, Uses, Variable,
};

pub(crate) struct Plan {
    pub buffers: Buffers,
    pub steps: Vec<Step>,
    /// How many workspace slots the `Reserve` steps use.
    pub slots: usize,
    /// The written inputs that the steps change themselves, and so have no output for.
    pub in_place: Vec<usize>,
    /// Each output that may have the memory of an input, with that input.
    pub continued: Vec<(usize, usize)>,
}

pub(crate) type Buffers = PrimaryMap<TensorId, Buffer>;

/// Memory for a tensor. Unlike a tensor of the graph, it may be written more than once.
#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub dtype: DType,
    pub shape: Dims,
    pub place: Place,
    /// The dimensions from outermost to innermost; `None` until the first writer chooses.
    pub order: Option<Vec<usize>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Input(usize),
    Constant(Tensor),
    Output(usize),
    Workspace,
    /// Workspace of which each thread has its own, inside a `Parallel` or an `Attend` step.
    Scratch,
    /// The part of `host` that starts at `corner`. It takes the host's order.
    Inside {
        host: TensorId,
        corner: Dims,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Obtains the memory of an output, or of a workspace buffer from `slot`.
    Reserve {
        buffer: TensorId,
        slot: usize,
    },
    Run(Kernel),
    Attend(Box<Attention>),
    /// Defines `symbol` as 1 if the caller gave one memory for both `buffers`, and else as 0.
    Compare {
        symbol: Symbol,
        buffers: [TensorId; 2],
    },
    /// On a GPU: starts the launch at `position`, which touches `buffers`.
    Launch {
        position: usize,
        buffers: Vec<TensorId>,
    },
    /// Has a failure of the call give `buffer` back its `values`, in runs of `length`, at those
    /// `positions` that are not negative. A position counts such runs.
    Remember {
        buffer: TensorId,
        positions: TensorId,
        values: TensorId,
        length: SymInt,
    },
    Bind {
        symbol: Symbol,
        value: Element,
    },
    Check {
        condition: Element,
        message: String,
    },
    If {
        condition: Element,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// Runs `body` while `counter` is below `count` and `proceed` holds.
    Loop {
        counter: Symbol,
        count: SymInt,
        proceed: Element,
        body: Vec<Step>,
    },
    /// Runs the kernels for each `counter` below `count`, in any order and on any thread.
    Parallel {
        counter: Symbol,
        count: SymInt,
        body: Vec<Kernel>,
    },
}

/// One loop nest. At each point of the axes, in any order, it folds and then stores.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    /// Axes and steps run from outermost to innermost.
    pub fold: Fold,
    /// Their values may use the accumulators.
    pub stores: Vec<Store>,
    /// Whether the stores run after every step, as in a scan or a scatter, or after the last.
    pub stores_each_step: bool,
    pub strategy: Strategy,
    pub origins: Vec<Arc<Origin>>,
}

/// Nothing is loaded for `index` and `value` where `condition` is false.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Store {
    pub condition: Element,
    pub buffer: TensorId,
    pub index: Dims,
    pub value: Element,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Strategy {
    /// Vectors run along the last axis, if there is one.
    AlongAxis,
    /// Vectors run along the last step, and their lanes are combined at the end.
    AlongStep,
    /// No vectors: each point of the axes runs its steps alone.
    Scalar,
    /// As `AlongAxis`, but a step runs on a long strip of vectors before the next one does.
    Strips,
    /// As `AlongAxis`, in blocks. What is contiguous along this loop instead is transposed.
    Crossed(Variable),
    /// The update adds `rows * columns`: a load times what panels hold. The last axis is the
    /// column; once the plan is flattened, the one before it is the row.
    Tile(Tile),
}

/// The block of a contraction's result that stays in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile {
    pub rows: i64,
    /// A multiple of the vector width.
    pub columns: i64,
    /// How many of the packed operand's panels those columns are.
    pub panels: i64,
    /// How many rows meet every panel before the next rows do.
    pub block_rows: i64,
    /// Whether the panels are too many to stay in cache, so that the next should be prefetched.
    pub streams: bool,
    /// Whether the result is too large to be in cache already.
    pub fetches_results: bool,
    /// Whether the one panel is an operand as it lies, which ends before the tile does.
    pub masks_columns: bool,
    /// The counter of a loop on whose odd trips the panels are taken last first. Each trip then
    /// starts with those that the trip before left in cache.
    pub trip: Option<Symbol>,
    /// `None` for floats.
    pub words: Option<Words>,
}

/// How a tile multiplies integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Words {
    pub dot: &'static Dot,
    /// The rows and the columns as the instruction takes them.
    pub operands: [DType; 2],
}

impl Words {
    /// How many steps a word holds.
    pub(crate) fn group(self) -> i64 {
        4 / self.operands[0].size() as i64
    }

    /// Whether a block is summed in 16 bits, by the dot's `pairs`.
    pub(crate) fn is_paired(self) -> bool {
        self.operands[0].size() < self.dot.operands[0].size()
    }
}

impl Plan {
    /// The buffers that some step touches.
    pub(crate) fn used_buffers(&self) -> BTreeSet<TensorId> {
        let mut used = BTreeSet::new();
        (self.steps.iter())
            .for_each(|step| step.visit(&mut |step| used.extend(step.own_buffers())));
        used
    }

    /// Puts `length` integers before the outputs of this plan and of its `interface`.
    pub(crate) fn add_table(&mut self, interface: &mut Graph, length: usize) -> TensorId {
        for buffer in self.buffers.values_mut() {
            if let Place::Output(position) = &mut buffer.place {
                *position += 1;
            }
        }
        self.continued.iter_mut().for_each(|pair| pair.0 += 1);
        let (dtype, shape, writes) = (DType::I64, [length].into(), None);
        let tensor = interface.tensors.push(TensorType { dtype, shape });
        interface.outputs.insert(0, Output { tensor, writes });
        let table = Buffer::workspace(dtype, shape).at(Place::Output(0));
        self.buffers.push(table)
    }
}

impl Buffer {
    pub(super) fn workspace(dtype: DType, shape: Dims) -> Self {
        Self {
            dtype,
            shape,
            place: Place::Workspace,
            order: None,
        }
    }

    pub(super) fn constant(data: Tensor) -> Self {
        Self::workspace(data.dtype(), data.shape().into()).at(Place::Constant(data))
    }

    /// The same buffer, row-major at `place`.
    pub(super) fn at(self, place: Place) -> Self {
        let order = Some((0..self.shape.len()).collect());
        Self {
            place,
            order,
            ..self
        }
    }

    /// The stride of each dimension, and the number of elements that the buffer spans.
    pub(crate) fn strides(&self) -> (Dims, SymInt) {
        let natural: Vec<usize> = (0..self.shape.len()).collect();
        let mut strides = vec![SymInt::from(0); natural.len()];
        let mut span = SymInt::from(1);
        for &axis in self.order.as_ref().unwrap_or(&natural).iter().rev() {
            // Rows that are a multiple of 2 KiB apart would evict each other from the L1 cache.
            let bytes = span
                .as_constant()
                .and_then(|span| span.checked_mul(self.dtype.size() as i64));
            if matches!(self.place, Place::Workspace | Place::Scratch)
                && bytes.is_some_and(|bytes| bytes > 0 && bytes % 2048 == 0)
                && !self.shape[axis].is_at_most(8)
            {
                span = span + 64 / self.dtype.size();
            }
            strides[axis] = span;
            span = span * self.shape[axis];
        }
        (strides.into(), span)
    }
}

/// The buffer whose memory `buffer` lies in.
pub(super) fn owner(buffers: &Buffers, mut buffer: TensorId) -> TensorId {
    while let Place::Inside { host, .. } = buffers[buffer].place {
        buffer = host;
    }
    buffer
}

/// The buffer that owns the memory at `index`, and the position in it.
pub(super) fn locate(buffers: &Buffers, buffer: TensorId, index: Dims) -> (TensorId, SymInt) {
    match buffers[buffer].place {
        Place::Inside { host, corner } => locate(
            buffers,
            host,
            index.into_iter().zip(corner).map(|(a, b)| a + b).collect(),
        ),
        _ => (buffer, index.dot(buffers[buffer].strides().0)),
    }
}

impl Store {
    pub(crate) fn new(buffer: TensorId, index: Dims, value: Element) -> Self {
        Self {
            condition: true.into(),
            buffer,
            index,
            value,
        }
    }

    /// The place that is written, as a load.
    pub(crate) fn target(self) -> Load {
        Load {
            dtype: self.value.dtype(),
            tensor: self.buffer,
            index: self.index,
        }
    }
}

impl Kernel {
    /// A kernel without steps.
    pub(crate) fn map(axes: Vec<Variable>, stores: Vec<Store>, origins: Vec<Arc<Origin>>) -> Self {
        let fold = Fold {
            axes,
            steps: Vec::new(),
            initial: Vec::new(),
            update: Vec::new(),
        };
        Self {
            fold,
            stores,
            stores_each_step: false,
            strategy: Strategy::AlongAxis,
            origins,
        }
    }

    /// Every expression, the stores' targets included.
    pub(crate) fn elements(&self) -> impl Iterator<Item = Element> {
        let stores = self
            .stores
            .iter()
            .flat_map(|store| [store.condition, store.value, store.target().element()]);
        self.fold
            .initial
            .iter()
            .chain(&self.fold.update)
            .copied()
            .chain(stores)
    }

    pub(crate) fn loads(&self) -> Vec<Load> {
        let indices = self
            .stores
            .iter()
            .flat_map(|store| store.index)
            .map(Element::from);
        let values = self
            .stores
            .iter()
            .flat_map(|store| [store.condition, store.value]);
        let fold = self.fold.initial.iter().chain(&self.fold.update).copied();
        Uses::of(fold.chain(values).chain(indices)).loads
    }

    /// The loads and the stores' targets.
    pub(crate) fn accesses(&self) -> Vec<Load> {
        Uses::of(self.elements()).loads
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = Variable> {
        self.fold.axes.iter().chain(&self.fold.steps).copied()
    }

    /// A variable whose number no axis or step has. `spare` tells several apart.
    pub(crate) fn fresh_variable(&self, spare: u32, extent: SymInt) -> Variable {
        let number = self
            .variables()
            .map(|variable| variable.number + 1)
            .max()
            .unwrap_or(0)
            + spare;
        Variable { number, extent }
    }

    /// Rewrites every expression. A rule for loads must map a store's target to a load.
    pub(crate) fn rewrite(&mut self, mut rewriter: Rewriter<'_>) {
        for element in self.fold.initial.iter_mut().chain(&mut self.fold.update) {
            *element = rewriter.element(*element);
        }
        for store in &mut self.stores {
            let target = rewriter
                .element(store.target().element())
                .as_load()
                .expect("a target stays a load");
            let (condition, value) = (
                rewriter.element(store.condition),
                rewriter.element(store.value),
            );
            *store = Store {
                condition,
                buffer: target.tensor,
                index: target.index,
                value,
            };
        }
    }

    /// The term, if this is a sum from zero in f32, f64 or i32.
    fn term(&self) -> Option<Element> {
        let [(BinaryOp::Add, term)] = self.fold.reductions()?[..] else {
            return None;
        };
        let is_plain = matches!(term.dtype(), DType::F32 | DType::F64 | DType::I32)
            && !self.stores_each_step
            && self.fold.initial == [Element::zero(term.dtype())];
        is_plain.then_some(term)
    }

    pub(super) fn summand(&self) -> Option<Summand> {
        Summand::of(self.term()?)
    }

    pub(crate) fn blocked(&self) -> Option<Blocked> {
        Blocked::of(self.term()?, *self.fold.steps.last()?)
    }

    /// The two factors of a sum of products from zero. See [`is_masked`](Self::is_masked).
    pub(crate) fn factors(&self) -> Option<[Element; 2]> {
        (self.blocked().map(|it| it.factors)).or_else(|| Some(self.summand()?.factors))
    }

    /// Whether a sum of the plain products must be done again, by the fold itself, where it is NaN.
    pub(crate) fn is_masked(&self) -> bool {
        self.summand().is_some_and(Summand::is_masked)
    }

    pub(super) fn set_factors(&mut self, left: Element, right: Element) {
        let summand = self.summand().expect("the kernel is a sum of products");
        let widened = |dtype| [left, right].map(|factor| factor.to(dtype));
        self.set_term(match self.blocked() {
            Some(mut blocked) => {
                blocked.factors = widened(DType::I32);
                blocked.element()
            }
            None => summand
                .with_factors(widened(summand.factors[0].dtype()))
                .element(),
        });
    }

    pub(super) fn set_term(&mut self, term: Element) {
        self.fold.update = vec![Element::accumulator(term.dtype(), 0) + term];
    }

    /// How many times the innermost body runs.
    pub(crate) fn points(&self) -> SymInt {
        self.variables().map(|variable| variable.extent).product()
    }
}

impl Step {
    /// The step lists nested in this step.
    pub(super) fn blocks_mut(&mut self) -> Vec<&mut Vec<Step>> {
        match self {
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Self::Loop { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }

    /// The expression that the step itself evaluates, outside any kernel.
    pub(super) fn scalar_mut(&mut self) -> Option<&mut Element> {
        match self {
            Self::Bind { value, .. } => Some(value),
            Self::Check { condition, .. } | Self::If { condition, .. } => Some(condition),
            Self::Loop { proceed, .. } => Some(proceed),
            _ => None,
        }
    }

    pub(super) fn scalar(&self) -> Option<Element> {
        match *self {
            Self::Bind { value, .. } => Some(value),
            Self::Check { condition, .. } | Self::If { condition, .. } => Some(condition),
            Self::Loop { proceed, .. } => Some(proceed),
            _ => None,
        }
    }

    pub(super) fn kernels(&self) -> &[Kernel] {
        match self {
            Self::Run(kernel) => std::slice::from_ref(kernel),
            Self::Parallel { body, .. } => body,
            _ => &[],
        }
    }

    /// Calls `visit` on this step, and then on those nested in it.
    pub(super) fn visit(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        let blocks: [&[Self]; 2] = match self {
            Self::If {
                then, otherwise, ..
            } => [then, otherwise],
            Self::Loop { body, .. } => [body, &[]],
            _ => return,
        };
        blocks
            .into_iter()
            .flatten()
            .for_each(|step| step.visit(visit));
    }

    pub(super) fn kernels_mut(&mut self) -> &mut [Kernel] {
        match self {
            Self::Run(kernel) => std::slice::from_mut(kernel),
            Self::Parallel { body, .. } => body,
            _ => &mut [],
        }
    }

    /// The buffers that the step itself writes.
    pub(super) fn written(&self) -> Vec<TensorId> {
        if let Self::Attend(attention) = self {
            return attention.written().map(|load| load.tensor).to_vec();
        }
        let stores = self.kernels().iter().flat_map(|kernel| &kernel.stores);
        stores.map(|store| store.buffer).collect()
    }

    /// The buffers that the step itself touches, without those of its blocks.
    pub(super) fn own_buffers(&self) -> Vec<TensorId> {
        match self {
            &Self::Remember {
                buffer,
                positions,
                values,
                ..
            } => return vec![buffer, positions, values],
            Self::Launch { buffers, .. } => return buffers.clone(),
            Self::Compare { buffers, .. } => return buffers.to_vec(),
            Self::Attend(attention) => {
                let loads = Uses::of(attention.elements()).loads;
                return loads.iter().map(|load| load.tensor).collect();
            }
            _ => {}
        }
        let mut loads = Uses::of(self.scalar()).loads;
        loads.extend(self.kernels().iter().flat_map(Kernel::accesses));
        loads.iter().map(|load| load.tensor).collect()
    }
}

/// Calls `visit` on every step, before those nested in it.
pub(super) fn walk(steps: &mut [Step], visit: &mut impl FnMut(&mut Step)) {
    for step in steps {
        visit(step);
        step.blocks_mut()
            .into_iter()
            .for_each(|block| walk(block, visit));
    }
}
