//! Parameters, buffers and constants as literals, and the memory that they share.
//!
//! Equal views of a storage are one literal. In a graph that writes in place, a storage whose views
//! overlap is one literal, and they are views of it. A write is refused where the file does not say
//! who sees it.

use indexmap::IndexMap;
use opsmith_runtime::{Result, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::nodes::{Importer, Scope};
use super::placement::Placement;
use super::schema::{Argument, InputSpec, OutputSpec, Program};
use super::signature::Destinations;
use super::weights::{Contents, View, Weights};
use crate::ir::{Attribute, Elements, Location, NAME, Structural, TensorKind, Type, Value};
use crate::loops::Dims;
use crate::ops::aten;

/// A constant of no more bytes than this prints in place.
const INLINE_BYTES: usize = 64;

/// How export names a tensor that `forward` itself makes from numbers.
const LIFTED: &str = "lifted_tensor_";

/// A stored tensor that the graph uses.
struct Stored<'a> {
    name: &'a str,
    /// Its name in the graph.
    input: &'a str,
    is_parameter: bool,
    /// Whether the signature gives it a new value, as a decomposed program's does.
    is_written_back: bool,
    view: View,
}

/// A stored tensor whose storage has been read.
struct Loaded<'a> {
    stored: Stored<'a>,
    placement: Placement,
    /// What to write to, and what the graph reads.
    destination: Value,
    value: Value,
}

fn place(name: &str) -> String {
    format!("the stored tensor `{name}`")
}

/// The tensors that the graph reads or writes, by storage.
fn storages<'a>(program: &'a Program, weights: &Weights) -> Result<Vec<Vec<Stored<'a>>>> {
    let (graph, signature) = (&program.graph_module.graph, &program.graph_module.signature);
    let used = graph.used_names();
    let written: FxHashSet<&str> = (signature.output_specs.iter())
        .filter_map(|spec| match spec {
            OutputSpec::StoredMutation { name } => Some(name.as_str()),
            _ => None,
        })
        .collect();
    let mut storages: IndexMap<_, Vec<Stored>> = IndexMap::new();
    for (spec, input) in signature.input_specs.iter().zip(&graph.inputs) {
        let (
            InputSpec::Parameter {
                parameter_name: name,
            }
            | InputSpec::Stored { name },
            Argument::Tensor(input),
        ) = (spec, input)
        else {
            continue;
        };
        let is_written_back = written.contains(name.as_str());
        if !is_written_back && !used.contains(input.name.as_str()) {
            continue;
        }
        let view = weights.view(name).map_err(|error| error.at(place(name)))?;
        let storage = storages.entry((view.file.clone(), view.meta.dtype));
        storage.or_default().push(Stored {
            name,
            input: &input.name,
            is_parameter: matches!(spec, InputSpec::Parameter { .. }),
            is_written_back,
            view,
        });
    }
    Ok(storages.into_values().collect())
}

