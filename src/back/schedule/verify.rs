//! Checks that a finished plan can be run as it stands. A failure is a fault of the compiler.

use opsmith_runtime::{DType, Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Attention, Buffers, Kernel, Place, Plan, Step, Strategy};
use crate::loops::{Bindings, Element, Graph, Load, SymInt, Symbol, TensorId};

struct Verifier<'a> {
    buffers: &'a Buffers,
    symbols: FxHashSet<Symbol>,
    /// The buffer that each slot was last reserved for.
    slots: FxHashMap<usize, TensorId>,
    /// The buffers that have memory, and whether a kernel may have written each.
    live: FxHashMap<TensorId, bool>,
    is_in_blocks: bool,
    /// The input whose old values were logged last, which alone may be written.
    logged: Option<TensorId>,
    logs: FxHashSet<TensorId>,
}

/// `interface` has the sizes that the inputs define.
pub(crate) fn verify(plan: &Plan, interface: &Graph) -> Result<()> {
    let mut verifier = Verifier {
        buffers: &plan.buffers,
        symbols: interface.symbols.iter().map(|it| it.symbol).collect(),
        slots: FxHashMap::default(),
        live: FxHashMap::default(),
        is_in_blocks: false,
        logged: None,
        logs: FxHashSet::default(),
    };
    let mut check = || {
        verifier.steps(&plan.steps)?;
        if let Some(slot) = verifier.slots.keys().find(|&&slot| slot >= plan.slots) {
            bail!("there is no slot {slot}");
        }
        for (id, buffer) in &plan.buffers {
            if matches!(buffer.place, Place::Output(_)) && verifier.live.get(&id) != Some(&true) {
                bail!("the output {id} is never written");
            }
        }
        Ok(())
    };
    check().map_err(|error| error.at("internal error in the plan"))
}

