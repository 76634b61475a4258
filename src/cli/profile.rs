//! How `opsmith bench --profile` shows its result.

use indexmap::IndexMap;
use opsmith::{KernelProfile, Profile};
use serde_json::{Value, json};

/// Kernels with the same loops and ops share a line, and the slowest line comes first.
pub fn table(profile: &Profile) -> String {
    let mut alike: IndexMap<_, Vec<&KernelProfile>> = IndexMap::new();
    for kernel in &profile.kernels {
        let key = (
            &kernel.loops,
            kernel.ops.join(" ").replace("aten.", ""),
            kernel.is_integer,
        );
        alike.entry(key).or_default().push(kernel);
    }
    let time = |kernels: &[&KernelProfile]| -> f64 {
        kernels.iter().map(|kernel| kernel.milliseconds).sum()
    };
    alike.sort_by(|_, a, _, b| time(b).total_cmp(&time(a)));
    let total: f64 = alike.values().map(|kernels| time(kernels)).sum();
    let mut text = format!(
        "       ms   time  GFLOP/s  of peak  count  {:36} ops\n",
        "loops"
    );
    for ((loops, ops, is_integer), kernels) in &alike {
        let (milliseconds, count) = (time(kernels), kernels.len());
        let operations: u64 = kernels.iter().map(|kernel| kernel.operations).sum();
        let gflops = operations as f64 / milliseconds / 1e6;
        let peak = if *is_integer {
            profile.peak_integer_gops
        } else {
            profile.peak_gflops
        };
        let rate = match operations {
            0 => String::new(),
            _ if peak == 0.0 => format!("{gflops:8.1}"),
            _ => format!("{gflops:8.1} {:7.0}%", 100.0 * gflops / peak),
        };
        let share = 100.0 * milliseconds / total;
        text += &format!("{milliseconds:9.3} {share:5.1}% {rate:17} {count:6}  {loops:36} {ops}\n");
    }
    text += "\n";
    if profile.peak_gflops > 0.0 {
        text += &format!("FMA peak     {:.1} GFLOP/s\n", profile.peak_gflops);
    }
    if profile.kernels.iter().any(|kernel| kernel.is_integer) {
        text += &format!("integer peak {:.1} GOP/s\n", profile.peak_integer_gops);
    }
    text
}

pub fn json(profile: &Profile) -> Value {
    let kernel = |kernel: &KernelProfile| {
        json!({
            "loops": kernel.loops,
            "ops": kernel.ops,
            "ms": kernel.milliseconds,
            "operations": kernel.operations,
            "integer": kernel.is_integer,
            "pieces": kernel.pieces,
            "barriers": kernel.barriers,
        })
    };
    let kernels: Vec<Value> = profile.kernels.iter().map(kernel).collect();
    json!({ "peak_gflops": profile.peak_gflops, "peak_integer_gops": profile.peak_integer_gops, "kernels": kernels })
}
