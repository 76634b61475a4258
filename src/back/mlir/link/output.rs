//! What a program becomes: code in this process, or text.

use std::sync::{Mutex, PoisonError};

use super::entry::{self, Caller, Needs, Refusals};
use super::support;
use crate::Tensor;
use crate::back::llvm::Jit;
use crate::back::mlir::compile::objects;
use crate::back::mlir::write::linalg::{self, Weights};
use crate::back::mlir::{Explainer, Messages, Program, Unit};
use crate::back::progress::Progress;
use crate::back::target::Target;
use crate::error::{Result, bail};
use crate::loops::{Dims, Graph};
use crate::runtime::{
    self, Executable, Functions, Image, RandomState, Signature, Size, TensorSpec,
};

/// A program with its entry point and its support code.
pub(crate) struct Whole<'a> {
    interface: &'a Graph,
    pub units: Vec<Unit>,
    pub messages: Mutex<Messages>,
    pub refusals: Refusals,
    weights: Vec<Tensor>,
}

impl<'a> Whole<'a> {
    pub(crate) fn new(
        interface: &'a Graph,
        program: Program,
        caller: Caller,
        target: &Target,
    ) -> Self {
        let (mut units, mut messages) = (program.units, program.messages);
        let needs = Needs {
            slots: program.slots,
            threads: support::uses_threads(&units),
            caller,
        };
        let entry = entry::emit(interface, &needs, &mut messages);
        units.extend(support::units_for(&units, target));
        units.push(support::glue(entry.text));
        Self {
            interface,
            units,
            messages: Mutex::new(messages),
            refusals: entry.refusals,
            weights: program.weights,
        }
    }

    /// The image of `objects`, which were compiled from the units.
    pub(crate) fn into_image(mut self, objects: Vec<Vec<u8>>) -> Image {
        let messages = self
            .messages
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let (inputs, signature) = (self.interface.inputs.iter(), signature(self.interface));
        let in_state = |input: usize| input - signature.inputs.len();
        let checks = Explainer::new(self.interface).checks();
        let message = |(status, text)| match self.refusals.remove(&status) {
            Some((_, message)) => message,
            None => checks.of(text),
        };
        Image {
            objects,
            random: RandomState {
                stream: self.interface.random_stream.map(in_state),
                calls: self.interface.random_calls.map(in_state),
            },
            signature,
            messages: (1..).zip(messages.iter()).map(message).collect(),
            weights: self.weights,
            state: inputs.filter_map(|input| input.initial.clone()).collect(),
        }
    }
}

/// The inputs and outputs of `graph` as a caller sees them.
pub(crate) fn signature(graph: &Graph) -> Signature {
    let sizes = |shape: Dims| -> Vec<Size> {
        let size = |size: crate::loops::SymInt| match size.as_constant() {
            Some(size) => Size::Fixed(size as usize),
            None => Size::Dynamic {
                formula: size.to_string(),
                min: size.range().min.clamp(0, i64::MAX.into()) as usize,
                max: size.range().max.clamp(0, i64::MAX.into()) as usize,
            },
        };
        shape.into_iter().map(size).collect()
    };
    let spec = |name, tensor| TensorSpec {
        name,
        dtype: graph.tensors[tensor].dtype,
        shape: sizes(graph.tensors[tensor].shape),
    };
    let given = graph.inputs.iter().filter(|input| input.initial.is_none());
    let inputs: Vec<_> = given
        .map(|input| spec(input.name.clone(), input.tensor))
        .collect();
    let results = graph
        .outputs
        .iter()
        .filter(|output| output.writes.is_none());
    let outputs = results
        .enumerate()
        .map(|(n, output)| spec(format!("output_{n}"), output.tensor));
    let mut written: Vec<_> = graph
        .outputs
        .iter()
        .filter_map(|output| output.writes)
        .collect();
    written.retain(|&input| input < inputs.len());
    Signature {
        inputs,
        outputs: outputs.collect(),
        written,
        random: graph.random_stream.or(graph.random_calls).is_some(),
    }
}

/// Compiles `program` to objects that [`link`] can load.
pub(crate) fn generate(
    interface: &Graph,
    program: Program,
    target: &Target,
    progress: &Progress,
) -> Result<Image> {
    let whole = Whole::new(interface, program, Caller::Own, target);
    let threads = runtime::default_threads();
    let objects = objects(&whole.units, &whole.messages, target, threads, progress)?;
    Ok(whole.into_image(objects))
}

/// Links what [`generate`] made into this process. Its calls run on up to `threads` threads.
pub(crate) fn link(image: Image, threads: usize) -> Result<Executable> {
    let jit = Jit::link(&image.objects)?;
    let functions = Functions::find(|suffix| jit.address(&format!("{}{suffix}", entry::NAME)))?;
    let parts = runtime::Parts {
        signature: image.signature,
        messages: image.messages,
        weights: image.weights,
        state: image.state,
        random: image.random,
        functions,
        code: Box::new(jit),
    };
    // SAFETY: the functions were generated for just this signature, these weights and this state,
    // and the JIT keeps them alive.
    unsafe { Executable::new(parts, threads) }
}

/// Compiles `program` into this process.
pub(crate) fn load(
    interface: &Graph,
    program: Program,
    target: &Target,
    threads: usize,
) -> Result<Executable> {
    link(
        generate(interface, program, target, &Progress::default())?,
        threads,
    )
}

/// Refuses a name that cannot be a C function.
pub(crate) fn check_function_name(name: &str) -> Result<()> {
    let is_word = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        bail!("the function name {name:?} is not a C identifier");
    }
    Ok(())
}

/// `graph` as a function of linalg on tensors, with its weights.
pub(crate) fn linalg_text(graph: &Graph, name: &str) -> Result<String> {
    let mut messages = Messages::default();
    let function = linalg::emit(graph, name, Weights::Inlined, &mut messages)?;
    let mut text = String::new();
    for (input, first) in [(graph.random_stream, "a seed"), (graph.random_calls, "0")] {
        if let Some(input) = input {
            text += &format!(
                "// Argument {input} decides the random numbers. Pass {first} to the first call, \
                 and to each later one the new value that the call before it returned.\n"
            );
        }
    }
    if function.has_status {
        text += "// The last result is a status. Unless it is 0, the others mean nothing.\n";
        for (status, message) in (1..).zip(messages.iter()).skip(1) {
            text += &format!("// {status}: {}\n", message.replace(char::is_control, " "));
        }
    }
    Ok(text + &function.text)
}
