//! Sessions and writes in place, in this process and through a library that the run-time crate loads.

use std::thread;

use half::bf16;
use ndarray::{Array2, array, s};
use opsmith::{DType, Emit, ErrorKind, Input, Model, Options, Pipeline, Session, Tensor};
use opsmith_runtime::LoadOptions;

use crate::common::{Scratch, floats};
use crate::gpu::on_gpu;

fn model(name: &str) -> Model {
    Model::load(format!(
        "{}/tests/c/{name}.mlir",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// Sessions of `model` by each route: compiled here, and loaded from a library, on each pipeline.
pub fn routes(model: &Model, options: &Options, count: usize) -> Vec<Vec<Session>> {
    let (scratch, mut routes) = (Scratch::new(), Vec::new());
    for (pipeline, is_separate) in [(Pipeline::Tuned, true), (Pipeline::Reference, false)] {
        let (options, path) = (options.clone().pipeline(pipeline), scratch.path("model.so"));
        let compiled = model.compile(&options).unwrap();
        model
            .save(Emit::Shared, &path, &options.separate_weights(is_separate))
            .unwrap();
        // SAFETY: opsmith has just written it.
        let loaded = unsafe { opsmith_runtime::Model::load(&path, &LoadOptions::new()) }.unwrap();
        assert_eq!(loaded.entries(), compiled.entries());
        routes.push((0..count).map(|_| compiled.session().unwrap()).collect());
        routes.push((0..count).map(|_| loaded.session().unwrap()).collect());
    }
    routes
}

/// Those routes, and a GPU.
fn history(count: usize) -> Vec<Vec<Session>> {
    let (model, entries) = (model("history"), ["append", "total"]);
    let mut routes = routes(&model, &Options::new().entries(entries), count);
    let compiled = model.compile(&on_gpu().entries(entries)).unwrap();
    routes.push((0..count).map(|_| compiled.session().unwrap()).collect());
    routes
}

fn append(session: &Session, value: f32, index: i64) -> opsmith::Result<f32> {
    let (row, index) = (array![[value, 1.0]], array![index]);
    Ok(session.call("append", [(&row).into(), (&index).into()])?[0].values::<f32>()?[0])
}

/// The sum of the values that were appended, and their number.
fn total(session: &Session) -> [f32; 2] {
    let outputs = session.call("total", []).unwrap();
    outputs[0].values().unwrap().try_into().unwrap()
}

#[test]
fn eight_sessions_on_eight_threads_keep_their_own_state_through_failures() {
    let converse = |user: f32, session: &Session| {
        for call in 0..50 {
            assert_eq!(
                append(session, user + call as f32, call / 2),
                Ok(user + (call / 2) as f32)
            );
            let before = session.save().unwrap();
            assert_eq!(
                append(session, 1e6, 4096).unwrap_err().kind(),
                ErrorKind::CheckFailed
            );
            assert!(session.save().unwrap() == before);
        }
        assert_eq!(total(session), [50.0 * user + 1225.0, 50.0]);
    };
    for sessions in history(8) {
        thread::scope(|scope| {
            for (user, session) in sessions.iter().enumerate() {
                scope.spawn(move || converse(100.0 * user as f32, session));
            }
        });
    }
}

#[test]
fn a_session_is_copied_reset_and_restored_by_any_route() {
    let sessions: Vec<_> = history(1).into_iter().flatten().collect();
    let foreign = model("counter").compile(&Options::new()).unwrap();
    let foreign = foreign.default_session().save().unwrap();
    let mut saved = sessions[0].save().unwrap();
    for (earlier, session) in sessions.iter().enumerate() {
        session.restore(&saved).unwrap();
        append(session, 3.0, 0).unwrap();
        saved = session.save().unwrap();
        let (copy, count) = (session.try_clone().unwrap(), earlier as f32 + 1.0);
        session.reset().unwrap();
        copy.release_workspace().unwrap();
        assert_eq!(
            [total(session), total(&copy)],
            [[0.0; 2], [3.0 * count, count]]
        );

        let changed = |position: usize| {
            let mut bytes = saved.clone();
            bytes[position] ^= 2;
            bytes
        };
        let resealed = |position: usize| {
            let mut bytes = changed(position);
            let checksum = opsmith_runtime::abi::mix(0, &bytes[32..]);
            bytes[24..32].copy_from_slice(&checksum.to_le_bytes());
            bytes
        };
        let cases = [
            (resealed(40), "damaged"),
            (resealed(56), "damaged"),
            (Vec::new(), "not a saved session"),
            (changed(8), "newer format"),
            (changed(saved.len() - 1), "damaged"),
            (saved[..saved.len() - 3].to_vec(), "truncated"),
            (foreign.clone(), "other buffers"),
        ];
        for (bytes, cause) in cases {
            let error = copy.restore(&bytes).unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidFile && error.cause().contains(cause),
                "{error}"
            );
        }
        assert_eq!(total(&copy), [3.0 * count, count]);
    }
}

#[test]
fn only_a_seeded_stream_goes_on_in_a_copy() {
    let draw = |session: &Session| {
        session
            .run(&mut [Tensor::zeros(DType::F64, &[4]).unwrap()])
            .unwrap()
    };
    for sessions in routes(&model("noise"), &Options::new(), 2) {
        let (first, second) = (&sessions[0], &sessions[1]);
        assert_ne!(draw(first), draw(second));
        assert_ne!(draw(&first.try_clone().unwrap()), draw(first));
        first.seed(7).unwrap();
        let start = draw(first);
        second.restore(&first.save().unwrap()).unwrap();
        let next = draw(&first.try_clone().unwrap());
        assert!(next != start && next == draw(first) && next == draw(second));
        second.reset().unwrap();
        assert_eq!(draw(second), start);
    }
}

#[test]
fn a_borrowed_input_is_written_only_by_a_call_that_succeeds() {
    let rows = array![2_i64, 0, 2];
    for session in routes(&model("poke"), &Options::new(), 1).iter().flatten() {
        let poke = |table: Input, index: i64| {
            let index = array![index];
            session.call("forward", [table, (&rows).into(), (&index).into()])
        };
        let (mut dense, mut wide) = (Array2::<f32>::zeros((3, 2)), Array2::<f32>::zeros((3, 4)));
        for mut table in [dense.view_mut(), wide.slice_mut(s![.., ..;2])] {
            assert!(poke(table.view_mut().into(), 3).is_err());
            let error = poke(table.view().into(), 0).unwrap_err();
            assert_eq!(
                (error.kind(), error.place()),
                (ErrorKind::InvalidArgument, Some("input `input_0`"))
            );
            let found = poke(table.view_mut().into(), 2).unwrap();
            assert_eq!(
                found[0].view::<f32>().unwrap(),
                array![[2.0, 2.0]].into_dyn()
            );
            assert_eq!(table, array![[1.0, 1.0], [0.0, 0.0], [2.0, 2.0]]);
        }
    }
}

#[test]
fn a_write_through_a_view_reserves_nothing_of_the_buffers_size() {
    let plan = model("history")
        .emit(Emit::Plan, &Options::new().entry("append"))
        .unwrap();
    let plan = String::from_utf8(plan).unwrap();
    let mut reserved = plan.lines().filter(|line| line.starts_with("reserve"));
    assert!(reserved.all(|line| !line.contains("4096")), "{plan}");
    // So the failures of the other tests come after the write.
    assert!(
        plan.find("remember")
            .is_some_and(|write| Some(write) < plan.rfind("check")),
        "{plan}"
    );
}

#[test]
fn a_library_takes_and_gives_dynamic_tensors_of_any_dtype() {
    let text =
        "func.func @f(%x: tensor<?xbf16>, %y: tensor<?xi1>) -> (tensor<?xi1>, tensor<?xbf16>) {
      return %y, %x : tensor<?xi1>, tensor<?xbf16>
    }";
    let values = [1.5, -2.0, 3.0].map(bf16::from_f32);
    for session in routes(&Model::parse(text, "swap").unwrap(), &Options::new(), 1)
        .iter()
        .flatten()
    {
        let mut outputs = Vec::new();
        for length in [2, 3, 0, 1] {
            let (x, y) = (
                Input::from_slice(&[length], &values[..length]),
                Input::from_slice(&[2], &[true, false]),
            );
            session
                .call_into("forward", [x.unwrap(), y.unwrap()], &mut outputs)
                .unwrap();
            assert_eq!(
                outputs[0],
                Tensor::from_bytes(DType::Bool, &[2], &[1, 0]).unwrap()
            );
            assert_eq!(outputs[1].values::<bf16>().unwrap(), &values[..length]);
        }
        let error = session
            .run(&mut [floats(&[1], &[0.0]), floats(&[1], &[0.0])])
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidArgument && error.cause().contains("bfloat16"),
            "{error}"
        );
    }
}

#[test]
fn errors_have_kinds_and_places() {
    let scratch = Scratch::new();
    scratch.write("page.pt2", "<html>");
    let load = |name: &str| Model::load(scratch.path(name)).unwrap_err();
    // SAFETY: neither file is a library, so no code is run.
    let open = |name: &str| {
        unsafe { opsmith_runtime::Model::load(scratch.path(name), &LoadOptions::new()) }
            .unwrap_err()
    };
    for read in [&load as &dyn Fn(&str) -> opsmith::Error, &open] {
        for (name, kind) in [
            ("missing", ErrorKind::Io),
            ("page.pt2", ErrorKind::InvalidFile),
        ] {
            assert_eq!(
                (read(name).kind(), read(name).place()),
                (kind, scratch.path(name).to_str())
            );
        }
    }
    let unsupported = Model::load(crate::pt2::fixture("unsupported.pt2")).unwrap();
    assert_eq!(
        unsupported.check(&Options::new()).unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}
