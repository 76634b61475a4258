//! What each op means, as loops over its elements. Each gives the names of its results.

use melior::ir::operation::{OperationLike, OperationRef};
use opsmith_runtime::{Result, bail, error};

use super::text::{Named, Text, names, number};
use crate::back::mlir::instance::integers;

fn axis(op: OperationRef<'_, '_>, rank: usize) -> Result<usize> {
    match integers(op, "dimension")?[..] {
        [axis] if (0..rank as i64).contains(&axis) => Ok(axis as usize),
        _ => bail!("its dimension is out of range"),
    }
}

fn with(index: &[String], axis: usize, position: &str) -> Vec<String> {
    [&index[..axis], &[position.to_owned()], &index[axis..]].concat()
}

impl Text {
    /// Row `i` of the updates is a window, whose start row `i` of the indices moves.
    pub(super) fn scatter(&mut self, op: OperationRef<'_, '_>) -> Result<Vec<String>> {
        let [updates, indices, original] = &self.operands.clone()[..] else {
            bail!("it takes updates, indices and the original");
        };
        let axes = integers(op, "dimension_map")?;
        let is_axis = |axis: &i64| (0..original.rank as i64).contains(axis);
        if !axes.iter().all(is_axis) || !(1..=original.rank + 1).contains(&updates.rank) {
            bail!("its dimension map or its updates do not fit the original");
        }
        let sizes = self.sizes(updates, None);
        let results = self.nest(&sizes, vec![original.clone()], |this, point, carried| {
            let mut index = vec!["%zero".to_owned(); original.rank + 1 - updates.rank];
            index.extend_from_slice(&point[1..]);
            for (column, &axis) in axes.iter().enumerate() {
                let column = this.value(format!("arith.constant {column} : index"));
                let start = this.extract(indices, &[point[0].clone(), column]);
                let start = this.value(format!(
                    "arith.index_cast {} : {} to index",
                    start.name, start.ty
                ));
                index[axis as usize] = this.value(format!(
                    "arith.addi {start}, {} : index",
                    index[axis as usize]
                ));
            }
            let pair = [
                this.extract(updates, point),
                this.extract(&carried[0], &index),
            ];
            let new = this.body(&pair, &original.element);
            vec![this.insert(&new, &carried[0], &index)]
        });
        Ok(names(results))
    }

    /// The second result is the last output, unless the first is the only one.
    pub(super) fn scan(&mut self, op: OperationRef<'_, '_>) -> Result<Vec<String>> {
        let [input, output, totals] = &self.operands.clone()[..] else {
            bail!("it takes an input, an output and an accumulator");
        };
        let axis = axis(op, input.rank)?;
        let is_inclusive = op
            .attribute("inclusive")
            .is_ok_and(|it| it.to_string() == "true");
        let (rows, length) = (self.sizes(input, Some(axis)), self.size(input, axis));
        let scanned = self.nest(&rows, vec![output.clone()], |this, row, mut carried| {
            carried.push(this.extract(totals, row));
            let mut last = this.nest(
                std::slice::from_ref(&length),
                carried,
                |this, step, carried| {
                    let is_first = this.value(format!("arith.cmpi eq, {}, %zero : index", step[0]));
                    let place = match is_inclusive {
                        true => step[0].clone(),
                        false => {
                            let later =
                                this.value(format!("arith.maxsi {}, %one : index", step[0]));
                            this.value(format!("arith.subi {later}, %one : index"))
                        }
                    };
                    let own = this.extract(input, &with(row, axis, &place));
                    let first = if is_inclusive { &own } else { &carried[1] };
                    let (next, ty) = (number(this.name(), &output.element), &output.element);
                    this.lines += &format!(
                        "{} = scf.if {is_first} -> {ty} {{\nscf.yield {} : {ty}\n}} else {{\n",
                        next.name, first.name
                    );
                    let combined = this.body(&[carried[1].clone(), own], ty);
                    this.lines += &format!("scf.yield {} : {ty}\n}}\n", combined.name);
                    vec![
                        this.insert(&next, &carried[0], &with(row, axis, &step[0])),
                        next,
                    ]
                },
            );
            last.truncate(1);
            last
        });
        // This runs once if there are two steps or more, and else not at all.
        let end = self.value(format!("arith.subi {length}, %one : index"));
        let once = self.value(format!("arith.minsi {end}, %one : index"));
        let sizes = [&rows[..], &[once]].concat();
        let totals = self.nest(&sizes, vec![totals.clone()], |this, index, carried| {
            let row = &index[..rows.len()];
            let last = this.extract(&scanned[0], &with(row, axis, &end));
            vec![this.insert(&last, &carried[0], row)]
        });
        Ok(names([scanned, totals].concat()))
    }

