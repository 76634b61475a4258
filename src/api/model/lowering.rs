//! Takes a model's entries through the front end, and on to a pipeline.

use std::collections::BTreeSet;

use opsmith_runtime::{Result, bail, error};

use super::Model;
use super::options::{Device, Options, Pipeline};
use super::source::{Part, Source, in_model};
use crate::back::mlir::{self, Foreign, Program};
use crate::back::schedule::{Settings, gpu, schedule_entry, tied_tables};
use crate::front::import::pt2;
use crate::front::passes::{self, PassOptions, pipeline};
use crate::front::quantize::{self, QuantizedWeight};
use crate::front::{evaluate, lower};
use crate::ir::{self, Module, Op, TensorKind};
use crate::loops::catch;
use crate::loops::{Graph, SymInt};
use crate::ops::helpers;
use crate::ops::prelude::aten;

/// An entry's function in the form that the pipelines start from.
pub(super) enum Lowered {
    Loops(Graph),
    Linalg(Foreign),
}

fn raise(function: &Foreign) -> Result<Graph> {
    let entries = mlir::Entries {
        first_sorted: helpers::first_sorted,
        attention: |[query, key, value], mask| {
            let (dropout, is_causal, scale, is_grouped) = (0.0, false, None, false);
            aten::scaled_dot_product_attention(
                query, key, value, mask, dropout, is_causal, scale, is_grouped,
            )
        },
    };
    mlir::raise(function, entries)
}

impl Lowered {
    /// A graph whose inputs and outputs are the function's.
    pub(super) fn interface(&self) -> &Graph {
        match self {
            Self::Loops(graph) => graph,
            Self::Linalg(function) => &function.interface,
        }
    }

    pub(super) fn for_gpu(self, options: &Options) -> Result<Graph> {
        if options.pipeline != Pipeline::Tuned {
            bail!(InvalidArgument; "the reference pipeline is for the CPU alone");
        }
        self.into_loops()
    }

    /// Linalg stays as it is for the reference pipeline, which also takes what the loop IR cannot hold.
    fn for_cpu(self, options: &Options) -> Self {
        match (&self, options.pipeline) {
            (Self::Linalg(function), Pipeline::Tuned) => raise(function).map_or(self, Self::Loops),
            _ => self,
        }
    }

    pub(super) fn into_loops(self) -> Result<Graph> {
        match self {
            Self::Loops(graph) => Ok(graph),
            Self::Linalg(function) => raise(&function),
        }
    }

    fn state(&self) -> impl Iterator<Item = &str> {
        let graph = self.interface();
        let is_random =
            |position| [graph.random_stream, graph.random_calls].contains(&Some(position));
        let positions = (graph.given()..graph.inputs.len()).filter(move |&it| !is_random(it));
        positions.map(|position| graph.inputs[position].name.as_str())
    }
}

/// One entry that the options ask for.
#[derive(Clone, Copy)]
struct Chosen<'a> {
    name: &'a str,
    part: &'a Part,
    /// The part's function or program, unless it is the default one.
    function: Option<&'a str>,
}

impl Chosen<'_> {
    /// What `work` makes of the entry's module and the function to take from it.
    fn with_module<T>(self, work: impl FnOnce(&Module, Option<&str>) -> Result<T>) -> Result<T> {
        match &self.part.source {
            Source::Torch(module) => work(module, self.function),
            Source::Programs(file) => work(&pt2::read(file, self.function)?, None),
            Source::Upstream(..) => bail!("linalg cannot be raised to torch ops"),
        }
    }

    /// If there are other entries, `shared` names the state that they write.
    fn lower(self, options: &Options, shared: Option<&[&str]>) -> Result<Lowered> {
        let lowered = self.as_stored(options, shared)?;
        let Some(format) = options.quantization else {
            return Ok(lowered);
        };
        let mut graph = lowered.into_loops()?;
        catch(|| quantize::quantize(&mut graph, format))??;
        Ok(Lowered::Loops(graph))
    }

    fn as_stored(self, options: &Options, shared: Option<&[&str]>) -> Result<Lowered> {
        let lower = |module: &Module, entry: Option<&str>| {
            let (prepared, function) = prepare(module, entry, shared, options)?;
            let mut graph = lower::lower(&prepared, function)?;
            let is_entry = |&op: &Op| module.symbol_name(op) == prepared.symbol_name(function);
            if let Some(function) = module.functions().into_iter().find(is_entry) {
                graph.declared = evaluate::declared_shapes(module, function, &graph);
                graph.onnx_outputs = evaluate::output_names(module, function);
            }
            Ok(Lowered::Loops(graph))
        };
        let lowered = match &self.part.source {
            Source::Upstream(text, weights) => {
                Foreign::parse(text, self.function, weights.as_ref()).map(Lowered::Linalg)
            }
            _ => self.with_module(lower),
        };
        lowered.map_err(in_model(&self.part.name))
    }
}

