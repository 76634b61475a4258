//! Looks inside the tuned pipeline's work: where the time goes, and what was fused.

use opsmith_runtime::{Result, Tensor, bail};

use super::Model;
use super::lowering::Lowered;
use super::options::{Device, Options, Pipeline};
use crate::back::mlir::tuned::{self, Row};
use crate::back::mlir::{self, Program};
use crate::back::schedule::{Plan, picture, schedule};
use crate::loops::Graph;

/// Where a model spends its time. Each figure is the median over the runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The best rate of f32 multiply-adds measured on one core, times the number of threads.
    pub peak_gflops: f64,
    /// The kernels that ran, in order.
    pub kernels: Vec<KernelProfile>,
}

/// One loop nest of a compiled model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its kind and sizes, for people to read.
    pub loops: String,
    /// The ops that were fused into it.
    pub ops: Vec<String>,
    /// Its share of a run's elapsed time.
    pub milliseconds: f64,
    /// The multiplications and additions that it executes, if it is a sum of products; else 0.
    pub operations: u64,
}

impl Model {
    fn tuned_plan(&self, options: &Options) -> Result<(Graph, Plan)> {
        let ((_, Lowered::Loops(graph)), Pipeline::Tuned) = (
            self.lower(options, "a view of the kernels")?,
            options.pipeline,
        ) else {
            bail!(Unsupported; "only the tuned pipeline has kernels, and linalg text does not take it");
        };
        let plan = schedule(graph.clone(), options.settings())?;
        Ok((graph, plan))
    }

    /// The model's fused kernels and what flows between them, in Graphviz's DOT language.
    pub fn picture(&self, options: &Options) -> Result<String> {
        self.work(|| {
            let (graph, plan) = self.tuned_plan(options)?;
            Ok(picture(&plan, &graph))
        })
    }

    /// Compiles the model with a clock around each kernel, and runs it `runs` times on `inputs`.
    pub fn profile(&self, options: &Options, inputs: &[Tensor], runs: usize) -> Result<Profile> {
        if options.device != Device::Cpu {
            bail!(Unsupported; "kernels can be profiled on the CPU alone");
        }
        let threads = options.threads_here()?;
        let (model, rows) = self.work(|| {
            let ((graph, plan), mut program) = (self.tuned_plan(options)?, Program::default());
            let rows = tuned::add_timed(&mut program, "profile", graph, plan, options.settings());
            let image = mlir::generate(program, &options.target, &Default::default())?;
            Ok((mlir::link(image, threads)?, rows))
        })?;
        let (mut inputs, mut tables, mut outputs) = (inputs.to_vec(), Vec::new(), Vec::new());
        for _ in 0..=runs.max(1) {
            model
                .default_session()
                .rehearse(&mut inputs, &mut outputs)?;
            tables.push(outputs[0].values::<i64>()?.to_vec());
        }
        // The first run also faults its memory in.
        let sorted = |cell: usize| {
            let mut values: Vec<i64> = tables[1..].iter().map(|table| table[cell]).collect();
            values.sort_unstable();
            values
        };
        let median = |cell: usize| sorted(cell)[(tables.len() - 1) / 2];
        let mut profile = Profile {
            peak_gflops: threads as f64 * median(1) as f64 / sorted(0)[0].max(1) as f64,
            kernels: Vec::new(),
        };
        for (position, row) in rows.into_iter().enumerate() {
            let milliseconds = median(2 * position) as f64 / 1e6;
            match row {
                Row::Peak => {}
                Row::Kernel { loops, ops } => profile.kernels.push(KernelProfile {
                    loops,
                    ops,
                    milliseconds,
                    operations: median(2 * position + 1) as u64,
                }),
                Row::Group { members } => {
                    let first = profile.kernels.len() - members;
                    let members = &mut profile.kernels[first..];
                    let total: f64 = members.iter().map(|kernel| kernel.milliseconds).sum();
                    for kernel in members.iter_mut().filter(|_| total > 0.0) {
                        kernel.milliseconds *= milliseconds / total;
                    }
                }
            }
        }
        profile.kernels.retain(|kernel| kernel.milliseconds > 0.0);
        Ok(profile)
    }
}
