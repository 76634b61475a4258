//! A program with its entry points and its support code.

use std::sync::{Mutex, PoisonError};

use opsmith_runtime::abi::{Behaviour, Image, Status};
use opsmith_runtime::{Entry, Result, Tensor};

use super::entry::{self, Caller, Refusals};
use super::signature::signature;
use super::state::{self, State};
use super::{device, support};
use crate::back::mlir::explain::Explainer;
use crate::back::mlir::program::{Body, Messages, Program, Unit};
use crate::back::targets::Target;

pub(super) struct Whole {
    pub bodies: Vec<Body>,
    pub units: Vec<Unit>,
    /// Lowering adds to them.
    pub messages: Mutex<Messages>,
    refusals: Refusals,
    weights: Vec<Tensor>,
    state: State,
}

impl Whole {
    pub(super) fn new(mut program: Program, caller: Caller, target: &Target) -> Result<Self> {
        let read = program.weights.tensors.len();
        let state = state::join(&program.bodies, &mut program.weights)?;
        let (text, refusals) = entry::emit(&mut program, &state, caller);
        let mut units = std::mem::take(&mut program.units);
        if let Some(launched) = &program.gpu {
            units.extend(device::units(&program, launched, &state, read, caller)?);
        }
        units.extend(support::units_for(program.needs, target));
        units.push(Unit::glue(text));
        Ok(Self {
            bodies: program.bodies,
            units,
            messages: Mutex::new(program.messages),
            refusals,
            weights: program.weights.tensors,
            state,
        })
    }

    /// The image of `objects`, which were compiled from the units.
    pub(super) fn into_image(self, objects: Vec<Vec<u8>>) -> Image {
        let texts = self
            .messages
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let behaviour = |(body, buffers): (&Body, &Vec<usize>)| {
            let (graph, checks) = (&body.interface, Explainer::new(&body.interface).checks());
            let message = |(status, text)| {
                let mut message = self
                    .refusals
                    .get(&status)
                    .cloned()
                    .unwrap_or_else(|| checks.of(text));
                if status == Messages::OUT_OF_MEMORY {
                    message.status = Status::OutOfMemory;
                }
                message
            };
            let written = graph.outputs.iter().filter_map(|output| output.writes);
            let replaced = written.filter(|input| !body.in_place.contains(input));
            let (replaced_inputs, state): (_, Vec<_>) =
                replaced.partition(|&input| input < graph.given());
            Behaviour {
                messages: (1..).zip(texts.iter()).map(message).collect(),
                replaced_inputs,
                replaced_buffers: state
                    .iter()
                    .map(|input| buffers[input - graph.given()])
                    .collect(),
            }
        };
        let entry = |body: &Body| {
            let mut signature = signature(&body.interface);
            signature.continued.clone_from(&body.continued);
            Entry::new(body.name.clone(), signature)
        };
        Image {
            objects,
            entries: self.bodies.iter().map(entry).collect(),
            behaviours: self
                .bodies
                .iter()
                .zip(&self.state.buffers)
                .map(behaviour)
                .collect(),
            weights: self.weights,
            state: self.state.layout,
        }
    }
}
