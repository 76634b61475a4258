//! A model for a GPU.

use std::mem;

use opsmith_runtime::{Entry, Result, bail};

use super::Model;
use super::compiled::CompiledModel;
use super::lowering::Lowered;
use super::options::{Emit, Options, Pipeline};
use crate::back::device::{Driver, GpuModel};
use crate::back::mlir;
use crate::back::schedule::gpu;
use crate::back::threads::on_large_stack;
use crate::loops::Graph;

impl Model {
    fn gpu_graph(&self, options: &Options) -> Result<(String, Graph)> {
        if options.pipeline != Pipeline::Tuned {
            bail!(InvalidArgument; "the reference pipeline is for the CPU alone");
        }
        match self.lower(options, "a model for a GPU")? {
            (name, Lowered::Loops(graph)) => Ok((name, graph)),
            (name, Lowered::Linalg(function)) => Ok((name, mlir::raise(&function)?)),
        }
    }

    pub(super) fn load_onto(&self, driver: Driver, options: &Options) -> Result<CompiledModel> {
        // Its calls work out sizes from the plan, on any thread, so its expressions are never freed.
        self.parts
            .iter()
            .for_each(|part| mem::forget(part.arena.clone()));
        let load = || {
            let (name, graph) = self.gpu_graph(options)?;
            let entry = Entry::new(name, mlir::signature(&graph));
            let engine = GpuModel::new(graph, driver)?;
            let gpu_name = Some(engine.device_name.clone());
            let model = opsmith_runtime::Model::new(vec![entry], Box::new(engine));
            Ok(CompiledModel { model, gpu_name })
        };
        on_large_stack(load).map_err(|error| self.blame(error))
    }

    /// The gpu dialect with a host function called `name`, or PTX.
    pub(super) fn gpu_text(&self, kind: Emit, name: &str, options: &Options) -> Result<Vec<u8>> {
        let (_, graph) = self.gpu_graph(options)?;
        let plan = gpu::plan(&graph)?;
        let text = match kind {
            Emit::Ptx => mlir::gpu::ptx(&plan)?.code,
            _ => mlir::gpu::dialect_text(&plan, &graph, name),
        };
        Ok(text.into_bytes())
    }
}
