//! The processes and systems that a compiled model finds itself in.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, panic, thread};

use opsmith::{CompiledModel, Model, Options, Tensor};

use crate::common::{Scratch, example};
use crate::deployment::{STRICT, compile_object, execute, with_sources};

#[test]
fn a_library_works_in_a_forked_child() {
    let scratch = with_sources();
    fs::copy(
        scratch.path("ticks.mlir"),
        scratch.path("shared_ticks.mlir"),
    )
    .unwrap();
    compile_object(&scratch, "ticks.mlir", "");
    compile_object(&scratch, "shared_ticks.mlir", "--abi memref");
    let build = format!("cc {STRICT} fork.c ticks.o shared_ticks.o -lm -pthread -o fork");
    execute(&scratch, &build);
    execute(&scratch, "./fork");
}

fn in_child(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: no other test runs in this process, and the child ends before it can return.
    unsafe {
        if libc::fork() == 0 {
            libc::alarm(120);
            libc::_exit(
                panic::catch_unwind(panic::AssertUnwindSafe(work))
                    .is_err()
                    .into(),
            );
        }
        libc::wait(&mut status);
    }
    assert_eq!(status, 0);
}

#[test]
fn the_jit_works_in_a_forked_child() {
    // Another test may hold one of the compiler's locks, so this one gets a process of its own.
    if env::var_os("OPSMITH_TEST_ALONE").is_none() {
        let mut alone = Command::new(env::current_exe().unwrap());
        alone.args([
            "--exact",
            "hosts::the_jit_works_in_a_forked_child",
            "--nocapture",
        ]);
        let output = alone.env("OPSMITH_TEST_ALONE", "1").output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("1 passed"),
            "{output:?}"
        );
        return;
    }
    let options = Options::new().threads(3);
    let compile = |text| {
        Model::parse(text, "model")
            .unwrap()
            .compile(&options)
            .unwrap()
    };
    let pack_weights = || {
        drop(
            Model::load(example("model.pt2"))
                .unwrap()
                .compile(&options)
                .unwrap(),
        )
    };
    let tick = |model: &CompiledModel| {
        let outputs = model.run(&mut []).unwrap();
        let ends = outputs[0].values::<f32>().unwrap();
        assert_eq!(ends[0], ends[1]);
        ends[0]
    };
    pack_weights();
    in_child(pack_weights);

    let noise = compile(include_str!("../c/noise.mlir"));
    let draw = || {
        noise
            .run(&mut [Tensor::from_slice(&[4], &[0.0_f64; 4]).unwrap()])
            .unwrap()
    };
    let (scratch, _started) = (Scratch::new(), draw());
    let draw_in_child = || {
        in_child(|| scratch.write("drawn", draw()[0].bytes()));
        fs::read(scratch.path("drawn")).unwrap()
    };
    assert_ne!(draw_in_child(), draw()[0].bytes());
    noise.seed(1);
    assert_eq!(draw_in_child(), draw()[0].bytes());

    let (model, is_over) = (
        compile(include_str!("../c/ticks.mlir")),
        AtomicBool::new(false),
    );
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                if tick(&model) > 2.0 {
                    model.reset();
                }
            }
        });
        let in_children = panic::AssertUnwindSafe(|| {
            for _ in 0..40 {
                in_child(|| {
                    assert_eq!(tick(&model) + 1.0, tick(&model));
                    assert_eq!(fs::read_dir("/proc/self/task").unwrap().count(), 3);
                });
            }
        });
        let outcome = panic::catch_unwind(in_children);
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    in_child(|| drop(model));
}