    /// Neighbours change places unless the region holds for them, until nothing can move.
    pub(super) fn sort(&mut self, op: OperationRef<'_, '_>) -> Result<Vec<String>> {
        let tensors = self.operands.clone();
        let first = tensors.first().ok_or_else(|| error!("it has no operand"))?;
        let axis = axis(op, first.rank)?;
        let (mut sizes, length) = (self.sizes(first, Some(axis)), self.size(first, axis));
        let pairs = self.value(format!("arith.subi {length}, %one : index"));
        sizes.extend([length, pairs]);
        let results = self.nest(&sizes, tensors.clone(), |this, index, carried| {
            let (row, step) = (&index[..first.rank - 1], &index[first.rank]);
            let next = this.value(format!("arith.addi {step}, %one : index"));
            let places = [step, &next].map(|position| with(row, axis, position));
            let pair = |tensor| places.each_ref().map(|place| this.extract(tensor, place));
            let pairs: Vec<[Named; 2]> = carried.iter().map(pair).collect();
            let stays = this.body(pairs.as_flattened(), "i1").name;
            let ordered = |(tensor, [a, b]): (&Named, &[Named; 2])| {
                let (lower, upper) = (this.select(&stays, a, b), this.select(&stays, b, a));
                let tensor = this.insert(&lower, tensor, &places[0]);
                this.insert(&upper, &tensor, &places[1])
            };
            carried.iter().zip(&pairs).map(ordered).collect()
        });
        Ok(names(results))
    }

    /// Each value passes along the best so far, and displaces those that it beats. Of two that
    /// tie, the one with the lower index goes first.
    pub(super) fn top_k(&mut self, op: OperationRef<'_, '_>) -> Result<Vec<String>> {
        let operands = self.operands.clone();
        let (input, given, best) = match &operands[..] {
            [input, _, _] => (input, None, &operands[1..]),
            [input, indices, _, _] => (input, Some(indices), &operands[2..]),
            _ => bail!("it takes values, perhaps indices, and two outputs"),
        };
        let axis = axis(op, input.rank)?;
        let (sizes, count) = (self.sizes(input, None), self.size(&best[0], axis));
        let results = self.nest(&sizes, best.to_vec(), |this, point, mut carried| {
            let ty = &best[1].element;
            carried.push(this.extract(input, point));
            carried.push(match given {
                Some(indices) => this.extract(indices, point),
                None => number(
                    this.value(format!("arith.index_cast {} : index to {ty}", point[axis])),
                    ty,
                ),
            });
            let mut last = this.nest(&[count], carried, |this, step, carried| {
                let mut place = point.to_vec();
                place[axis].clone_from(&step[0]);
                let (new, old) = (
                    &carried[2..],
                    [0, 1].map(|it| this.extract(&carried[it], &place)),
                );
                let wins = this.body(&[new[0].clone(), old[0].clone()], "i1").name;
                let loses = this.body(&[old[0].clone(), new[0].clone()], "i1").name;
                let ties = this.value(format!("arith.cmpi eq, {wins}, {loses} : i1"));
                let is_lower = this.value(format!(
                    "arith.cmpi slt, {}, {} : {ty}",
                    new[1].name, old[1].name
                ));
                let wins_tie = this.value(format!("arith.andi {ties}, {is_lower} : i1"));
                let moves = [
                    wins.clone(),
                    this.value(format!("arith.ori {wins}, {wins_tie} : i1")),
                ];
                let stored = [0, 1].map(|it| {
                    let kept = this.select(&moves[it], &new[it], &old[it]);
                    this.insert(&kept, &carried[it], &place)
                });
                [
                    stored,
                    [0, 1].map(|it| this.select(&moves[it], &old[it], &new[it])),
                ]
                .concat()
            });
            last.truncate(2);
            last
        });
        Ok(names(results))
    }