impl<'a> Importer<'a, '_> {
    /// Adds a value for each parameter, buffer and constant that the graph uses.
    pub(super) fn stored_tensors(
        &mut self,
        program: &'a Program,
        weights: &mut Weights,
        scope: &mut Scope<'a>,
    ) -> Result<Destinations<'a>> {
        let storages = storages(program, weights)?;
        let has_writes = self.kind == TensorKind::Mutable
            || (storages.iter().flatten()).any(|stored| stored.is_written_back);
        let mut alike: FxHashMap<Contents, Vec<Vec<Loaded>>> = FxHashMap::default();
        let mut destinations = Destinations::default();
        for members in storages {
            let contents = has_writes
                .then(|| weights.contents(&members[0].view))
                .transpose();
            let contents = contents.map_err(|error| error.at(place(members[0].name)))?;
            let members = self.storage(members, weights, scope)?;
            destinations.extend((members.iter()).map(|one| (one.stored.name, one.destination)));
            if let Some(contents) = contents {
                let twins = alike.entry(contents).or_default();
                for twin in twins.iter() {
                    self.doubt_sharing(&members, twin, contents.is_uniform);
                }
                twins.push(members);
            }
        }
        self.builder.location = Location::Unknown;
        Ok(destinations)
    }

    /// Adds the tensors that view one storage.
    fn storage(
        &mut self,
        members: Vec<Stored<'a>>,
        weights: &mut Weights,
        scope: &mut Scope<'a>,
    ) -> Result<Vec<Loaded<'a>>> {
        let placement = |stored: &Stored| {
            (weights.placement(&stored.view)).map_err(|error| error.at(place(stored.name)))
        };
        let placements: Vec<Placement> = members.iter().map(placement).collect::<Result<_>>()?;
        let all = || members.iter().zip(&placements);
        let overlapping = |own: &Placement| {
            let other = all().find(|&(_, other)| other != own && other.overlaps(own));
            other.map(|(other, _)| other.name)
        };
        let is_shared = self.kind == TensorKind::Mutable
            && placements.iter().any(|own| overlapping(own).is_some());
        let written: FxHashSet<&Placement> = all()
            .filter_map(|(stored, placement)| stored.is_written_back.then_some(placement))
            .collect();

        let mut literals: FxHashMap<Placement, (Value, Value)> = FxHashMap::default();
        let mut values = Vec::new();
        for (stored, placement) in all() {
            let (name, at) = (stored.name, |error: opsmith_runtime::Error| {
                error.at(place(stored.name))
            });
            self.builder.location = Location::Unknown.named(name);
            let held = if is_shared {
                placement.whole()
            } else {
                placement.clone()
            };
            let (mut destination, mut value) = match literals.get(&held) {
                Some(&tied) => tied,
                None => {
                    let tensor = weights.load(&stored.view, &held).map_err(at)?;
                    let literal = self.named_literal(name, tensor, written.contains(placement));
                    let value = self.builder.copy_to(self.kind, literal);
                    *literals.entry(held).or_insert((literal, value))
                }
            };
            if is_shared {
                value = self.strided_view(value, placement)?;
                destination = value;
            }
            if stored.is_written_back
                && let Some(other) = overlapping(placement)
            {
                let reason = format!(
                    "`{name}`, which overlaps `{other}`: a decomposed program has lost the order of \
                     their reads and writes; export without `run_decompositions()`"
                );
                self.unwritable.insert(destination, reason);
            }
            let recorded = self.tensor_type(scope, stored.input)?;
            let found = self.builder.module.ty(value);
            if *found != recorded {
                return Err(at(error!(
                    "it is {found}, but the graph expects {recorded}"
                )));
            }
            self.define(scope, stored.input, value);
            values.push((destination, value));
        }
        let loaded = |((stored, placement), (destination, value))| Loaded {
            stored,
            placement,
            destination,
            value,
        };
        Ok((members.into_iter().zip(placements).zip(values))
            .map(loaded)
            .collect())
    }

    /// A literal that, if it is mutable, keeps what is written to it from one call to the next.
    fn named_literal(
        &mut self,
        name: &str,
        tensor: opsmith_runtime::Tensor,
        is_written: bool,
    ) -> Value {
        let elements = match tensor.bytes().len() {
            0..=INLINE_BYTES => Elements::dense(tensor),
            _ => Elements::resource(name, tensor),
        };
        let kind = if is_written {
            TensorKind::Mutable
        } else {
            self.kind
        };
        let literal = self.builder.literal(kind, elements);
        let module = &mut *self.builder.module;
        if let Some(op) = module.defined_by(literal, Structural::TensorLiteral) {
            module.set_attribute(op, NAME, Attribute::string(name));
        }
        literal
    }

    fn strided_view(&mut self, storage: Value, placement: &Placement) -> Result<Value> {
        let [sizes, strides] = [&placement.shape, &placement.strides].map(|list| {
            let list: Vec<i64> = list.iter().map(|&item| item as i64).collect();
            self.builder.int_list(&list)
        });
        let offset = self.builder.int(placement.offset as i64);
        let ty = Type::vtensor(Dims::from(placement.shape.as_slice()), placement.dtype)
            .map_tensors(&|tensor| tensor.with_kind(self.kind));
        (self.builder).call_value(aten::AS_STRIDED, &[storage, sizes, strides, offset], ty)
    }

    /// Refuses writes to those tensors of two storages of equal bytes that may have been one.
    ///
    /// `torch.export.save` writes a storage again for each list and each dtype that views it.
    fn doubt_sharing(&mut self, first: &[Loaded], second: &[Loaded], is_uniform: bool) {
        let has_one_dtype = first[0].placement.dtype == second[0].placement.dtype;
        if has_one_dtype && first[0].stored.view.list == second[0].stored.view.list {
            return;
        }
        for (a, b) in first
            .iter()
            .flat_map(|a| second.iter().map(move |b| (a, b)))
        {
            // Any two calls of `zeros` give equal bytes, so there only a sign of a view counts.
            let are_twins = a.placement == b.placement && a.placement.fills_storage();
            let has_parameter = a.stored.is_parameter || b.stored.is_parameter;
            let is_chance = is_uniform && (are_twins || has_parameter || !has_one_dtype);
            let is_lifted = [a, b].iter().any(|one| one.stored.name.starts_with(LIFTED));
            if is_chance || is_lifted || !a.placement.overlaps(&b.placement) {
                continue;
            }
            let advice = match has_one_dtype {
                true => "make both persistent buffers, or neither",
                false => "take the view of another dtype in `forward`",
            };
            for (own, other) in [(a, b), (b, a)] {
                let (name, other) = (own.stored.name, other.stored.name);
                let reason = format!(
                    "`{name}`, and the file does not say whether `{other}`, whose storage holds the \
                     same bytes, shares its memory; {advice}"
                );
                for value in [own.destination, own.value] {
                    self.unwritable.insert(value, reason.clone());
                }
            }
        }
    }
}