impl Verifier<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.step(step))?;
        for step in steps {
            if let Step::Bind { symbol, .. } = step {
                self.symbols.remove(symbol);
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        if let Some(scalar) = step.scalar() {
            self.read(Bindings::of(&self.symbols).check([scalar])?)?;
        }
        match step {
            Step::Reserve { buffer, slot } => {
                Bindings::of(&self.symbols).check_sizes(self.buffers[*buffer].shape)?;
                if !matches!(self.buffers[*buffer].place, Place::Output(_))
                    && let Some(earlier) = self.slots.insert(*slot, *buffer)
                {
                    if self.logs.contains(&earlier) {
                        bail!("the log {earlier} loses its slot before the call ends");
                    }
                    self.live.remove(&earlier);
                }
                self.live.insert(*buffer, false);
            }
            Step::Run(kernel) => self.kernel(kernel)?,
            Step::Attend(attention) => self.attention(attention)?,
            Step::Compare { symbol, .. } | Step::Bind { symbol, .. } => {
                _ = self.symbols.insert(*symbol)
            }
            Step::Check { .. } | Step::Launch { .. } => {}
            &Step::Remember {
                buffer,
                positions,
                values,
                ..
            } => {
                if [positions, values]
                    .iter()
                    .any(|log| self.live.get(log) != Some(&true))
                {
                    bail!("the log of {buffer} has not been written");
                }
                self.logs.extend([positions, values]);
                self.logged = Some(buffer);
            }
            Step::If {
                then, otherwise, ..
            } => {
                self.steps(then)?;
                self.steps(otherwise)?;
            }
            Step::Loop {
                counter,
                count,
                body,
                ..
            } => {
                let outer = self.live.clone();
                self.counting(*counter, *count, |verifier| verifier.steps(body))?;
                // The next trip needs again what this one took from outside.
                let mut used = Vec::new();
                step.visit(&mut |step| used.extend(step.own_buffers()));
                if let Some(lost) = used
                    .iter()
                    .find(|it| outer.contains_key(it) && !self.live.contains_key(it))
                {
                    bail!("{lost} loses its slot inside a loop that uses it");
                }
            }
            Step::Parallel {
                counter,
                count,
                body,
            } => {
                self.is_in_blocks = true;
                self.counting(*counter, *count, |verifier| {
                    body.iter().try_for_each(|it| verifier.kernel(it))
                })?;
                self.is_in_blocks = false;
            }
        }
        Ok(())
    }

    fn counting(
        &mut self,
        counter: Symbol,
        count: SymInt,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        Bindings::of(&self.symbols).check_sizes([count].into())?;
        self.symbols.insert(counter);
        body(self)?;
        self.symbols.remove(&counter);
        Ok(())
    }

    /// Whether the buffer that `load` reaches holds values.
    fn access(&self, load: Load) -> Result<bool> {
        let (id, buffer) = (load.tensor, &self.buffers[load.tensor]);
        if (load.dtype, load.index.len()) != (buffer.dtype, 1) {
            bail!("{id} is not reached by one position, as {}", buffer.dtype);
        }
        match (&buffer.place, self.live.get(&id)) {
            (Place::Input(_) | Place::Constant(_), _) => Ok(true),
            (Place::Scratch, _) if !self.is_in_blocks => {
                bail!("{id} belongs to one thread's block")
            }
            (_, Some(&is_written)) => Ok(is_written),
            (_, None) => bail!("{id} is used while it has no memory"),
        }
    }

    fn read(&self, loads: Vec<Load>) -> Result<()> {
        for load in loads {
            if !self.access(load)? {
                bail!("{} is read before it is written", load.tensor);
            }
        }
        Ok(())
    }

    fn kernel(&mut self, kernel: &Kernel) -> Result<()> {
        self.check_kernel(kernel)
            .map_err(|error| error.at(kernel.outline()))?;
        self.live
            .extend(kernel.stores.iter().map(|store| (store.buffer, true)));
        Ok(())
    }

    fn attention(&mut self, attention: &Attention) -> Result<()> {
        let bindings = Bindings {
            variables: &attention.variables(),
            accumulators: &[DType::F32],
            ..Bindings::of(&self.symbols)
        };
        let accesses = bindings.check(attention.elements())?;
        self.is_in_blocks = true;
        (accesses.into_iter()).try_for_each(|load| self.access(load).map(drop))?;
        self.is_in_blocks = false;
        self.read(attention.loads())?;
        (self.live).extend(attention.written().map(|load| (load.tensor, true)));
        Ok(())
    }

    fn check_kernel(&self, kernel: &Kernel) -> Result<()> {
        let (fold, outer) = (&kernel.fold, Bindings::of(&self.symbols));
        self.read(outer.check_fold(fold)?)?;
        let seen = if kernel.stores_each_step {
            fold.steps.len()
        } else {
            0
        };
        let bindings = Bindings {
            variables: &[&fold.axes[..], &fold.steps[..seen]].concat(),
            accumulators: &fold.initial.iter().map(|it| it.dtype()).collect::<Vec<_>>(),
            ..outer
        };
        for store in &kernel.stores {
            let index = store.index.into_iter().map(Element::from);
            self.read(bindings.check(index.chain([store.condition, store.value]))?)?;
            if matches!(
                self.buffers[store.buffer].place,
                Place::Input(_) | Place::Constant(_)
            ) && self.logged != Some(store.buffer)
            {
                bail!("{} may only be read", store.buffer);
            }
            self.access(store.target())?;
        }
        let are_loads = |[left, right]: [Element; 2]| {
            left.uses().loads.len() == 1 && !right.uses().loads.is_empty()
        };
        match kernel.strategy {
            Strategy::Tile(_)
                if fold.axes.len() < 2 || !kernel.factors().is_some_and(are_loads) =>
            {
                bail!("a tile needs a row, a column and a product of two loads")
            }
            Strategy::AlongStep if fold.reductions().is_none() || kernel.stores_each_step => {
                bail!("only a reduction's steps may be shared among lanes")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::back::schedule::{Settings, schedule};
    use crate::loops::BinaryOp;
    use crate::loops::vocabulary::{self, Broadcasting, Reduction};

    /// A matrix less the sums of its columns: two kernels, and a workspace buffer between them.
    fn plan() -> (Plan, Graph) {
        let build = || {
            let x = vocabulary::input("x", DType::F32, [5, 4]);
            let sums = Reduction::new(x.shape(), &[0], false).apply(BinaryOp::Add, |i| x.at(i));
            vocabulary::output(vocabulary::map(x.shape(), |i| x.at(i) - sums.at([i[1]])));
            Ok(())
        };
        let (graph, ()) = vocabulary::record(Broadcasting::Static, build).unwrap();
        let settings = Settings {
            dot: None,
            widens_f16: false,
            shares_weights: false,
            vector_bytes: 32,
            vector_registers: 16,
            winograd: true,
        };
        (schedule(graph.clone(), settings).unwrap(), graph)
    }

    #[test]
    fn a_broken_plan_is_named_for_its_fault() {
        type Damage = fn(&mut Plan);
        let cases: [(Damage, &str); 6] = [
            (
                |plan| _ = plan.steps.remove(0),
                "t1 is used while it has no memory",
            ),
            (
                |plan| _ = plan.steps.remove(1),
                "t1 is read before it is written",
            ),
            (
                |plan| _ = plan.steps.pop(),
                "the output t2 is never written",
            ),
            (|plan| plan.slots = 0, "there is no slot 0"),
            (
                |plan| plan.steps[1].kernels_mut()[0].fold.steps.clear(),
                "no loop binds i1",
            ),
            (
                |plan| {
                    let rival = plan.buffers.push(crate::back::schedule::Buffer::workspace(
                        DType::F32,
                        [1].into(),
                    ));
                    plan.steps.insert(
                        2,
                        Step::Reserve {
                            buffer: rival,
                            slot: 0,
                        },
                    );
                },
                "t1 is used while it has no memory",
            ),
        ];
        for (damage, cause) in cases {
            let (mut plan, graph) = plan();
            verify(&plan, &graph).unwrap();
            damage(&mut plan);
            let error = verify(&plan, &graph).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