/// What one entry writes is no constant to the others. Taken for one, it may even fail a check.
fn lower_together(entries: &[Chosen<'_>], options: &Options) -> Result<Vec<Lowered>> {
    let mut lowered: Vec<_> = (entries.iter().map(|it| it.lower(options, Some(&[])))).collect();
    let state = |function: &Result<Lowered>| -> BTreeSet<String> {
        (function.iter().flat_map(Lowered::state).map(str::to_owned)).collect()
    };
    let written: Vec<_> = lowered.iter().map(state).collect();
    let mut known = BTreeSet::new();
    loop {
        let before = known.len();
        known.extend(lowered.iter().flat_map(state));
        if known.len() == before {
            return lowered.into_iter().collect();
        }
        for ((entry, function), own) in entries.iter().zip(&mut lowered).zip(&written) {
            let others: Vec<&str> = known.difference(own).map(String::as_str).collect();
            if !others.is_empty() {
                *function = entry.lower(options, Some(&others));
            }
        }
    }
}

/// With quantised weights, the caches that the entries share are narrow too.
fn narrow_caches(entries: &mut [Lowered], options: &Options) -> Result<()> {
    let Some(format) = options.quantization else {
        return Ok(());
    };
    let graphs = entries.iter_mut().filter_map(|entry| match entry {
        Lowered::Loops(graph) => Some(graph),
        Lowered::Linalg(_) => None,
    });
    catch(|| quantize::narrow_caches(&mut graphs.collect::<Vec<_>>(), format))?
}

/// A copy of `module` that holds only the entry function, ready to be lowered.
fn prepare(
    module: &Module,
    entry: Option<&str>,
    shared: Option<&[&str]>,
    options: &Options,
) -> Result<(Module, Op)> {
    let input_type = |position: usize, _: &str| {
        let given = options.input_types.get(position)?;
        let size = |size: &Option<usize>| size.map(SymInt::from);
        Some(ir::TensorType::new(
            TensorKind::Value,
            given.shape.iter().map(size),
            given.dtype,
        ))
    };
    let mut module = module.clone();
    passes::onnx::to_torch(&mut module, &input_type, &options.known_inputs)?;
    let function = pipeline::prepare(&mut module, entry, shared, &input_type)?;
    Ok((module, function))
}

impl Model {
    fn entries<'a>(&'a self, options: &'a Options) -> Result<Vec<Chosen<'a>>> {
        let whole = |part: &'a Part| Chosen {
            name: part.entry.as_deref().unwrap_or("forward"),
            part,
            function: None,
        };
        let named = |name: &'a String| match &self.parts[..] {
            [part] if part.entry.is_none() => Ok(Chosen {
                name,
                part,
                function: Some(name),
            }),
            parts => parts
                .iter()
                .map(whole)
                .find(|it| it.name == name)
                .ok_or_else(|| {
                    let names: Vec<_> = parts.iter().map(|part| whole(part).name).collect();
                    error!(InvalidArgument; "the model has no entry {name:?}, only {names:?}")
                }),
        };
        let chosen: Vec<_> = match options.entries.is_empty() {
            true => self.parts.iter().map(whole).collect(),
            false => options.entries.iter().map(named).collect::<Result<_>>()?,
        };
        super::check_entry_names(chosen.iter().map(|it| it.name))?;
        Ok(chosen)
    }

    /// The weights that [`Options::quantize`] rounds, entry by entry.
    pub fn quantized_weights(&self, options: &Options) -> Result<Vec<QuantizedWeight>> {
        let Some(format) = options.quantization else {
            return Ok(Vec::new());
        };
        self.work(|| {
            let mut weights = Vec::new();
            for entry in self.entries(options)? {
                let graph = entry.as_stored(options, None)?.into_loops()?;
                weights.extend(catch(|| quantize::weights(&graph, format))?);
            }
            Ok(weights)
        })
    }

    /// Why an entry takes the slow reference pipeline although `options` ask for the tuned one, if
    /// one does. That is so for linalg that the loop IR cannot hold, and this names the op.
    pub fn fallback(&self, options: &Options) -> Result<Option<String>> {
        let is_tuned = (options.pipeline, options.device) == (Pipeline::Tuned, Device::Cpu);
        self.work(|| {
            for entry in self.entries(options)? {
                if is_tuned
                    && matches!(entry.part.source, Source::Upstream(..))
                    && let Err(reason) = entry.as_stored(options, None)?.into_loops()
                {
                    return Ok(Some(reason.to_string()));
                }
            }
            Ok(None)
        })
    }

    /// The entry of `what`, which can have only one.
    fn only_entry<'a>(&'a self, options: &'a Options, what: &str) -> Result<Chosen<'a>> {
        match self.entries(options)?[..] {
            [only] => Ok(only),
            ref several => {
                let names: Vec<_> = several.iter().map(|it| it.name).collect();
                bail!(Unsupported; "{what} has one entry: choose among {names:?}")
            }
        }
    }

    /// The name and the function of the one entry of `what`.
    pub(super) fn lower(&self, options: &Options, what: &str) -> Result<(String, Lowered)> {
        options.progress.begin("lowering");
        let entry = self.only_entry(options, what)?;
        let mut lowered = [entry.lower(options, None)?];
        narrow_caches(&mut lowered, options)?;
        let [function] = lowered;
        Ok((entry.name.to_owned(), function))
    }

    /// Every entry, scheduled and printed, for a GPU with these settings or else for the CPU.
    pub(super) fn program(&self, options: &Options, gpu: Option<gpu::Settings>) -> Result<Program> {
        options.progress.begin("lowering");
        let entries = self.entries(options)?;
        let mut lowered = match entries[..] {
            [only] => vec![only.lower(options, None)?],
            _ => lower_together(&entries, options)?,
        };
        narrow_caches(&mut lowered, options)?;
        program(
            entries.iter().map(|it| it.name).zip(lowered).collect(),
            options,
            gpu,
        )
    }

    /// The entry function, in a module that meets the backend contract.
    pub(super) fn torch_function(&self, options: &Options) -> Result<(Module, Op)> {
        if options.quantization.is_some() {
            bail!(Unsupported; "torch text cannot hold weights that opsmith quantises; linalg text can");
        }
        let entry = self.only_entry(options, "torch text")?;
        let (mut module, function) =
            entry.with_module(|module, entry| prepare(module, entry, None, options))?;
        let mut choices = PassOptions::default();
        (options.legal_ops.iter()).try_for_each(|name| choices.keep(name))?;
        pipeline::lower_to_backend_contract(&mut module, &choices)?;
        if options.skips_checks {
            passes::dce::remove_assertions(&mut module)?;
        }
        if let Some(name) = &options.function_name {
            module.set_attribute(
                function,
                "sym_name",
                ir::Attribute::String(name.as_str().into()),
            );
        }
        Ok((module, function))
    }
}

