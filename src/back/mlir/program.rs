//! What a pipeline hands to the compile driver.
//!
//! # The body
//!
//! One unit defines the function that the entry point calls once the inputs have been checked:
//!
//! ```text
//! func.func private @body(%context: !llvm.ptr, %inputs: !llvm.ptr, %weights: !llvm.ptr,
//!                         %symbols: !llvm.ptr) -> i32
//! ```
//!
//! `%inputs` and `%weights` are arrays of pointers to dense, row-major data, and `%symbols` holds
//! an `i64` for each of [`noted_symbols`](super::noted_symbols): the inputs' are given, and the
//! body notes the extents there, for the messages. It returns 0 or a status from [`Messages`].
//! Every unit may call the functions in `support/declarations.mlir` without declaring them.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::Tensor;

/// A model as MLIR text, with the data that stays outside the module.
#[derive(Default)]
pub(crate) struct Program {
    pub units: Vec<Unit>,
    /// What `%weights` points to, in order.
    pub weights: Vec<Tensor>,
    pub messages: Messages,
    /// How many workspace slots `@opsmith_reserve` may be asked for.
    pub slots: usize,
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

/// The MLIR passes that take a unit to the LLVM dialect.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Lowering {
    /// For `func`, `scf`, `cf`, `arith` and `llvm` ops on scalars.
    Scalar,
    /// For those and `vector` and `math` ops.
    Vector,
    /// The reference pipeline. The unit's one function calls into `model`, which is linalg on
    /// tensors, and a `foreign` model gets the run-time checks that ours already have.
    Tensors { model: Arc<str>, foreign: bool },
}

/// How hard LLVM works on a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// No optimisation, which compiles several times faster: for code that runs briefly.
    Minimal,
    /// Light clean-up and the full code generator: for kernels that are already scheduled.
    Scheduled,
    /// Outlining and loop passes too: for one long function of plain loop nests.
    Loops,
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
