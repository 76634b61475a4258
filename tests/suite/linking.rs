//! Shared libraries: the built-in linker, and code for several CPUs in one.

use std::{env, fs};

use opsmith::{Tensor, files};
use opsmith_runtime::{LoadOptions, Model};

use crate::common::{Scratch, assert_near, floats, noise, opsmith};
use crate::deployment::{STRICT, execute, has, with_sources};

const LEVELS: &str = "--target-cpu x86-64-v3,x86-64-v4,x86-64-v2";

fn load(scratch: &Scratch, name: &str) -> Model {
    // SAFETY: opsmith wrote the library.
    unsafe { Model::load(scratch.path(name), &LoadOptions::new()) }.unwrap()
}

#[test]
fn a_library_needs_no_tool_to_link_and_survives_strip() {
    let scratch = with_sources();
    let mut command = opsmith();
    command.args("compile cnn.pt2 --emit shared --func-name cnn -o cnn.so".split(' '));
    let output = command.env("PATH", "").current_dir(scratch.path(""));
    assert!(output.status().unwrap().success());
    execute(
        &scratch,
        &format!("cc {STRICT} load.c ./cnn.so -lm -o load"),
    );
    assert_eq!(execute(&scratch, "./load"), "matches\n");
    execute(&scratch, "strip cnn.so");
    assert_eq!(execute(&scratch, "./load"), "matches\n");

    assert!(
        command
            .env("OPSMITH_LINKER", "cc")
            .env("PATH", env::var("PATH").unwrap())
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(execute(&scratch, "./load"), "matches\n");
    assert!(execute(&scratch, "readelf -S cnn.so").contains(".init_array"));
}

#[test]
fn an_unloaded_library_leaves_no_handler_behind() {
    let scratch = with_sources();
    scratch.succeed("compile ticks.mlir --emit shared --abi memref --func-name ticks -o ticks.so");
    execute(&scratch, &format!("cc {STRICT} unload.c -ldl -o unload"));
    execute(&scratch, "./unload");
}

#[test]
fn whole_powers_need_no_library_of_the_c_compiler() {
    let scratch = Scratch::new();
    scratch.write(
        "power.mlir",
        "func.func @power(%x: f32, %n: i32) -> f32 {
  %y = math.fpowi %x, %n : f32, i32
  return %y : f32
}",
    );
    scratch.succeed("compile power.mlir --emit shared -o power.so");
    let model = load(&scratch, "power.so");
    for (power, expected) in [(0, 1.0), (1, -2.0), (10, 1024.0), (-3, -0.125)] {
        let power = Tensor::from_slice(&[], &[power]).unwrap();
        let outputs = model.run(&mut [floats(&[], &[-2.0]), power]).unwrap();
        assert_eq!(outputs[0].values::<f32>().unwrap(), [expected]);
    }
}

