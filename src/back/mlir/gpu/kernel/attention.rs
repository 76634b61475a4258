//! Attention with an online softmax. A workgroup keeps some queries, and goes through the keys in
//! blocks. Whenever a query's highest score rises, what it has summed so far shrinks to match.

use opsmith_runtime::DType::F32;

use super::fill::{Block, Filler};
use super::memory::Array;
use super::printer::Printer;
use super::product::{Results, again_if_spoiled, corner};
use super::worker::Worker;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::Kernel;
use crate::back::schedule::gpu::{Attention, Places, THREADS, Team};
use crate::loops::{BinaryOp, Element, Rewriter, SymInt, Variable};

/// The rows of the array that holds three numbers for each query.
const SHRINKAGE: i64 = 0;
const PEAK: i64 = 1;
const SUM: i64 = 2;

/// What is taken off the scores. A query that sees no key gets weights of zero.
fn shift(peak: Element) -> Element {
    peak.equals(f64::NEG_INFINITY).select(0.0, peak)
}

/// A thread's part in the softmax, where a team shares each query.
struct Softmax<'a> {
    attention: &'a Attention,
    key: Variable,
    team: Team,
    places: Places,
    /// The query within the tile, and the thread within its team.
    row: SymInt,
    member: SymInt,
    weights: Array,
    numbers: Array,
}

pub(super) fn emit(printer: &mut Printer, kernel: &Kernel, group: SymInt, attention: &Attention) {
    let (scoring, weighting) = (attention.scoring, attention.weighting);
    let ([queries, keys], key) = (scoring.size, kernel.fold.steps[0]);
    let (places, corner) = (
        Places::of(scoring, weighting),
        corner(printer, kernel, weighting, group),
    );
    let [query_block, key_block, weight_block, value_block] = [
        (0, scoring.factor_bytes(0)),
        (places.keys, scoring.factor_bytes(1)),
        (places.weights, weighting.factor_bytes(0)),
        (places.values, weighting.factor_bytes(1)),
    ]
    .map(|(start, bytes)| Block {
        array: printer.memory.share(scoring.dtype, start, bytes),
        start: 0.into(),
    });
    let members = THREADS / queries;
    let team = Team {
        members,
        is_across: false,
        width: (keys / members).min(4),
    };
    let [row, member] = printer.place_in(team);
    let softmax = Softmax {
        attention,
        key,
        team,
        row,
        member,
        weights: weight_block.array,
        numbers: printer.memory.share(F32, places.rows, 3 * 4 * queries),
        places,
    };
    let [scorer, weigher] = [scoring, weighting].map(|tile| Worker::new(printer, tile));

    let filler = Filler::new(printer, &attention.queries, (scoring, 0), corner[0]);
    let fetched = filler.fetch(printer, 0.into());
    filler.deposit(printer, &fetched, query_block);
    let values = Filler::new(printer, &attention.values, (weighting, 1), 0.into());

    let seen = match attention.is_causal {
        true => key.extent.min(corner[0] + queries),
        false => key.extent,
    };
    let block = printer.variable(seen.ceil_div(keys));
    let lowest = printer.element(Element::from(f64::NEG_INFINITY).to(F32));
    let first = [vec![lowest], printer.zeros(F32, 1), weigher.zeros(printer)].concat();
    let last = printer.repeat(block, 1, &first, |printer, running| {
        let (number, first_key) = (block.index(), block.index() * keys);
        let keys = Filler::new(printer, &attention.keys, (scoring, 1), first_key);
        let work = [(&keys, 0.into(), key_block), (&values, number, value_block)];
        let fetched = work.map(|(filler, number, _)| filler.fetch(printer, number));
        // The products of the round before must be done with these blocks.
        printer.barrier();
        for ((filler, _, block), fetched) in work.into_iter().zip(&fetched) {
            filler.deposit(printer, fetched, block);
        }
        printer.barrier();
        let zeros = scorer.zeros(printer);
        let products = scorer.multiply(printer, [query_block, key_block], &zeros);
        let products = scorer.put(printer, &products, softmax.places.scores);
        printer.barrier();
        let query = kernel.fold.axes[1];
        let next = printer.with(&[], |printer| {
            printer.bind(query, (corner[0] + row).min(query.extent - 1));
            softmax.advance(printer, products, first_key, [running[0], running[1]])
        });
        printer.barrier();
        let places = weigher.results();
        let shrink = |([row, _], &sum): ([SymInt; 2], &Value)| {
            let shrinkage = softmax.number(printer, SHRINKAGE, row);
            printer.code.binary(BinaryOp::Multiply, sum, shrinkage)
        };
        let sums: Vec<_> = places.into_iter().zip(&running[2..]).map(shrink).collect();
        [
            &next[..],
            &weigher.multiply(printer, [weight_block, value_block], &sums),
        ]
        .concat()
    });

    printer.barrier();
    let sum = printer.combine(team, BinaryOp::Add, last[1], softmax.places.team);
    softmax.keep(printer, PEAK, last[0]);
    softmax.keep(printer, SUM, sum);
    let results = Results {
        tile: weighting,
        corner,
        array: weigher.put(printer, &last[2..], 0),
    };
    printer.barrier();
    results.store(
        printer,
        kernel,
        &[F32; 3],
        |printer, row, copies, weighted| {
            let [peak, sum] = [PEAK, SUM].map(|kind| softmax.number(printer, kind, row));
            let weighted = again_if_spoiled(printer, &weighted, |printer, zeros| {
                softmax.weigh_slowly(printer, copies, peak, zeros)
            });
            weighted
                .into_iter()
                .flat_map(|it| [it, peak, sum])
                .collect()
        },
    );
}

