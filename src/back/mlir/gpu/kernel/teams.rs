//! Kernels in which a team of threads shares each row.

use opsmith_runtime::DType::{self, F32, F64, I32, I64};

use super::printer::{Printer, spread};
use super::threads::{accumulate, copies};
use crate::back::mlir::scalar::Value;
use crate::back::schedule::Kernel;
use crate::back::schedule::gpu::{THREADS, Team, WARP};
use crate::loops::{BinaryOp, Element, Kind, Rewriter, SymInt, Variable};

/// The results of a row stand in for loads of them, as accumulators from this position on.
const FIRST_RESULT: usize = 1 << 16;

impl Printer {
    /// Which of its workgroup's teams this thread is in, and which of its members it is.
    pub(super) fn place_in(&mut self, team: Team) -> [SymInt; 2] {
        let (row, member) = match team.is_across {
            true => (self.thread % team.rows(), self.thread / team.rows()),
            false => (self.thread / team.members, self.thread % team.members),
        };
        [
            self.define(row, team.rows()),
            self.define(member, team.members),
        ]
    }

    /// Gives every member the same combination of all their `value`s. Every thread must come here.
    /// It may use shared memory from the byte `start` on.
    pub(super) fn combine(
        &mut self,
        team: Team,
        op: BinaryOp,
        mut value: Value,
        start: i64,
    ) -> Value {
        let dtype = value.ty.dtype;
        // Narrow types in shared memory would ask more of the device.
        let wide = match dtype {
            F32 | F64 => dtype,
            _ if dtype.size() == 8 => I64,
            _ => I32,
        };
        let nearest = if team.is_across { team.rows() } else { 1 };
        let distances = (0..team.members.ilog2()).map(|level| nearest << level);
        let (near, far): (Vec<_>, Vec<_>) =
            distances.partition(|&distance| self.settings.is_ptx() && distance < WARP);
        for distance in near {
            let other = self.code.cast(value, wide);
            let other = self.exchange(other, distance);
            let other = self.code.cast(other, dtype);
            let is_first = (self.thread / distance % 2).equals(0);
            value = self.compute([value, other], |[own, other]| match op {
                // These prefer their first operand among zeros of both signs.
                BinaryOp::Min | BinaryOp::Max if dtype.is_float() => {
                    Element::binary(op, is_first.select(own, other), is_first.select(other, own))
                }
                _ => Element::binary(op, own, other),
            });
        }
        for round in far.chunks(3) {
            let array = self.memory.share(wide, start, THREADS * wide.size() as i64);
            let (distance, count) = (round[0], 1_i64 << round.len());
            self.write(array, self.thread, &[value]);
            self.barrier();
            let first =
                self.thread / (distance * count) * (distance * count) + self.thread % distance;
            for other in 0..count {
                let next = self.read(array, first + other * distance, 1)[0];
                let next = self.code.cast(next, dtype);
                value = match other {
                    0 => next,
                    _ => self.compute([value, next], |[a, b]| Element::binary(op, a, b)),
                };
            }
            self.barrier();
        }
        value
    }

    /// The `value` of the thread in this warp whose number differs in the bit `distance`.
    fn exchange(&mut self, value: Value, distance: i64) -> Value {
        if value.ty.dtype.size() == 8 {
            let halves = [0, 32].map(|shift| {
                let half = self.compute([value], |[it]| (it.bitcast(I64) >> shift).to(I32));
                self.exchange(half, distance)
            });
            return self.compute(halves, |[low, high]| {
                (low.to(DType::U32).to(I64) | high.to(I64) << 32).bitcast(value.ty.dtype)
            });
        }
        let [all, distance, last] = [-1, distance, WARP - 1].map(|it| self.code.integer(I32, it));
        let operands = [all, self.code.bitcast(value, I32), distance, last];
        let bits = self.intrinsic("shfl.sync.bfly.i32", &operands, I32);
        self.code.bitcast(bits, value.ty.dtype)
    }
}

/// One thread's place among the rows.
#[derive(Clone, Copy)]
struct Member {
    team: Team,
    number: SymInt,
    /// Whether its team has a row.
    exists: Element,
}