#[test]
fn a_library_keeps_to_the_tightest_quota_above_it() {
    let v2 = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";
    let v1 = "29 20 0:25 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n\
              30 20 0:26 /docker/a /groups/cpu rw - cgroup cgroup rw,cpuacct,cpu";
    let long = format!(
        "1 0 0:1 / / rw - overlay overlay {}\n{v1}",
        "x".repeat(9000)
    );
    // The groups, the mounts, the quota of each folder in cores, and the threads.
    let cases: [(_, _, &[_], _); 8] = [
        ("0::/a/b", v2, &[("sys/fs/cgroup/a/b", "max")], "8"),
        (
            "0::/a/b",
            v2,
            &[("sys/fs/cgroup/a/b", "5"), ("sys/fs/cgroup/a", "3")],
            "3",
        ),
        (
            "0::/a b/c",
            v2,
            &[("sys/fs/cgroup/a b/c", "2.5"), ("sys/fs/cgroup", "6")],
            "2",
        ),
        ("0::/", v2, &[("sys/fs/cgroup", "0.5")], "1"),
        ("", "", &[("sys/fs/cgroup", "4")], "4"),
        (
            "2:cpuset:/\n1:cpuacct,cpu:/docker/a/b\n0::/",
            &long,
            &[
                ("groups/cpu/b", "3"),
                ("groups/cpu", "-1"),
                ("groups/cpuset", "1"),
            ],
            "3",
        ),
        ("1:cpuacct,cpu:/docker/a", v1, &[("groups/cpu", "20")], "8"),
        ("1:cpu:/docker/a", "", &[("sys/fs/cgroup/cpu", "5")], "5"),
    ];
    let scratch = with_sources();
    compile_object(&scratch, "ticks.mlir", "");
    let wrap = "-Wl,--wrap=fopen,--wrap=sched_getaffinity";
    execute(
        &scratch,
        &format!("cc {STRICT} {wrap} quota.c ticks.o -lm -pthread -o quota"),
    );
    for (number, (groups, mounts, quotas, threads)) in cases.into_iter().enumerate() {
        let write = |folder: &str, name: &str, text: &str| {
            let folder = scratch.path(&format!("{number}/{folder}"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(name), format!("{text}\n")).unwrap();
        };
        write("proc/self", "cgroup", groups);
        write("proc/self", "mountinfo", mounts);
        for (folder, cores) in quotas {
            let cores_given = cores.parse().ok().filter(|&cores: &f64| cores > 0.0);
            let quota = cores_given.map_or(cores.to_string(), |cores| (cores * 1e5).to_string());
            if groups.contains("cpu") {
                write(folder, "cpu.cfs_quota_us", &quota);
                write(folder, "cpu.cfs_period_us", "100000");
            } else {
                write(folder, "cpu.max", &format!("{quota} 100000"));
            }
        }
        assert_eq!(
            execute(&scratch, &format!("./quota {number}")),
            threads,
            "case {number}"
        );
    }
}

/// Calls functions that glibc has given new versions since 2.28, and one that musl lacks.
const MATHEMATICS: &str = "func.func @f(%x: tensor<?xf64>) -> tensor<?xf64> {
  %0 = math.exp %x : tensor<?xf64>
  %1 = math.log %0 : tensor<?xf64>
  %2 = math.powf %1, %x : tensor<?xf64>
  %3 = arith.remf %2, %x : tensor<?xf64>
  %4 = math.roundeven %3 : tensor<?xf64>
  return %4 : tensor<?xf64>
}";

#[test]
fn a_shared_library_asks_only_for_what_its_system_has() {
    let scratch = with_sources();
    scratch.write("mathematics.mlir", MATHEMATICS);
    for architecture in ["x86_64", "aarch64"] {
        let compile = |model, system| {
            format!(
                "compile {model}.mlir --emit shared -o x.so --target {architecture}-linux-{system}"
            )
        };
        let needs = |model, system| {
            scratch.succeed(&compile(model, system));
            execute(
                &scratch,
                "readelf --wide --dynamic --version-info --dyn-syms x.so",
            )
        };
        for (model, library) in [
            ("ticks", "[libpthread.so.0]"),
            ("mathematics", "[libm.so.6]"),
        ] {
            let text = needs(model, "gnu");
            let minor = |rest: &str| {
                rest.split(|it: char| !it.is_ascii_digit())
                    .next()?
                    .parse::<u32>()
                    .ok()
            };
            let newest = text.split("GLIBC_2.").skip(1).filter_map(minor).max();
            assert!(newest.unwrap() <= 28 && text.contains(library), "{text}");
        }
        let text = needs("mathematics", "musl");
        assert!(text.contains("[libc.so]"), "{text}");
        for foreign in ["GLIBC", ".so.6", "UND roundeven"] {
            assert!(!text.contains(foreign), "{text}");
        }
        scratch.refuse(&compile("ticks", "android"), "neither glibc nor musl");
    }
}

#[test]
fn a_library_holds_no_folder_of_the_machine_that_built_it() {
    let scratch = with_sources();
    let traced = fs::read_to_string(scratch.path("counter.mlir")).unwrap().replace(
        "-> !torch.vtensor<[1,2],f32>\n  %doubled",
        "-> !torch.vtensor<[1,2],f32> loc(\"select\"(\"/home/someone/net.py\":7:0))\n  %doubled",
    );
    scratch.write("traced.mlir", traced);
    for (model, place) in [
        ("counter.mlir", "counter.mlir:10"),
        ("traced.mlir", "net.py:7"),
    ] {
        for kind in ["obj", "shared"] {
            let model = scratch.path(model);
            scratch.succeed(&format!(
                "compile {} --emit {kind} -o library",
                model.display()
            ));
            let bytes = fs::read(scratch.path("library")).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(text.contains(&format!("\0{place}")));
            assert!(!text.contains("/home/") && !text.contains(env::temp_dir().to_str().unwrap()));
        }
    }
}