impl Softmax<'_> {
    fn number(&self, printer: &mut Printer, kind: i64, row: SymInt) -> Value {
        printer.read(self.numbers, row + kind * self.team.rows(), 1)[0]
    }

    fn keep(&self, printer: &mut Printer, kind: i64, value: Value) {
        printer.only_if(self.member.equals(0), |printer| {
            printer.write(self.numbers, self.row + kind * self.team.rows(), &[value]);
        });
    }

    /// Turns a block of `products` into weights. Gives the query's new peak, and this member's sum.
    fn advance(
        &self,
        printer: &mut Printer,
        products: Array,
        first_key: SymInt,
        [old_peak, old_sum]: [Value; 2],
    ) -> [Value; 2] {
        let Attention {
            scoring,
            weighting,
            score,
            ..
        } = *self.attention;
        let Team { members, width, .. } = self.team;
        let turns = (0..scoring.size[1]).step_by((members * width) as usize);
        let columns: Vec<SymInt> = turns.map(|turn| self.member * width + turn).collect();
        let (mut sums, mut scores) = (Vec::new(), Vec::new());
        for &column in &columns {
            for key in (0..width).map(|lane| first_key + column + lane) {
                let own = Element::accumulator(F32, scores.len());
                let mut rewriter = (Rewriter::new().with_variables(&[self.key], [key].into()))
                    .with_element(Element::accumulator(F32, 0), own);
                scores.push(
                    key.less(self.key.extent)
                        .guard(rewriter.element(score), f64::NEG_INFINITY),
                );
            }
            sums.extend(printer.read(products, self.row * scoring.result_pitch() + column, width));
        }
        let scores = printer.evaluate(&sums, &scores);
        let higher = |peak, &score| printer.compute([peak, score], |[a, b]| a.maximum(b));
        let peak = scores.iter().fold(old_peak, higher);
        let peak = printer.combine(self.team, BinaryOp::Max, peak, self.places.team);

        let shift = printer.compute([peak], |[peak]| shift(peak));
        let shrinkage = exponential(printer, old_peak, shift);
        self.keep(printer, SHRINKAGE, shrinkage);
        let mut sum = printer.code.binary(BinaryOp::Multiply, old_sum, shrinkage);
        for (&column, scores) in columns.iter().zip(scores.chunks(width as usize)) {
            let mut weights = Vec::new();
            for &score in scores {
                let weight = exponential(printer, score, shift);
                sum = printer.code.binary(BinaryOp::Add, sum, weight);
                weights.push(weight);
            }
            printer.write(
                self.weights,
                self.row * weighting.pitch() + column,
                &weights,
            );
        }
        [peak, sum]
    }

    /// The weighted sums of `copies` by the kernels' own terms, to which a hidden value adds nothing.
    fn weigh_slowly(
        &self,
        printer: &mut Printer,
        copies: &[Kernel],
        peak: Value,
        zeros: &[Value],
    ) -> Vec<Value> {
        let Attention {
            queries,
            keys,
            score,
            ..
        } = self.attention;
        let pairs = queries.values.iter().zip(&keys.values);
        let product = pairs.fold(Element::accumulator(F32, 0), |sum, (query, key)| {
            query.to(F32).multiply_add(key.to(F32), sum)
        });
        let updates: Vec<_> = copies.iter().map(|it| it.fold.update[0]).collect();
        printer.repeat(self.key, 1, zeros, |printer, sums| {
            let add = |printer: &mut Printer, sum: Vec<Value>| printer.evaluate(&sum, &[product]);
            let product = printer.repeat(keys.run, 1, &zeros[..1], add)[0];
            let weight = printer.compute([product, peak], |[_, peak]| (*score - shift(peak)).exp());
            let running: Vec<_> = sums
                .into_iter()
                .flat_map(|it| [it, weight, weight])
                .collect();
            printer.evaluate(&running, &updates)
        })
    }
}

/// `exp(score - shift)`, which is at most one. PTX has an instruction that is two units off at most.
fn exponential(printer: &mut Printer, score: Value, shift: Value) -> Value {
    if !printer.settings.is_ptx() {
        return printer.compute([score, shift], |[score, shift]| (score - shift).exp());
    }
    let power = printer.compute([score, shift], |[a, b]| (a - b) * std::f64::consts::LOG2_E);
    let instruction = r#"llvm.inline_asm "ex2.approx.ftz.f32 $0, $1;", "=f,f""#;
    (printer.code).pure(F32, format!("{instruction} {power} : (f32) -> f32"))
}
