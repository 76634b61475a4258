//! What a program becomes: code in this process, text, or an object file.

use std::sync::{Mutex, PoisonError};

use melior::ir::Module;
use rustc_hash::FxHashMap;

use super::compile::{link, single_module};
use super::entry::{self, Needs};
use super::linalg::{self, Weights, resource_section};
use super::llvm::Machine;
use super::session::Session;
use super::{Effort, Messages, Program, Target, Unit, support};
use crate::Tensor;
use crate::error::{Result, bail};
use crate::loops::{Dims, Graph};
use crate::runtime::{Executable, Functions, Signature, Size, TensorSpec};

/// What follows the function's name in each exported symbol.
const EXPORTS: [&str; 6] = [
    "",
    "_create_pool",
    "_destroy_pool",
    "_create_context",
    "_destroy_context",
    "_message",
];

/// A program with its entry point and its support code.
struct Whole {
    units: Vec<Unit>,
    messages: Mutex<Messages>,
    blamed: FxHashMap<i32, Vec<usize>>,
    weights: Vec<Tensor>,
}

impl Whole {
    fn new(interface: &Graph, program: Program, name: &str, target: &Target) -> Self {
        let Program {
            mut units,
            weights,
            mut messages,
            slots,
        } = program;
        let threads = support::uses_threads(&units);
        let entry = entry::emit(interface, name, &Needs { slots, threads }, &mut messages);
        units.extend(support::units_for(&units, target));
        units.push(support::glue(entry.text));
        Self {
            units,
            messages: Mutex::new(messages),
            blamed: entry.blamed,
            weights,
        }
    }

    fn messages(&self) -> Vec<String> {
        let messages = self.messages.lock().unwrap_or_else(PoisonError::into_inner);
        messages.iter().map(str::to_owned).collect()
    }

    /// One module in the LLVM dialect, with the weights, the first state and the messages.
    fn module<'c>(
        &self,
        session: &'c Session,
        interface: &Graph,
        name: &str,
    ) -> Result<Module<'c>> {
        let code = single_module(session, &self.units, &self.messages)?;
        let state = interface
            .inputs
            .iter()
            .filter_map(|input| input.initial.clone());
        let data = data_text(
            name,
            &self.weights,
            &state.collect::<Vec<_>>(),
            &self.messages(),
        );
        Ok(session.merge(vec![code, session.parse(&data)?]))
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
    }
}

/// Compiles `program` into this process. Its calls run on up to `threads` threads.
pub(crate) fn load(
    interface: &Graph,
    program: Program,
    target: &Target,
    threads: usize,
) -> Result<Executable> {
    const NAME: &str = "opsmith_run";
    let whole = Whole::new(interface, program, NAME, target);
    let jit = link(
        &whole.units,
        &whole.messages,
        target,
        crate::runtime::default_threads(),
    )?;
    let functions = Functions::find(|suffix| jit.address(&format!("{NAME}{suffix}")))?;
    let state = interface
        .inputs
        .iter()
        .filter_map(|input| input.initial.clone());
    let parts = crate::runtime::Parts {
        signature: signature(interface),
        messages: whole.messages(),
        blamed: whole.blamed,
        weights: whole.weights,
        state: state.collect(),
        functions,
        code: Box::new(jit),
    };
    // SAFETY: the functions were generated for just this signature, these weights and this state,
    // and the JIT keeps them alive.
    unsafe { Executable::new(parts, threads) }
}

/// Refuses a name that cannot be a C function, or that compiled code uses for something else.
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
    if !function.has_status {
        return Ok(function.text);
    }
    let mut text =
        "// The last result is a status. Unless it is 0, the others mean nothing.\n".to_owned();
    for (status, message) in (1..).zip(messages.iter()).skip(1) {
        text += &format!("// {status}: {}\n", message.replace(char::is_control, " "));
    }
    Ok(text + &function.text)
}

/// A form of a whole program below linalg.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    LlvmDialect,
    LlvmIr,
    Object,
}

