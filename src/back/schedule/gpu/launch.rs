//! A launch: the kernels that start together, and how each one's points are dealt to threads.

use indexmap::IndexSet;

use super::operand::Operand;
use super::settings::THREADS;
use super::tile::Tile;
use crate::back::schedule::describe::extents;
use crate::back::schedule::{Kernel, estimate};
use crate::loops::{BinaryOp, Dims, Element, Summand, SymInt, Symbol, TensorId, Uses, Variable};

/// One kernel function on a grid. Its parts are independent, and take the workgroups in order.
pub(crate) struct Launch {
    pub parts: Vec<Part>,
    /// The arguments: these buffers, and then the values of these symbols.
    pub buffers: Vec<TensorId>,
    pub symbols: Vec<Symbol>,
}

/// Work for workgroups of [`THREADS`] threads. Every address is flat.
#[derive(Clone)]
pub(crate) struct Part {
    pub kernels: Vec<Kernel>,
    pub mapping: Mapping,
    /// Nothing is done unless this holds: an index that failed its check must not be used.
    pub guard: Element,
}

#[derive(Clone, Debug)]
pub(crate) enum Mapping {
    /// One thread takes all the steps of `width` neighbours along the last axis.
    Threads {
        width: i64,
    },
    /// A team takes a row through each of the kernels in turn. Their first axis is the row, and
    /// they share their one other loop, if they have one: a reduction's step or a map's axis.
    Rows(Team),
    /// A sum of products. The axes are a batch, a row and a column, and there is one step.
    Product(Box<Product>),
    Attention(Box<Attention>),
}

/// The threads that share a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Team {
    pub members: i64,
    /// Whether neighbouring threads have neighbouring rows, and not the same one.
    pub is_across: bool,
    /// How many neighbours in the row a member takes at once.
    pub width: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Product {
    pub tile: Tile,
    pub operands: [Operand; 2],
    /// Whether a result that is NaN is summed again, without the terms that a mask hides.
    pub is_masked: bool,
}

/// Two products with a softmax between them, whose scores never leave the workgroup.
///
/// The first kernel sums over a batch, a query and a key, and stores nothing. The second has the
/// same batch and query, and that key as its step. Its stores see three accumulators: the weighted
/// sum, the highest score and the sum of the weights. In its term, accumulator 1 is the weight.
#[derive(Clone, Debug)]
pub(crate) struct Attention {
    pub scoring: Tile,
    pub weighting: Tile,
    pub queries: Operand,
    pub keys: Operand,
    pub values: Operand,
    /// The score, from the first kernel's sum.
    pub score: Element,
    /// Whether no query sees a later key.
    pub is_causal: bool,
}

pub(super) fn count(variables: &[Variable]) -> i64 {
    estimate(Dims::of_extents(variables).product())
}

impl Team {
    /// How many rows a workgroup has.
    pub(crate) fn rows(self) -> i64 {
        THREADS / self.members
    }
}

impl Tile {
    /// How many workgroups there are along the batch, the rows and the columns of `kernel`.
    pub(crate) fn grid(self, kernel: &Kernel) -> Dims {
        let axes = &kernel.fold.axes;
        let tiles = |side: usize| axes[side + 1].extent.ceil_div(self.size[side]);
        [axes[0].extent, tiles(0), tiles(1)].into()
    }

    /// The most loop trips that a thread makes to multiply one block, and to store the results.
    fn trips(self) -> [i64; 2] {
        let results = (self.size[0] * self.size[1] + THREADS - 1) / THREADS;
        [self.depth / self.run() + 2, results + 1]
    }
}

impl Part {
    pub(super) fn new(kernels: Vec<Kernel>, mapping: Mapping) -> Self {
        let guard = true.into();
        Self {
            kernels,
            mapping,
            guard,
        }
    }

    pub(crate) fn groups(&self) -> SymInt {
        let axes = &self.kernels[0].fold.axes;
        match &self.mapping {
            Mapping::Threads { width } => {
                (Dims::of_extents(axes).product() / *width).ceil_div(THREADS)
            }
            Mapping::Rows(team) => axes[0].extent.ceil_div(team.rows()),
            Mapping::Product(product) => product.tile.grid(&self.kernels[0]).product(),
            Mapping::Attention(attention) => attention.weighting.grid(&self.kernels[1]).product(),
        }
    }