#[test]
fn each_cpu_runs_the_best_version_that_it_can() {
    let arm = "--target-cpu generic,neoverse-n1";
    let x86_cpus = [("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3")];
    let arm_cpus = [("cortex-a53", "generic"), ("neoverse-n1", "neoverse-n1")];
    let scratch = with_sources();
    for (architecture, list, cpus) in [("x86_64", LEVELS, x86_cpus), ("aarch64", arm, arm_cpus)] {
        let triple = format!("{architecture}-linux-gnu");
        let is_here = architecture == env::consts::ARCH;
        let qemu = format!("qemu-{architecture}");
        if (!is_here && architecture == "x86_64") || !has(&qemu) || !has(&format!("{triple}-gcc")) {
            continue;
        }
        let compile = format!("compile cnn.pt2 --func-name cnn --target {triple} {list}");
        scratch.succeed(&format!("{compile} --emit shared -o cnn.so"));
        scratch.succeed(&format!("{compile} --emit obj -o cnn.o --weights file"));
        for (code, weights) in [("./cnn.so", ""), ("cnn.o", "cnn.weights")] {
            execute(&scratch, &format!("{triple}-gcc load.c {code} -lm -o load"));
            execute(
                &scratch,
                &format!("{triple}-gcc describe.c {code} -lm -o describe"),
            );
            let root = if is_here {
                "/"
            } else {
                &format!("/usr/{triple}")
            };
            for (cpu, version) in cpus {
                let under =
                    |program| execute(&scratch, &format!("{qemu} -L {root} -cpu {cpu} {program}"));
                assert_eq!(under(format!("load {weights}")), "matches\n", "{cpu}");
                let signature = under("describe".to_owned());
                assert!(
                    signature.contains(&format!("\"cpu\":\"{version}\"")),
                    "{signature}"
                );
            }
            if is_here {
                assert_eq!(execute(&scratch, &format!("./load {weights}")), "matches\n");
            }
        }
        if architecture == "x86_64" {
            let printed = execute(&scratch, &format!("{qemu} -cpu core2duo load"));
            assert!(
                printed.starts_with("5 this CPU lacks `sse4.1`"),
                "{printed}"
            );
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn versions_share_the_weights_that_they_pack_alike() {
    let (rows, columns) = (2000, 64);
    let table = noise(rows * columns, 1.0);
    let digits: String = (table.iter().flat_map(|it| it.to_le_bytes()))
        .map(|byte| format!("{byte:02X}"))
        .collect();
    let ty = format!("!torch.vtensor<[{rows},{columns}],f32>");
    let scratch = Scratch::new();
    scratch.write(
        "scale.mlir",
        format!(
            "func.func @forward(%x: {ty}) -> {ty} {{
  %w = torch.vtensor.literal(dense<\"0x{digits}\"> : tensor<{rows}x{columns}xf32>) : {ty}
  %y = torch.aten.mul.Tensor %x, %w : {ty}, {ty} -> {ty}
  return %y : {ty}
}}"
        ),
    );
    let compile = "compile scale.mlir --emit shared --weights file";
    scratch.succeed(&format!("{compile} -o one.so"));
    scratch.succeed(&format!("{compile} -o all.so {LEVELS}"));
    let [one, all] = ["one", "all"].map(|it| fs::read(scratch.path(&format!("{it}.weights"))));
    assert!(one.unwrap() == all.unwrap());
    let twos = floats(&[rows, columns], &vec![2.0; table.len()]);
    let outputs = load(&scratch, "all.so").run(&mut [twos]).unwrap();
    let doubled: Vec<f32> = table.iter().map(|it| 2.0 * it).collect();
    assert_near(outputs[0].values().unwrap(), &doubled);

    scratch.refuse(
        &format!("compile scale.mlir --emit plan {LEVELS}"),
        "for one CPU",
    );
    scratch.refuse(
        &format!("{compile} -o x.so --target-cpu x86-64,"),
        "`` is not a CPU",
    );
}

#[test]
fn a_library_is_compiled_for_the_inputs_that_it_is_given() {
    let scratch = Scratch::new();
    let fixture = format!("{}/tests/onnx/axes", env!("CARGO_MANIFEST_DIR"));
    let tensors = files::read_tensors(format!("{fixture}.safetensors")).unwrap();
    let of = |prefix: &str| -> Vec<_> {
        let find = |position| {
            tensors
                .iter()
                .find(|it| it.0.ends_with(&format!("{prefix}_{position}")))
        };
        (0..).map_while(find).map(|it| it.1.clone()).collect()
    };
    let mut inputs = of("input");
    scratch.write_tensors(
        "in.npz",
        &[
            ("input_0", inputs[0].clone()),
            ("input_1", inputs[1].clone()),
        ],
    );
    let compile = format!("compile {fixture}.onnx --emit shared -o axes.so");
    scratch.refuse(&compile, "axes");
    scratch.succeed(&format!("{compile} --inputs in.npz"));
    let model = load(&scratch, "axes.so");
    let outputs = model.run(&mut inputs).unwrap();
    assert_near(
        outputs[0].values().unwrap(),
        of("output")[0].values().unwrap(),
    );
    inputs[1].bytes_mut()[0] ^= 1;
    assert_eq!(
        model.run(&mut inputs).unwrap_err().kind(),
        opsmith::ErrorKind::OtherInputs
    );
}