pub(super) fn emit(printer: &mut Printer, kernels: &[Kernel], group: SymInt, team: Team) {
    let (axis, [row, number]) = (kernels[0].fold.axes[0], printer.place_in(team));
    let row = group * team.rows() + row;
    printer.bind(axis, row.min(axis.extent - 1));
    let member = Member {
        team,
        number,
        exists: row.less(axis.extent),
    };
    let (mut kernels, mut results) = (kernels.to_vec(), FIRST_RESULT..);
    while !kernels.is_empty() {
        let kernel = kernels.remove(0);
        if let [_, column] = kernel.fold.axes[..] {
            let stores = |printer: &mut Printer, copies: &[Kernel], none| {
                printer.stores(&[], copies);
                none
            };
            member.along(printer, &kernel, column, &[], stores);
            continue;
        }
        let totals = member.reduce(printer, &kernel);
        for (store, position) in kernel.stores.iter().zip(&mut results) {
            let (dtype, target) = (store.value.dtype(), store.target());
            if !kernels.iter().any(|later| later.loads().contains(&target)) {
                continue;
            }
            let nothing = printer.zeros(dtype, 1);
            let compute = |printer: &mut Printer| printer.evaluate(&totals, &[store.value]);
            let value = printer.update_if(member.exists, &nothing, compute)[0];
            (printer.code).bind_element(Element::accumulator(value.ty.dtype, position), value);
            let result = Element::accumulator(dtype, position);
            for later in &mut kernels {
                later.rewrite(Rewriter::new().with_element(target.element(), result));
            }
        }
        printer.only_if(member.exists & number.equals(0), |printer| {
            printer.stores(&totals, &[kernel]);
        });
    }
}

impl Member {
    /// Runs `body` on this member's pieces of the row, each with a copy of `kernel` for every column.
    fn along(
        self,
        printer: &mut Printer,
        kernel: &Kernel,
        column: Variable,
        carried: &[Value],
        body: impl FnOnce(&mut Printer, &[Kernel], Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let Team { members, width, .. } = self.team;
        let pieces = column.extent / width;
        let (trip, own) = (
            printer.variable(pieces.ceil_div(members)),
            printer.variable(pieces),
        );
        let kernels = spread(kernel, column, (own.index() * width, width), &[]);
        let elements: Vec<_> = kernels.iter().flat_map(Kernel::elements).collect();
        let (piece, copies) = (
            trip.index() * members + self.number,
            copies(printer, &elements),
        );
        printer.update_if(self.exists, carried, |printer| {
            printer.repeat(trip, copies, carried, |printer, running| {
                printer.update_if(piece.less(pieces), &running.clone(), |printer| {
                    printer.bind(own, piece);
                    body(printer, &kernels, running)
                })
            })
        })
    }

    /// The accumulators of `kernel` after its last step. It has none if it is a map of the rows.
    fn reduce(self, printer: &mut Printer, kernel: &Kernel) -> Vec<Value> {
        let [step] = kernel.fold.steps[..] else {
            return Vec::new();
        };
        // The terms may mention earlier results by now, which `Fold::reductions` would not allow.
        let reduction = |update: &Element| match update.kind() {
            Kind::Binary(op, _, term) => (op, term),
            _ => unreachable!("a team's kernel is a reduction"),
        };
        let reductions: Vec<_> = kernel.fold.update.iter().map(reduction).collect();
        let identity = |&(op, term): &(BinaryOp, Element)| {
            let identity = op
                .identity(term.dtype())
                .expect("a reduction has an identity");
            Element::constant(term.dtype(), identity)
        };
        let identities = printer.elements(&reductions.iter().map(identity).collect::<Vec<_>>());
        let running =
            |position: usize| Element::accumulator(reductions[position].1.dtype(), position);
        let mut terms = Kernel::map(Vec::new(), Vec::new(), Vec::new());
        terms.fold.update = reductions.iter().map(|&(_, term)| term).collect();
        let partial = self.along(
            printer,
            &terms,
            step,
            &identities,
            |printer, copies, so_far| {
                let update = |(position, &(op, _)): (usize, &(BinaryOp, Element))| {
                    let terms = copies.iter().map(|copy| copy.fold.update[position]);
                    terms.fold(running(position), |sum, term| accumulate(op, sum, term))
                };
                let updates: Vec<_> = reductions.iter().enumerate().map(update).collect();
                printer.evaluate(&so_far, &updates)
            },
        );
        let (mut totals, mut finished) = (Vec::new(), Vec::new());
        for (position, (&(op, _), value)) in reductions.iter().zip(partial).enumerate() {
            totals.push(printer.combine(self.team, op, value, 0));
            finished.push(Element::binary(
                op,
                kernel.fold.initial[position],
                running(position),
            ));
        }
        printer.update_if(self.exists, &totals, |printer| {
            printer.evaluate(&totals, &finished)
        })
    }
}