    /// At most how many loop trips one thread makes.
    pub(super) fn trips(&self) -> SymInt {
        let steps = |kernel: &Kernel| Dims::of_extents(&kernel.fold.steps);
        let first = steps(&self.kernels[0]);
        match &self.mapping {
            Mapping::Threads { .. } => (1..=first.len())
                .map(|depth| (first.head(depth - 1).product()) * (first[depth - 1] + 1))
                .sum(),
            Mapping::Rows(team) => {
                let columns = self.kernels.iter().filter_map(|it| it.variables().nth(1));
                let trips =
                    |column: Variable| column.extent.ceil_div(team.members * team.width) + 1;
                columns.map(trips).sum()
            }
            Mapping::Product(product) => {
                let (tile, [block, results]) = (product.tile, product.tile.trips());
                let again = (first[0] + 1) * i64::from(product.is_masked);
                (first[0].ceil_div(tile.depth) + Tile::STAGES) * block + (again + 1) * results
            }
            Mapping::Attention(attention) => {
                let ([scoring, _], [weighting, results]) =
                    (attention.scoring.trips(), attention.weighting.trips());
                let keys = steps(&self.kernels[1])[0];
                let again = keys * (attention.keys.run.extent + 2) + 2;
                keys.ceil_div(attention.weighting.depth) * (scoring + weighting) + again * results
            }
        }
    }

    pub(super) fn uses(&self) -> Uses {
        let variables = self.kernels.iter().flat_map(Kernel::variables);
        let extents = variables.map(|variable| variable.extent.into());
        let score = match &self.mapping {
            Mapping::Attention(attention) => Some(attention.score),
            _ => None,
        };
        let elements = self.kernels.iter().flat_map(Kernel::elements);
        Uses::of(elements.chain(score).chain([self.guard]).chain(extents))
    }

    pub(super) fn written(&self) -> impl Iterator<Item = TensorId> {
        let stores = self.kernels.iter().flat_map(|kernel| &kernel.stores);
        stores.map(|store| store.buffer)
    }

    /// The multiplications and additions of its sums of products.
    pub(super) fn operations(&self) -> SymInt {
        let multiplies = |kernel: &&Kernel| match kernel.fold.reductions().as_deref() {
            Some(&[(BinaryOp::Add, term)]) => Summand::of(term).is_some(),
            _ => matches!(self.mapping, Mapping::Attention(_)),
        };
        let products = self.kernels.iter().filter(multiplies);
        products.map(|kernel| kernel.points() * 2).sum()
    }

    /// How the threads share the work, for people to read.
    pub(super) fn strategy(&self) -> String {
        let tiles = |tile: Tile| {
            let ([rows, columns], [each_row, each_column]) = (tile.size, tile.each);
            format!(
                "in tiles of {rows}x{columns}x{}, {each_row}x{each_column} a thread",
                tile.depth
            )
        };
        match &self.mapping {
            Mapping::Threads { width } => format!("{width} a thread"),
            Mapping::Rows(team) => format!("in teams of {}, {} at once", team.members, team.width),
            Mapping::Product(product) => tiles(product.tile),
            Mapping::Attention(attention) => tiles(attention.scoring),
        }
    }

    /// For example `contract 1×128×768 over 3072 in tiles of …`.
    fn outline(&self) -> String {
        let fold = &self.kernels[0].fold;
        let (axes, steps) = (extents(&fold.axes), extents(&fold.steps));
        match self.mapping {
            Mapping::Product(_) => format!("contract {axes} over {steps} {}", self.strategy()),
            Mapping::Attention(_) => format!("attend {axes} over {steps} {}", self.strategy()),
            _ => {
                let outlines: IndexSet<_> = self.kernels.iter().map(Kernel::outline).collect();
                Vec::from_iter(outlines).join(" then ")
            }
        }
    }
}

impl Launch {
    pub(super) fn new(parts: Vec<Part>) -> Self {
        let (mut buffers, mut symbols) = (IndexSet::new(), IndexSet::new());
        for uses in parts.iter().map(Part::uses) {
            buffers.extend(uses.loads.iter().map(|load| load.tensor));
            symbols.extend(uses.symbols);
        }
        Self {
            parts,
            buffers: buffers.into_iter().collect(),
            symbols: symbols.into_iter().collect(),
        }
    }

    pub(crate) fn groups(&self) -> SymInt {
        self.parts.iter().map(Part::groups).sum()
    }

    fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.parts.iter().flat_map(|part| &part.kernels)
    }

    /// Names the op and the place that the launch starts from, in front of `cause`.
    pub(crate) fn describe(&self, cause: &str) -> String {
        match self.kernels().flat_map(|kernel| &kernel.origins).next() {
            Some(origin) => origin.describe(cause),
            None => cause.to_owned(),
        }
    }

    /// Its loops, for people to read.
    pub(crate) fn outline(&self) -> String {
        let outlines: Vec<_> = self.parts.iter().map(Part::outline).collect();
        let counted = |alike: &[String]| match alike.len() {
            1 => alike[0].clone(),
            count => format!("{count} of {}", alike[0]),
        };
        Vec::from_iter(outlines.chunk_by(|a, b| a == b).map(counted)).join(" beside ")
    }

    pub(crate) fn source_ops(&self) -> Vec<String> {
        let ops: IndexSet<_> = self.kernels().flat_map(Kernel::source_ops).collect();
        ops.into_iter().collect()
    }
}
