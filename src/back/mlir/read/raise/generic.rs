//! `linalg.generic`, and folds of any kind.

use melior::ir::operation::OperationLike;
use opsmith_runtime::{DType, Result, bail, error};

use super::attributes::{Op, apply_map, indexing_maps, loop_number};
use super::reader::{Held, Reader};
use crate::loops::formula::Formula;
use crate::loops::vocabulary::{Tensor, full, record_node};
use crate::loops::{
    BinaryOp, Dims, Element, Fold, Kind, Operation, Rewriter, Summand, Uses, Variable,
};

impl Reader<'_> {
    /// The loops that the results' index leaves out run in order, whatever their iterator type.
    pub(super) fn generic(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Vec<Tensor>> {
        let (maps, count) = indexing_maps(op)?;
        let shape = |held: &Held| match held {
            Held::Tensor(tensor) => tensor.shape(),
            _ => Dims::scalar(),
        };
        let shapes: Vec<_> = operands.iter().map(shape).collect();
        let loops = self.loops_of(&maps, &shapes, count)?;
        let first_result = operands.len() - op.result_count();
        let results =
            (first_result..operands.len()).map(|it| result_axes(&maps[it], shapes[it], &loops));
        let Some(results) = results.collect::<Option<Vec<_>>>() else {
            bail!("the indexing map of a result does more than pick loops");
        };
        let mut arguments = Vec::new();
        self.loops = Some(loops.clone());
        for ((&held, map), &shape) in operands.iter().zip(&maps).zip(&shapes) {
            let index = apply_map(map, &loops)?;
            for axis in (0..map.len()).filter(|&axis| loop_number(&map[axis]).is_none()) {
                self.require(index[axis].within(shape[axis]), "out-of-bounds access");
            }
            arguments.push(match held {
                Held::Tensor(tensor) => self.load(tensor, index),
                other => other.scalar()?,
            });
        }
        self.loops = None;
        let steps_of = |own: &[Variable]| -> Vec<Variable> {
            loops
                .iter()
                .copied()
                .filter(|it| !own.contains(it))
                .collect()
        };
        if results.iter().all(|own| steps_of(own).is_empty()) {
            let values = self.body(op, &loops, &arguments)?.into_iter().zip(&results);
            let mapped = |(value, own): (Element, &Vec<Variable>)| {
                let value = self.as_softmax(own, value).unwrap_or(value);
                self.map_before_lookup(own, value)
            };
            return Ok(values.map(mapped).collect());
        }
        let initial = arguments.split_off(first_result);
        let running = accumulators(&initial);
        let update = self.body(op, &loops, &[&arguments[..], &running].concat())?;
        // Results that are reduced over the same loops make one fold.
        let mut tensors = vec![None; results.len()];
        while let Some(first) = tensors.iter().position(Option::is_none) {
            let steps = steps_of(&results[first]);
            let (own, others): (Vec<usize>, Vec<usize>) =
                (0..results.len()).partition(|&it| steps_of(&results[it]) == steps);
            let read = Uses::of(own.iter().map(|&it| update[it])).elements;
            let is_checked = self.nest.pending.is_some();
            if others
                .iter()
                .any(|&it| is_checked || read.contains(&running[it]))
            {
                bail!("its results depend on each other, but are reduced over different loops");
            }
            let is_used = |(position, result)| {
                own.contains(&position) && !self.source.users(result).is_empty()
            };
            let is_used: Vec<_> = op.results().enumerate().map(is_used).collect();
            let axes = results[first]
                .iter()
                .copied()
                .filter(|it| loops.contains(it))
                .collect();
            let (initial, update) = (initial.clone(), update.clone());
            let totals = self.reduce(
                Fold {
                    axes,
                    steps,
                    initial,
                    update,
                },
                &is_used,
            )?;
            for position in own {
                tensors[position] = Some(self.in_shape(totals[position], &results[position]));
            }
        }
        Ok(tensors.into_iter().flatten().collect())
    }

    /// The tensor over `axes` whose elements are `value`. That is the one that it loads, if it can be.
    fn in_shape(
        &mut self,
        (value, source): (Element, Option<Tensor>),
        axes: &[Variable],
    ) -> Tensor {
        let is_same = |it: &Tensor| {
            it.shape() == Dims::of_extents(axes) && it.at(Dims::of_variables(axes)) == value
        };
        source
            .filter(is_same)
            .unwrap_or_else(|| self.map_over(axes, value))
    }

    fn loops_of(
        &mut self,
        maps: &[Vec<Formula>],
        shapes: &[Dims],
        count: usize,
    ) -> Result<Vec<Variable>> {
        // Results first, so that their sizes stay the same formulas.
        let sizes =
            || (maps.iter().zip(shapes).rev()).flat_map(|(map, &shape)| map.iter().zip(shape));
        let extent = |number| {
            sizes()
                .find(|it| loop_number(it.0) == Some(number))
                .map(|it| it.1)
        };
        let extents: Option<Dims> = (0..count).map(extent).collect();
        let loops =
            (extents.ok_or_else(|| error!("no operand gives a loop its size"))?).variables(0);
        for (result, size) in sizes() {
            if let Some(number) = loop_number(result) {
                self.require_shape([loops[number].extent].into(), [size].into());
            }
        }
        Ok(loops)
    }

    /// The last value of each accumulator at a point of the axes, and the tensor that it is from.
    /// One that nothing needs is left out, so that a maximum loses the position that goes with it.
    pub(super) fn reduce(
        &mut self,
        mut fold: Fold,
        is_used: &[bool],
    ) -> Result<Vec<(Element, Option<Tensor>)>> {
        self.check_steps(&fold)?;
        let (running, mut is_needed) = (accumulators(&fold.initial), is_used.to_vec());
        for _ in 0..running.len() {
            let needed = (fold.update.iter().zip(&is_needed)).filter(|it| *it.1);
            let uses = Uses::of(needed.map(|it| *it.0)).elements;
            (is_needed.iter_mut().zip(&running)).for_each(|(flag, it)| *flag |= uses.contains(it));
        }
        let mut results: Vec<_> = fold.initial.iter().map(|&first| (first, None)).collect();
        let kept: Vec<usize> = (0..running.len()).filter(|&it| is_needed[it]).collect();
        fold.initial = kept.iter().map(|&it| fold.initial[it]).collect();
        let pairs = kept.iter().zip(accumulators(&fold.initial));
        let mut renumber = pairs.fold(Rewriter::new(), |all, (&old, new)| {
            all.with_element(running[old], new)
        });
        fold.update = kept
            .iter()
            .map(|&it| renumber.element(fold.update[it]))
            .collect();
        if kept.is_empty() || Dims::of_extents(&fold.steps).product().is(0) {
            return Ok(results);
        }
        if let Some(answer) = self.as_empty_row(&fold) {
            results[kept[0]].0 = answer;
            return Ok(results);
        }
        // Only a sum of products that starts from zero is tiled, so a bias is added afterwards.
        let zero = Element::zero(fold.initial[0].dtype());
        let is_product = matches!(fold.reductions().as_deref(), Some(&[(BinaryOp::Add, term)]) if Summand::of(term).is_some());
        let bias = is_product.then(|| std::mem::replace(&mut fold.initial[0], zero));
        let biased = |total: Element| bias.filter(|&it| it != zero).map_or(total, |it| total + it);
        if let Some(total) = self.as_causal_attention(&fold) {
            results[kept[0]].0 = biased(total);
            return Ok(results);
        }
        let point = Dims::of_variables(&fold.axes);
        for (position, total) in kept.into_iter().zip(record_fold(&fold, false)) {
            results[position] = (biased(total.at(point)), Some(total));
            self.folds.insert(total.id(), fold.clone());
            let is_maximum = matches!(fold.update[0].kind(), Kind::Binary(BinaryOp::Max, ..));
            self.peaks = Some(total)
                .filter(|_| is_maximum && self.depth == 0)
                .or(self.peaks);
        }
        Ok(results)
    }

    /// Checks what depends on the accumulators, by a fold with one more.
    pub(super) fn check_steps(&mut self, fold: &Fold) -> Result<()> {
        let Some((condition, message)) = self.nest.pending.take() else {
            return Ok(());
        };
        let (mut fold, outer) = (fold.clone(), self.loops.replace(fold.axes.clone()));
        let so_far = Element::accumulator(DType::Bool, fold.initial.len());
        fold.initial.push(Element::from(true).to(DType::Bool));
        fold.update.push(so_far & condition);
        let uses = Uses::of(fold.update.iter().copied());
        if uses
            .elements
            .iter()
            .any(|it| matches!(it.kind(), Kind::Accumulator(at) if at >= fold.initial.len()))
        {
            bail!("what is checked depends on a tensor that the loop writes");
        }
        if !Dims::of_extents(&fold.steps).product().is(0) {
            let verdicts = record_fold(&fold, false)[fold.initial.len() - 1];
            self.require(verdicts.at(Dims::of_variables(&fold.axes)), &message);
        }
        self.loops = outer;
        Ok(())
    }
}