pub(super) fn program(
    entries: Vec<(&str, Lowered)>,
    options: &Options,
    gpu: Option<gpu::Settings>,
) -> Result<Program> {
    options.progress.begin("scheduling");
    let mut program = Program::default();
    program.store = (options.cache.clone()).map(|cache| Box::new(cache) as _);
    if let Some(settings) = gpu {
        for (name, function) in entries {
            mlir::gpu::add(
                &mut program,
                name,
                function.for_gpu(options)?,
                settings,
                false,
            )?;
        }
        return Ok(program);
    }
    let settings = Settings {
        shares_weights: entries.len() > 1,
        ..options.settings()
    };
    let graphs = entries.iter().map(|(_, function)| function.interface());
    let tables = tied_tables(graphs.filter(|_| settings.shares_weights));
    let add = |(name, function): (_, Lowered)| match (function.for_cpu(options), options.pipeline) {
        (Lowered::Linalg(function), _) => {
            function.add_to(&mut program, name);
            Ok(())
        }
        (Lowered::Loops(graph), Pipeline::Reference) => {
            mlir::reference::add(&mut program, name, graph)
        }
        (Lowered::Loops(graph), Pipeline::Tuned) => {
            let plan = schedule_entry(graph.clone(), settings, &tables)?;
            mlir::tuned::add(&mut program, name, graph, plan, settings);
            Ok(())
        }
    };
    entries.into_iter().try_for_each(add)?;
    Ok(program)
}
