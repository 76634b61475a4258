use downstream::{counter, history, narrow, noise, nothing};
use half::f16;
use ndarray::{array, s, Array2, ArrayD};

#[test]
fn writes_reach_a_strided_view_and_errors_are_values() {
    let model = counter::Model::with_threads(1).unwrap();
    let mut x = array![[1.0, 2.0], [3.0, 4.0]];
    let mut call = |index: i64| {
        model.run(counter::Inputs {
            x: x.view_mut().reversed_axes(),
            type_: array![index].view(),
        })
    };
    assert_eq!(call(1).unwrap().output_1, array![[102.0, 204.0]]);
    let error = call(2).unwrap_err();
    assert!(error.status == 3 && error.to_string().contains("index_select"));
    assert_eq!(x, array![[2.0, 4.0], [6.0, 8.0]]);
    nothing::Model::new()
        .unwrap()
        .run(nothing::Inputs {})
        .unwrap();
}

#[test]
fn reused_outputs_grow_and_shrink() {
    assert_eq!(narrow::Model::new().unwrap_err().status, 6);
    let weights = concat!(env!("OUT_DIR"), "/narrow.weights");
    // SAFETY: only the build script writes the file.
    let model = unsafe { narrow::Model::with_weights(weights.as_ref(), 1) }.unwrap();
    let flag = ArrayD::from_elem(vec![1; 7], true);
    let mut outputs = narrow::Outputs::default();
    let mut last = (0, std::ptr::null());
    for rows in [2, 2, 5, 5, 1, 0, 3] {
        let x = Array2::from_shape_fn((rows, 3), |(row, column)| (3 * row + column) as f32);
        let inputs = narrow::Inputs {
            input_0: x.slice(s![..;-1, ..]),
            input_1: flag.view(),
        };
        model.run_into(inputs, &mut outputs).unwrap();
        assert_eq!(outputs.output_0, x.slice(s![..;-1, ..]).mapv(f16::from_f32));
        assert_eq!(outputs.output_1, flag);
        assert!(last.0 != rows || last.1 == outputs.output_0.as_ptr());
        last = (rows, outputs.output_0.as_ptr());
    }
}

#[test]
fn models_draw_alike_only_from_one_seed() {
    let x = array![0.0, 0.0, 0.0, 0.0];
    let draw = |model: &noise::Model| {
        let inputs = noise::Inputs { input_0: x.view() };
        model.run(inputs).unwrap().output_0
    };
    let models = [(); 2].map(|()| noise::Model::new().unwrap());
    assert_ne!(draw(&models[0]), draw(&models[1]));
    models.iter().for_each(|model| model.seed(7));
    assert_eq!(draw(&models[0]), draw(&models[1]));
}

#[test]
fn sessions_have_their_own_state_and_outlive_the_model() {
    let append = |session: &history::Session, value: f32| {
        let (row, index) = (array![[value, 1.0]], array![0]);
        let inputs = history::append::Inputs {
            row: row.view(),
            index: index.view(),
        };
        history::append::run(session, inputs).unwrap();
    };
    let total = |session: &history::Session| {
        history::total::run(session, history::total::Inputs {})
            .unwrap()
            .output_0
    };
    let model = history::Model::new().unwrap();
    let first = model.session().unwrap();
    append(model.default_session(), 100.0);
    drop(model);
    append(&first, 2.0);
    let (second, saved) = (first.try_clone().unwrap(), first.save().unwrap());
    append(&second, 3.0);
    assert_eq!(
        [total(&first), total(&second)],
        [array![2.0, 1.0], array![5.0, 2.0]]
    );
    second.restore(&saved).unwrap();
    assert_eq!(second.restore(&saved[1..]).unwrap_err().status, 7);
    first.reset();
    second.release_workspace();
    assert_eq!(
        [total(&first), total(&second)],
        [array![0.0, 0.0], array![2.0, 1.0]]
    );
}