pub(super) fn accumulators(initial: &[Element]) -> Vec<Element> {
    let accumulator =
        |(position, first): (usize, &Element)| Element::accumulator(first.dtype(), position);
    initial.iter().enumerate().map(accumulator).collect()
}

/// Records `fold` with its loops numbered as an entry's are. A scan `keeps_steps`.
pub(super) fn record_fold(fold: &Fold, keeps_steps: bool) -> Vec<Tensor> {
    let old = [&fold.axes[..], &fold.steps].concat();
    let mut axes = Dims::of_extents(&old).variables(0);
    let mut rewriter = Rewriter::new().with_variables(&old, Dims::of_variables(&axes));
    let [initial, update] = [&fold.initial, &fold.update]
        .map(|all| all.iter().map(|&it| rewriter.element(it)).collect());
    let steps = axes.split_off(fold.axes.len());
    let shape = Dims::of_extents(if keeps_steps { &old } else { &axes });
    let types = fold.initial.iter().map(|first| (first.dtype(), shape));
    if Dims::of_extents(&old).product().is(0) {
        return types.map(|(dtype, shape)| full(shape, 0, dtype)).collect();
    }
    let operation = if keeps_steps {
        Operation::Scan
    } else {
        Operation::Reduce
    };
    record_node(
        operation(Fold {
            axes,
            steps,
            initial,
            update,
        }),
        &types.collect::<Vec<_>>(),
    )
}

/// A variable for each axis of a result: a loop, or a new one where the only index is 0.
fn result_axes(map: &[Formula], shape: Dims, loops: &[Variable]) -> Option<Vec<Variable>> {
    let axis = |(position, result): (usize, &Formula)| match loop_number(result) {
        Some(number) if !map[..position].contains(result) => Some(loops[number]),
        None if *result == Formula::Int(0) && shape[position].is(1) => Some(Variable {
            number: (loops.len() + position) as u32,
            extent: 1.into(),
        }),
        _ => None,
    };
    map.iter().enumerate().map(axis).collect()
}
