//! Looks inside the tuned pipeline's work: where the time goes, and what was fused.

use opsmith_runtime::{Result, Tensor, bail};

use super::Model;
use super::gpu::Opened;
use super::options::{Options, Pipeline};
use crate::back::mlir::tuned::{self, Row};
use crate::back::mlir::{self, Program};
use crate::back::schedule::gpu::timing;
use crate::back::schedule::{Plan, picture, schedule};
use crate::loops::Graph;

/// Where a model spends its time. Each figure is the median over the runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The best rate of f32 multiply-adds measured on one core, times the number of threads.
    /// On a GPU none is measured, and this is 0.
    pub peak_gflops: f64,
    /// The same for exact products of integers, or 0 if the CPU has no dot product.
    pub peak_integer_gops: f64,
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
    /// Whether those are done by the CPU's integer dot product.
    pub is_integer: bool,
    /// How many threads of a CPU could work on it at once.
    pub pieces: u64,
    /// How often a CPU's threads wait for each other at its end.
    pub barriers: u64,
}

impl Model {
    fn tuned_plan(&self, options: &Options) -> Result<(Graph, Plan)> {
        if options.pipeline != Pipeline::Tuned {
            bail!(Unsupported; "only the tuned pipeline has kernels");
        }
        let graph = (self.lower(options, "a view of the kernels")?.1).into_loops()?;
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
        if let Some(gpu) = Opened::of(options)? {
            return self.profile_on(gpu, options, inputs, runs);
        }
        let threads = options.threads_here()?;
        let (model, rows) = self.work(|| {
            let ((graph, plan), mut program) = (self.tuned_plan(options)?, Program::default());
            let rows = tuned::add_timed(&mut program, "profile", graph, plan, options.settings());
            let image = mlir::generate(program, &options.target, &Default::default())?;
            Ok((mlir::link(image, threads)?, rows))
        })?;
        let cells = measure(&model, inputs, runs)?;
        let (cells, _) = cells.as_chunks::<{ tuned::COLUMNS }>();
        let peak = |row: usize| {
            let [times, operations, ..] = &cells[row];
            threads as f64 * middle(operations) as f64 / times[0].max(1) as f64
        };
        let mut profile = Profile {
            peak_gflops: peak(0),
            peak_integer_gops: peak(1),
            kernels: Vec::new(),
        };
        for (row, cells) in rows.into_iter().zip(cells) {
            let [time, operations, barriers, tasks] = cells.each_ref().map(|it| middle(it) as u64);
            let (milliseconds, pieces) =
                (time as f64 / 1e6, tasks.checked_div(barriers).unwrap_or(1));
            match row {
                Row::Peak => {}
                Row::Kernel {
                    loops,
                    ops,
                    is_integer,
                } => profile.kernels.push(KernelProfile {
                    is_integer,
                    loops,
                    ops,
                    milliseconds,
                    operations,
                    pieces,
                    barriers,
                }),
                Row::Group { members } => {
                    let first = profile.kernels.len() - members;
                    let members = &mut profile.kernels[first..];
                    let total: f64 = members.iter().map(|kernel| kernel.milliseconds).sum();
                    for kernel in members.iter_mut().filter(|_| total > 0.0) {
                        kernel.milliseconds *= milliseconds / total;
                        kernel.pieces = pieces;
                    }
                    (members.last_mut().into_iter()).for_each(|last| last.barriers = barriers);
                }
            }
        }
        profile.kernels.retain(|kernel| kernel.milliseconds > 0.0);
        Ok(profile)
    }

    fn profile_on(
        &self,
        gpu: Opened,
        options: &Options,
        inputs: &[Tensor],
        runs: usize,
    ) -> Result<Profile> {
        let (model, launches) = self.work(|| {
            let graph = self.lower(options, "a profile")?.1.for_gpu(options)?;
            let mut program = Program::default();
            let launches = mlir::gpu::add(&mut program, "profile", graph, gpu.settings, true)?;
            let launches: Vec<_> = launches
                .iter()
                .map(|it| (it.outline(), it.source_ops()))
                .collect();
            let image = mlir::generate(program, &options.target, &Default::default())?;
            Ok((gpu.link(image)?, launches))
        })?;
        let cells: Vec<i64> = measure(&model, inputs, runs)?
            .iter()
            .map(|it| middle(it))
            .collect();
        let (rows, _) = cells.as_chunks::<{ timing::COLUMNS }>();
        let kernel = |((loops, ops), &[time, operations, count]): (_, &[i64; 3])| {
            let own = (time - count * rows[0][0]).max(1);
            (count > 0).then(|| KernelProfile {
                loops,
                ops,
                milliseconds: own as f64 / 1e6,
                operations: operations as u64,
                is_integer: false,
                pieces: 1,
                barriers: 0,
            })
        };
        Ok(Profile {
            peak_gflops: 0.0,
            peak_integer_gops: 0.0,
            kernels: launches
                .into_iter()
                .zip(&rows[1..])
                .filter_map(kernel)
                .collect(),
        })
    }
}

/// For each cell of the table that `model` gives first, its values in `runs` runs, in rising order.
fn measure(
    model: &opsmith_runtime::Model,
    inputs: &[Tensor],
    runs: usize,
) -> Result<Vec<Vec<i64>>> {
    let (mut inputs, mut outputs) = (inputs.to_vec(), Vec::new());
    // The first run also faults its memory in.
    model
        .default_session()
        .rehearse(&mut inputs, &mut outputs)?;
    let mut cells = vec![Vec::new(); outputs[0].values::<i64>()?.len()];
    for _ in 0..runs.max(1) {
        model
            .default_session()
            .rehearse(&mut inputs, &mut outputs)?;
        for (cell, &value) in cells.iter_mut().zip(outputs[0].values::<i64>()?) {
            cell.push(value);
        }
    }
    cells.iter_mut().for_each(|cell| cell.sort_unstable());
    Ok(cells)
}

fn middle(sorted: &[i64]) -> i64 {
    sorted[sorted.len() / 2]
}
