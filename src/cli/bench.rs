//! `opsmith bench`.

use std::fs;
use std::time::{Duration, Instant};

use half::{bf16, f16};
use opsmith::{DType, Model, Size, Tensor, TensorSpec, files};
use serde_json::json;

use crate::arguments::{Execution, name_outputs};
use crate::{Outcome, print, profile};

/// Without `--runs`, timing goes on for this long, and for at least [`FEWEST_RUNS`].
const DEFAULT_TIME: Duration = Duration::from_secs(1);
const FEWEST_RUNS: usize = 5;

/// Time a model's compilation and its runs
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    execution: Execution,
    /// How many runs to time, after one that is not timed [default: a second's worth]
    #[arg(long, value_name = "R", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Print compile_s, median_ms, min_ms and peak_rss_mb as JSON
    #[arg(long)]
    json: bool,
    /// Also time each kernel, in a second compilation
    #[arg(long)]
    profile: bool,
}

pub fn main(arguments: Arguments) -> Outcome {
    let execution = &arguments.execution;
    let given = execution.read_inputs()?;
    let options = execution.options(&given);
    let start = Instant::now();
    let source = Model::load(&execution.source.model)?;
    if let Some(path) = &execution.outputs {
        source.check_output(path)?;
    }
    execution.generation.report(&source, &options)?;
    let model = source.compile(&options)?;
    let compile_s = start.elapsed().as_secs_f64();
    let fallback = source.fallback(&options)?;
    drop(source);

    if let Some(seed) = execution.seed {
        model.seed(seed);
    }
    let signature = model.signature();
    let first = match execution.inputs {
        Some(_) => execution.arrange(given, signature)?,
        None => signature
            .inputs
            .iter()
            .map(invent)
            .collect::<Outcome<_>>()?,
    };
    let (mut inputs, mut outputs) = (first.clone(), Vec::new());
    // Every run does the same work, even if the model writes to its inputs or buffers.
    let mut run = || -> Outcome<f64> {
        let time = model
            .default_session()
            .rehearse(&mut inputs, &mut outputs)?;
        Ok(1e3 * time.as_secs_f64())
    };
    run()?;
    let (mut times, start) = (Vec::new(), Instant::now());
    while match arguments.runs {
        Some(runs) => times.len() < runs as usize,
        None => times.len() < FEWEST_RUNS || start.elapsed() < DEFAULT_TIME,
    } {
        times.push(run()?);
    }
    times.sort_by(f64::total_cmp);
    let runs = times.len();
    let (median_ms, min_ms) = (times[(runs - 1) / 2].midpoint(times[runs / 2]), times[0]);
    let peak_rss_mb = peak_memory_mb()?;

    if let Some(path) = &execution.outputs {
        files::write_tensors(path, &name_outputs(outputs))?;
    }
    crate::arguments::report_gpu(&model);
    drop(model);
    let profile = || Model::load(&execution.source.model)?.profile(&options, &first, runs);
    let profile = arguments.profile.then(profile).transpose()?;
    if arguments.json {
        let mut report = json!({
            "compile_s": compile_s,
            "median_ms": median_ms,
            "min_ms": min_ms,
            "peak_rss_mb": peak_rss_mb,
        });
        if let Some(reason) = fallback {
            report["fallback"] = reason.into();
        }
        if let Some(profile) = &profile {
            report["profile"] = profile::json(profile);
        }
        return print(format!("{report}\n"));
    }
    let table = profile.as_ref().map(profile::table).unwrap_or_default();
    let fallback = fallback.map(|reason| format!("pipeline     reference, because of {reason}\n"));
    let fallback = fallback.unwrap_or_default();
    print(format!(
        "{table}{fallback}compile      {compile_s:.3} s\nmedian       {median_ms:.4} ms over {runs} runs\n\
         fastest      {min_ms:.4} ms\npeak memory  {peak_rss_mb:.0} MB\n"
    ))
}

/// Floats spread over -1..1, and zeros for the rest, since those are valid as indices.
fn invent(spec: &TensorSpec) -> Outcome<Tensor> {
    let size = |size: &Size| match size {
        Size::Fixed(size) => Ok(*size),
        _ => Err(format!(
            "input `{spec}` has a dynamic size: pass --inputs FILE"
        )),
    };
    let shape = spec.shape.iter().map(size).collect::<Result<Vec<_>, _>>()?;
    let mut tensor = Tensor::zeros(spec.dtype, &shape)?;
    for (position, bytes) in tensor.bytes_mut().chunks_mut(spec.dtype.size()).enumerate() {
        let value = (position as f64 * std::f64::consts::SQRT_2).fract() * 2.0 - 1.0;
        match spec.dtype {
            DType::F16 => bytes.copy_from_slice(&f16::from_f64(value).to_le_bytes()),
            DType::BF16 => bytes.copy_from_slice(&bf16::from_f64(value).to_le_bytes()),
            DType::F32 => bytes.copy_from_slice(&(value as f32).to_le_bytes()),
            DType::F64 => bytes.copy_from_slice(&value.to_le_bytes()),
            _ => break,
        }
    }
    Ok(tensor)
}

/// From `/proc`, because `getrusage` also counts the process that this one was forked from.
fn peak_memory_mb() -> Outcome<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kilobytes = field.ok_or("/proc/self/status gives no peak memory")?;
    Ok(kilobytes.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