    /// A softmax of the scaled and masked scores weighs the values. A query that sees no key gets zeros.
    pub(super) fn attention(&mut self, _: OperationRef<'_, '_>) -> Result<Vec<String>> {
        let operands = self.operands.clone();
        let (query, key, value, mask, output) = match &operands[..] {
            [query, key, value, output] => (query, key, value, None, output),
            [query, key, value, mask, output] => (query, key, value, Some(mask), output),
            _ => bail!("it takes queries, keys, values, perhaps a mask, and an output"),
        };
        if query.rank < 2 || operands.iter().any(|it| it.rank != query.rank) {
            bail!("its operands must have one rank, of two or more");
        }
        let (last, ty) = (
            query.rank - 1,
            if output.element == "f64" {
                "f64"
            } else {
                "f32"
            },
        );
        let [depth, keys, width] = [(query, last), (key, last - 1), (output, last)]
            .map(|(tensor, axis)| vec![self.size(tensor, axis)]);
        let rows = self.sizes(output, Some(last));
        let lowest = if ty == "f64" {
            "0xFFF0000000000000"
        } else {
            "0xFF800000"
        };
        let [zero, lowest] =
            ["0.0", lowest].map(|it| number(self.value(format!("arith.constant {it} : {ty}")), ty));
        let count = self.value(format!("arith.index_cast {} : index to i64", depth[0]));
        let count = self.value(format!("arith.sitofp {count} : i64 to {ty}"));
        let root = number(self.value(format!("math.sqrt {count} : {ty}")), ty);
        let binary = |this: &mut Self, name: &str, a: &Named, b: &Named| {
            number(
                this.value(format!("arith.{name} {}, {} : {ty}", a.name, b.name)),
                ty,
            )
        };
        let read =
            |this: &mut Self, tensor: &Named, index: &[String]| match this.extract(tensor, index) {
                flag if flag.ty == "i1" => this.select(&flag.name, &zero, &lowest),
                same if same.ty == ty => same,
                other => number(
                    this.value(format!("arith.extf {} : {} to {ty}", other.name, other.ty)),
                    ty,
                ),
            };
        let results = self.nest(&rows, vec![output.clone()], |this, row, carried| {
            let of_key = |key: &str, column: &String| {
                [&row[..last - 1], &[key.to_owned(), column.clone()]].concat()
            };
            let scores = Named {
                name: this.value(format!("tensor.empty({}) : tensor<?x{ty}>", keys[0])),
                ty: format!("tensor<?x{ty}>"),
                ..zero.clone()
            };
            let found = this.nest(&keys, vec![scores, lowest.clone()], |this, at, carried| {
                let product = this.nest(&depth, vec![zero.clone()], |this, step, sum| {
                    let a = read(this, query, &with(row, last, &step[0]));
                    let b = read(this, key, &of_key(&at[0], &step[0]));
                    let term = binary(this, "mulf", &a, &b);
                    vec![binary(this, "addf", &sum[0], &term)]
                });
                let mut score = binary(this, "divf", &product[0], &root);
                if let Some(mask) = mask {
                    let bias = read(this, mask, &with(row, last, &at[0]));
                    score = binary(this, "addf", &score, &bias);
                }
                vec![
                    this.insert(&score, &carried[0], at),
                    binary(this, "maximumf", &carried[1], &score),
                ]
            });
            let is_blind = this.value(format!(
                "arith.cmpf oeq, {}, {} : {ty}",
                found[1].name, lowest.name
            ));
            this.nest(&width, carried, |this, column, carried| {
                let sums = this.nest(&keys, vec![zero.clone(); 2], |this, at, sums| {
                    let score = this.extract(&found[0], at);
                    let lowered = binary(this, "subf", &score, &found[1]);
                    let weight =
                        number(this.value(format!("math.exp {} : {ty}", lowered.name)), ty);
                    let own = read(this, value, &of_key(&at[0], &column[0]));
                    let term = binary(this, "mulf", &weight, &own);
                    vec![
                        binary(this, "addf", &sums[0], &term),
                        binary(this, "addf", &sums[1], &weight),
                    ]
                });
                let mean = binary(this, "divf", &sums[0], &sums[1]);
                let mut result = this.select(&is_blind, &zero, &mean);
                if output.element != ty {
                    result.name = this.value(format!(
                        "arith.truncf {} : {ty} to {}",
                        result.name, output.element
                    ));
                }
                vec![this.insert(&result, &carried[0], &with(row, last, &column[0]))]
            })
        });
        Ok(names(results))
    }
}
