//! What a pipeline hands to the compile driver.
//!
//! # The body
//!
//! For each entry, one unit defines the function that is called once the inputs have been checked:
//!
//! ```text
//! func.func private @opsmith_body_0(%context: !llvm.ptr, %inputs: !llvm.ptr, %weights: !llvm.ptr,
//!                                   %symbols: !llvm.ptr) -> i32
//! ```
//!
//! `%inputs` and `%weights` are arrays of pointers to dense, row-major data, and `%symbols` holds
//! an `i64` for each of [`noted_symbols`](super::explain::noted_symbols): the inputs' are given, and the
//! body notes the extents there, for the messages. It returns 0 or a status from [`Messages`].
//! For a GPU, the two arrays point to memory on the device.

use std::sync::Arc;

use indexmap::IndexSet;
use opsmith_runtime::Result;

use super::weights::Weights;
use crate::back::llvm::Effort;
use crate::back::schedule::gpu;
use crate::loops::Graph;

/// The support functions that a body may call.
pub(super) const DECLARATIONS: &str = include_str!("declarations.mlir");

/// A model as MLIR text, with the data that stays outside the module. A pipeline adds each entry.
#[derive(Default)]
pub(crate) struct Program {
    pub(super) bodies: Vec<Body>,
    pub(super) units: Vec<Unit>,
    /// The text of each distinct kernel, whose position gives its name.
    pub(super) kernels: IndexSet<String>,
    /// What `%weights` points to.
    pub(super) weights: Weights,
    pub(super) messages: Messages,
    pub(super) needs: Needs,
    /// If the entries run on a GPU: what they launch. `kernels` then has the functions' text.
    pub(super) gpu: Option<Launched>,
    pub store: Option<Box<dyn CodeStore>>,
}

/// Keeps machine code apart from weights, so that a model with other weights finds it again.
pub(crate) trait CodeStore: Send + Sync {
    /// The object file that was kept for `recipe`, or else the one that `compile` makes.
    fn get_or_insert(
        &self,
        recipe: &str,
        compile: &mut dyn FnMut() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>>;
}

/// What a device must know of a program's kernels.
pub(super) struct Launched {
    pub settings: gpu::Settings,
    /// For each kernel: how many buffers and sizes it takes, and the op and place that it is from.
    pub kernels: Vec<(usize, usize, String)>,
    /// The most shared memory that a launch asks for.
    pub shared_bytes: i64,
}

/// The support code that is left out unless it is asked for, which saves milliseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub threads: bool,
    /// Conversions of 16-bit floats.
    pub halves: bool,
    /// What code lowered from memrefs calls.
    pub memrefs: bool,
    /// The undo log of writes in place.
    pub log: bool,
}

/// What the caller of one entry's function must know.
pub(super) struct Body {
    pub name: String,
    /// Has the inputs, the outputs and the checks.
    pub interface: Graph,
    /// How many workspace slots `@opsmith_reserve` may be asked for.
    pub slots: usize,
    /// The written inputs and state that the body changes itself, and makes no output for.
    pub in_place: Vec<usize>,
    /// Each output that may have the memory of an input, with that input.
    pub continued: Vec<(usize, usize)>,
    /// Whether it only launches kernels. It may then be very long, and gains nothing from optimising.
    pub is_brief: bool,
    pub is_on_gpu: bool,
}

impl Body {
    pub(super) fn new(name: &str, interface: Graph) -> Self {
        Self {
            name: name.to_owned(),
            interface: interface.into_interface(),
            slots: 0,
            in_place: Vec::new(),
            continued: Vec::new(),
            is_brief: false,
            is_on_gpu: false,
        }
    }

    /// Whether an input is state that a GPU keeps. The host seeds random streams, so it has those.
    pub(super) fn is_resident(&self, input: usize) -> bool {
        let graph = &self.interface;
        self.is_on_gpu
            && input >= graph.given()
            && ![graph.random_stream, graph.random_calls].contains(&Some(input))
    }

    /// The slot for a copy of an input. The workspace's come first, and on a GPU the outputs' follow.
    pub(super) fn input_slot(&self, input: usize) -> usize {
        self.slots + input
    }

    pub(super) fn output_slot(&self, output: usize) -> usize {
        self.input_slot(self.interface.inputs.len()) + output
    }

    pub(super) fn symbol(entry: usize) -> String {
        format!("opsmith_body_{entry}")
    }

    /// Whether the function `name` is the one called `body`, or runs some of its steps.
    pub(super) fn is_part(name: &str, body: &str) -> bool {
        (name.strip_prefix(body)).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    }

    /// The line that opens the function of `entry`.
    pub(super) fn head(entry: usize) -> String {
        format!(
            "func.func private @{}(%context: !llvm.ptr, %inputs: !llvm.ptr, %weights: !llvm.ptr, %symbols: !llvm.ptr) -> i32 {{",
            Self::symbol(entry)
        )
    }
}

/// Functions that can be compiled without seeing any others.
#[derive(Clone)]
pub(crate) struct Unit {
    /// Top-level ops: definitions, and declarations of what they use from other units or libm.
    ///
    /// Units that share a module are merged by symbol name, so a helper that several of them
    /// define must be the same in each, and have internal linkage.
    pub text: String,
    pub lowering: Lowering,
    pub effort: Effort,
}

impl Unit {
    /// Scalar code that is not worth optimising.
    pub(super) fn glue(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            lowering: Lowering::Pointers,
            effort: Effort::Minimal,
        }
    }
}

/// The MLIR passes that take a unit to the LLVM dialect.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Lowering {
    /// For `func`, `scf`, `cf`, `arith`, `vector`, `math` and `llvm` ops.
    Pointers,
    /// The reference pipeline. The unit's one function calls into `model`, which is linalg on
    /// tensors, and a `foreign` model gets the run-time checks that ours already have.
    Tensors {
        model: Arc<str>,
        foreign: bool,
        entry: usize,
    },
}

/// What each status of the compiled code means. Status 0 is success.
#[derive(Clone, Debug)]
pub(crate) struct Messages(IndexSet<String>);

impl Messages {
    /// The status to return when `@opsmith_reserve` or `@opsmith_output` gives null.
    pub(crate) const OUT_OF_MEMORY: i32 = 1;

    /// The status that stands for `message`.
    pub(crate) fn status(&mut self, message: impl Into<String>) -> i32 {
        self.0.insert_full(message.into()).0 as i32 + 1
    }

    /// The messages of statuses 1, 2 and so on.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

impl Default for Messages {
    fn default() -> Self {
        let first = "cannot allocate a tensor: it is too large for memory, or has a negative size";
        Self(IndexSet::from([first.to_owned()]))
    }
}
