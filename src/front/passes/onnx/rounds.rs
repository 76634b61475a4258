//! Converts a function, and again whenever that has taught something about its inputs.

use std::collections::BTreeMap;

use opsmith_runtime::{Result, Tensor};

use super::emit::{self, Emitter, Hints, Notes};
use super::names::Names;
use super::walk::function_body;
use crate::front::evaluate::{Arguments, argument_name};
use crate::ir::{Module, Op};
use crate::loops::vocabulary::{self, Broadcasting};
use crate::loops::{Graph, catch};

/// How often a function is converted again because more became known about its inputs' sizes.
const MAX_ROUNDS: usize = 4;
/// The most bytes of an input that may be compiled in, and of one that may decide a rank.
const MAX_FIXED_BYTES: usize = 1 << 16;
const MAX_SWITCH_BYTES: usize = 64;

/// The caller's value for an input: by name if the caller uses names, else by position.
pub(super) fn known_input<'k>(
    module: &Module,
    function: Op,
    known: &'k [(String, Tensor)],
    position: usize,
) -> Option<&'k Tensor> {
    let find = |name: String| known.iter().find(|one| one.0 == name).map(|one| &one.1);
    let named = |position| find(argument_name(module, function, position));
    let numbered = |stem| find(format!("{stem}_{position}"));
    let count = module.arguments(module.body(function, 0)).len();
    match (0..count).all(|position| named(position).is_some()) {
        true => named(position),
        false => (numbered("input").or_else(|| numbered("arr"))).or_else(|| named(position)),
    }
}

struct Conversion<'a> {
    function: Op,
    /// The caller's value for each input.
    given: Vec<Option<&'a Tensor>>,
    ranks: &'a [Option<usize>],
    /// The inputs that are compiled in.
    fixed: BTreeMap<usize, Tensor>,
}

/// `ranks` are those that the model declares for its outputs.
pub(super) fn convert(
    module: &mut Module,
    function: Op,
    known: &[(String, Tensor)],
    ranks: &[Option<usize>],
) -> Result<Notes> {
    let count = module.arguments(module.body(function, 0)).len();
    let given = (0..count)
        .map(|position| known_input(module, function, known, position))
        .collect();
    let mut conversion = Conversion {
        function,
        given,
        ranks,
        fixed: BTreeMap::new(),
    };
    conversion.settle_names(module)?;
    let mut arguments = Arguments::of(module, function)?;
    let mut rounds = 0..MAX_ROUNDS;
    loop {
        let (emitter, graph) = conversion.round(module, &arguments)?;
        // The scratch graph does not tell which of its checks a branch would skip.
        if emitter.branches || rounds.next().is_none() || !arguments.tighten(&graph) {
            *module = emitter.module;
            return Ok(emitter.notes);
        }
    }
}

impl Conversion<'_> {
    /// Keeps a name that several sizes have only for those that the graph brings together.
    fn settle_names(&mut self, module: &mut Module) -> Result<()> {
        let Some(mut names) = Names::of(module, self.function) else {
            return Ok(());
        };
        let given = |input: usize, axis: usize| self.given[input]?.shape().get(axis).copied();
        if names.are_borne_out(given) {
            return Ok(());
        }
        let mut apart = module.clone();
        names.apply(&mut apart, self.function);
        // A graph that makes sense only if its names are true keeps them.
        if let Ok((_, graph)) = self.round(&apart, &Arguments::of(&apart, self.function)?) {
            names.learn(&graph, |input, axis| {
                self.given[input]?.shape().get(axis).copied()
            });
            names.apply(module, self.function);
        }
        Ok(())
    }

    fn hints(&self, arguments: &Arguments) -> Hints {
        let mut hints = Hints {
            ranks: self.ranks.to_vec(),
            ..Hints::default()
        };
        for (position, (argument, given)) in arguments.all.iter().zip(&self.given).enumerate() {
            for (axis, size) in argument.iter().flat_map(|it| it.shape).enumerate() {
                let value = given.and_then(|given| Some(*given.shape().get(axis)? as i64));
                hints
                    .sizes
                    .extend(size.as_symbol().map(|symbol| (symbol, value)));
            }
            let is_switch =
                |it: &Tensor| !it.dtype().is_float() && it.bytes().len() <= MAX_SWITCH_BYTES;
            if given.is_some_and(is_switch) && !self.fixed.contains_key(&position) {
                hints.switches.insert(position);
            }
        }
        hints
    }

    /// Converts a copy of `module`, with as many inputs compiled in as that takes.
    fn round(&mut self, module: &Module, arguments: &Arguments) -> Result<(Emitter, Graph)> {
        loop {
            let emitter = Emitter::new(module.clone(), self.function, self.hints(arguments));
            let (emitter, outcome) = emit::with_emitter(emitter, || {
                vocabulary::record(Broadcasting::Dynamic, || {
                    catch(|| function_body(self.function, arguments, &self.fixed))
                })
            });
            let error = match outcome {
                Ok((graph, ())) => return Ok((emitter, graph)),
                Err(error) => error,
            };
            let before = self.fixed.len();
            for position in emitter.needed {
                let small =
                    self.given[position].filter(|value| value.bytes().len() <= MAX_FIXED_BYTES);
                self.fixed
                    .extend(small.map(|value| (position, value.clone())));
            }
            if self.fixed.len() == before {
                return Err(module.error(emitter.current, error));
            }
        }
    }
}
