//! A library's program for one CPU.

use melior::ir::Module;
use opsmith_runtime::Result;
use opsmith_runtime::abi::Image;

use crate::back::llvm::Effort;
use crate::back::mlir::compile::single_module;
use crate::back::mlir::instance::Instance;
use crate::back::mlir::link::entry::Caller;
use crate::back::mlir::link::whole::Whole;
use crate::back::mlir::program::{Body, Lowering, Program, Unit};
use crate::back::mlir::weights::Weights;
use crate::back::targets::Target;

pub(super) struct Version<'c> {
    pub units: Vec<Unit>,
    /// The exported functions, and the support code and the tables behind them.
    pub api: Vec<Unit>,
    /// The units in the LLVM dialect, if lowering them has added to the messages.
    lowered: Option<Module<'c>>,
    pub image: Image,
    /// The position of each of its weights among those of all versions.
    pub weights: Vec<usize>,
    /// The bodies that are not worth optimising.
    brief: Vec<String>,
}

impl<'c> Version<'c> {
    pub(super) fn new(
        instance: &'c Instance,
        program: Program,
        target: &Target,
        common: &mut Weights,
    ) -> Result<Self> {
        let mut whole = Whole::new(program, Caller::Foreign, target)?;
        let units = std::mem::take(&mut whole.units);
        let adds_messages = units
            .iter()
            .any(|it| matches!(it.lowering, Lowering::Tensors { .. }));
        let lowered = adds_messages.then(|| single_module(instance, &units, &whole.messages));
        let brief = (0..whole.bodies.len()).filter(|&entry| whole.bodies[entry].is_brief);
        let brief = brief.map(Body::symbol).collect();
        let mut image = whole.into_image(Vec::new());
        let weights = image.weights.drain(..).map(|it| common.add(&it)).collect();
        Ok(Self {
            units,
            api: Vec::new(),
            lowered: lowered.transpose()?,
            image,
            weights,
            brief,
        })
    }

    pub(super) fn lower(&mut self, instance: &'c Instance) -> Result<Module<'c>> {
        (self.lowered.take()).map_or_else(
            || single_module(instance, &self.units, &Default::default()),
            Ok,
        )
    }

    pub(super) fn effort(&self) -> Effort {
        let efforts = self.units.iter().map(|unit| unit.effort);
        efforts.fold(Effort::Scheduled, Effort::max)
    }

    pub(super) fn is_brief(&self, function: &str) -> bool {
        self.brief.iter().any(|body| Body::is_part(function, body))
    }
}