/// `program` as one self-contained module that exports the function `name`.
pub(crate) fn standalone(
    interface: &Graph,
    program: Program,
    name: &str,
    target: &Target,
    form: Form,
) -> Result<Vec<u8>> {
    let mut rest = support::units_for(&program.units, target);
    rest.extend(program.units.iter().cloned());
    let is_taken = |suffix: &&str| {
        let uses = ['(', ' '].map(|next| format!("@{name}{suffix}{next}"));
        rest.iter()
            .any(|unit| uses.iter().any(|text| unit.text.contains(text)))
    };
    if name.starts_with("opsmith_") || EXPORTS.iter().any(is_taken) {
        bail!("the function name `{name}` is taken by the compiled code itself");
    }
    let whole = Whole::new(interface, program, name, target);
    let session = Session::new();
    let module = whole.module(&session, interface, name)?;
    if form == Form::LlvmDialect {
        return Ok(module.as_operation().to_string().into_bytes());
    }
    let mut module = session.translate(&module)?;
    module.internalize(|symbol| {
        symbol
            .strip_prefix(name)
            .is_some_and(|suffix| EXPORTS.contains(&suffix))
    });
    let effort = whole.units.iter().map(|unit| unit.effort).max();
    let machine = Machine::new(
        target,
        effort.unwrap_or(Effort::Loops).max(Effort::Scheduled),
    )?;
    machine.optimize(&mut module)?;
    match form {
        Form::LlvmIr => Ok(module.text().into_bytes()),
        _ => machine.object(module),
    }
}

/// The tables `NAME_weights` and `NAME_state`, and the function `NAME_message`.
fn data_text(name: &str, weights: &[Tensor], state: &[Tensor], messages: &[String]) -> String {
    let mut text = String::new();
    let mut resources = Vec::new();
    for (table, kind, tensors) in [("weights", "constant ", weights), ("state", "", state)] {
        let mut items = Vec::new();
        for data in tensors {
            let (item, bytes) = (
                format!("opsmith_{table}_{}", items.len()),
                data.bytes().len(),
            );
            let value = match bytes {
                0 => "\"\"".to_owned(),
                _ => format!(
                    "dense_resource<weight_{}> : tensor<{bytes}xi8>",
                    resources.len()
                ),
            };
            resources.extend((bytes > 0).then(|| data.clone()));
            text += &format!(
                "llvm.mlir.global private {kind}@{item}({value}) {{alignment = 64}} : !llvm.array<{bytes} x i8>\n"
            );
            items.push(item);
        }
        text += &pointer_table("external", &format!("{name}_{table}"), &items);
    }

    let all = ["success"]
        .into_iter()
        .chain(messages.iter().map(String::as_str));
    let mut items = Vec::new();
    for message in all.chain(["unknown status"]) {
        let escape = |byte: u8| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\{byte:02X}"),
        };
        let escaped: String = message.bytes().chain([0]).map(escape).collect();
        let item = format!("opsmith_message_{}", items.len());
        text += &format!("llvm.mlir.global private constant @{item}(\"{escaped}\")\n");
        items.push(item);
    }
    text += &pointer_table("private", "opsmith_messages", &items);
    text += &format!(
        "llvm.func @{name}_message(%status: i32) -> !llvm.ptr {{
  %last = llvm.mlir.constant({} : i32) : i32
  %known = llvm.intr.umin(%status, %last) : (i32, i32) -> i32
  %table = llvm.mlir.addressof @opsmith_messages : !llvm.ptr
  %item = llvm.getelementptr %table[%known] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.ptr
  %message = llvm.load %item : !llvm.ptr -> !llvm.ptr
  llvm.return %message : !llvm.ptr
}}
",
        items.len() - 1
    );
    resource_section(&mut text, &resources);
    text
}

fn pointer_table(linkage: &str, name: &str, items: &[String]) -> String {
    let ty = format!("!llvm.array<{} x ptr>", items.len());
    let mut text = format!("llvm.mlir.global {linkage} constant @{name}() : {ty} {{\n");
    text += &format!("  %table0 = llvm.mlir.zero : {ty}\n");
    for (n, item) in items.iter().enumerate() {
        text += &format!("  %item{n} = llvm.mlir.addressof @{item} : !llvm.ptr\n");
        text += &format!(
            "  %table{} = llvm.insertvalue %item{n}, %table{n}[{n}] : {ty}\n",
            n + 1
        );
    }
    text + &format!("  llvm.return %table{} : {ty}\n}}\n", items.len())
}
