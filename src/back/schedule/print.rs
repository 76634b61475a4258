//! A plan as text, for people and for tests. Nothing reads it back.

use indexmap::IndexSet;

use super::{Attention, Buffers, Kernel, Place, Plan, Step, Strategy};
use crate::loops::listing::{Listing, commas, symbol_name};
use crate::loops::{Graph, TensorId};

/// `interface` has the names of the inputs.
pub(crate) fn text(plan: &Plan, interface: &Graph) -> String {
    listed(plan, interface, "// opsmith plan, format 1", &|_, _| ())
}

/// As [`text`], for a plan with launches, which `launch` prints by their positions.
pub(super) fn listed(
    plan: &Plan,
    interface: &Graph,
    title: &str,
    launch: &dyn Fn(&mut Listing, usize),
) -> String {
    let mut listing = Listing::new(title);
    let mut printer = Printer {
        launch,
        buffers: &plan.buffers,
        constants: IndexSet::new(),
    };
    for (id, buffer) in &plan.buffers {
        if let Place::Input(position) = buffer.place {
            let declared = printer.declare(&mut listing, id);
            listing.line(format_args!(
                "input {declared} {:?}",
                interface.inputs[position].name
            ));
        }
    }
    printer.steps(&mut listing, &plan.steps);
    for &constant in &printer.constants {
        let declared = printer.declare(&mut listing, constant);
        listing.line(format_args!("constant {declared}"));
    }
    listing.finish()
}

struct Printer<'a> {
    launch: &'a dyn Fn(&mut Listing, usize),
    buffers: &'a Buffers,
    /// Those that some step reads. Packing leaves others behind.
    constants: IndexSet<TensorId>,
}

impl Printer<'_> {
    fn declare(&self, listing: &mut Listing, id: TensorId) -> String {
        let buffer = &self.buffers[id];
        let declared = format!("{id}: {}{}", buffer.dtype, listing.dims(buffer.shape));
        match buffer.place {
            Place::Workspace | Place::Scratch => {
                format!("{declared} by {}", listing.dims(buffer.strides().0))
            }
            _ => declared,
        }
    }

    fn steps(&mut self, listing: &mut Listing, steps: &[Step]) {
        steps.iter().for_each(|step| self.step(listing, step));
    }

    fn step(&mut self, listing: &mut Listing, step: &Step) {
        let is_constant = |&it: &TensorId| matches!(self.buffers[it].place, Place::Constant(_));
        let constants = step.own_buffers().into_iter().filter(is_constant);
        self.constants.extend(constants);
        // Buffers change, so no name for what was loaded outlives its step.
        match step {
            Step::Reserve { buffer, slot } => {
                let declared = self.declare(listing, *buffer);
                listing.line(match self.buffers[*buffer].place {
                    Place::Output(position) => format!("reserve {declared} as output {position}"),
                    Place::Scratch => format!("reserve {declared} in slot {slot} for each thread"),
                    _ => format!("reserve {declared} in slot {slot}"),
                });
            }
            Step::Remember {
                buffer,
                positions,
                values,
                ..
            } => listing.line(format_args!(
                "remember that {buffer} has {values} at {positions}"
            )),
            Step::Run(each) => kernel(listing, each, &strategy(each)),
            Step::Attend(each) => attention(listing, each),
            Step::Compare {
                symbol,
                buffers: [first, second],
            } => listing.line(format_args!(
                "size {} = {first} is {second}",
                symbol_name(*symbol)
            )),
            Step::Launch { position, .. } => (self.launch)(listing, *position),
            Step::Bind { symbol, value } => listing.scoped(|listing| {
                listing.statement(format_args!("size {} =", symbol_name(*symbol)), *value);
            }),
            Step::Check { condition, message } => listing.scoped(|listing| {
                listing.statement(format_args!("check {message:?}"), *condition);
            }),
            Step::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = listing.scoped(|listing| listing.element(*condition));
                listing.block(format_args!("if {condition}"), |it| self.steps(it, then));
                listing.block("else", |it| self.steps(it, otherwise));
            }
            Step::Loop {
                counter,
                count,
                proceed,
                body,
            } => {
                let mut header =
                    format!("loop {} < {}", symbol_name(*counter), listing.index(*count));
                if proceed.as_bool() != Some(true) {
                    header += &format!(" while {}", listing.scoped(|it| it.element(*proceed)));
                }
                listing.block(header, |listing| self.steps(listing, body));
            }
            Step::Parallel {
                counter,
                count,
                body,
            } => {
                let header = format!(
                    "blocks {} < {}",
                    symbol_name(*counter),
                    listing.index(*count)
                );
                listing.block(header, |listing| {
                    body.iter()
                        .for_each(|it| kernel(listing, it, &strategy(it)))
                });
            }
        }
    }
}

fn attention(listing: &mut Listing, attention: &Attention) {
    let tasks = [&attention.batch[..], &[attention.part, attention.row]].concat();
    let inner = [attention.key, attention.depth, attention.column];
    let (tasks, inner) = (listing.loops(&tasks), listing.loops(&inner));
    listing.block(format_args!("attend {tasks} over {inner}"), |listing| {
        let results = ["peak in", "sum in", "weighted values in"].into_iter();
        for (word, element) in attention
            .operands()
            .into_iter()
            .chain(results.zip(attention.results))
        {
            listing.statement(word, element);
        }
    });
}

fn strategy(kernel: &Kernel) -> String {
    match kernel.strategy {
        Strategy::AlongAxis => "along the last axis".to_owned(),
        Strategy::AlongStep => "along the last step".to_owned(),
        Strategy::Scalar => "a point at a time".to_owned(),
        Strategy::Strips => "along the last axis, in strips".to_owned(),
        Strategy::Crossed(cross) => {
            format!("along the last axis, transposing with i{}", cross.number)
        }
        Strategy::Tile(tile) => {
            let notes = [
                (tile.words.is_some(), ", in integers"),
                (tile.panels > 1, ", across panels"),
                (tile.streams, ", streaming panels"),
                (tile.fetches_results, ", fetching results"),
                (tile.masks_columns, ", masking columns"),
                (tile.trip.is_some(), ", alternating"),
            ];
            let notes: String = notes.iter().filter(|it| it.0).map(|it| it.1).collect();
            format!(
                "in tiles of {}x{}, {} rows a block{notes}",
                tile.rows, tile.columns, tile.block_rows
            )
        }
    }
}

pub(super) fn kernel(listing: &mut Listing, kernel: &Kernel, strategy: &str) {
    let stores = |listing: &mut Listing| {
        for store in &kernel.stores {
            let mut target = format!("{} <-", listing.element(store.target().element()));
            if store.condition.as_bool() != Some(true) {
                target = format!("where {}: {target}", listing.element(store.condition));
            }
            listing.statement(target, store.value);
        }
    };
    let (axes, ops) = (listing.loops(&kernel.fold.axes), kernel.source_ops());
    if !ops.is_empty() {
        listing.line(format_args!(
            "// {}",
            commas(ops.iter().map(|op| op.escape_debug()))
        ));
    }
    listing.block(format_args!("kernel {axes} {strategy}"), |listing| {
        if kernel.stores_each_step {
            return listing.fold(&kernel.fold, stores);
        }
        if !kernel.fold.update.is_empty() {
            listing.fold(&kernel.fold, |_| ());
        }
        stores(listing);
    });
}
