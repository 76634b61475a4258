//! Runs a compiled library on a tensor file, and compares its float32 outputs with another's.
//!
//! ```sh
//! opsmith compile ../small_cnn/model.pt2 --emit shared -o libcnn.so
//! cargo run -- libcnn.so ../small_cnn/inputs.safetensors ../small_cnn/expected.safetensors
//! ```

use std::env;
use std::error::Error;

use opsmith_runtime::{LoadOptions, Model, files};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, library, inputs, expected] = &env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: run-library LIBRARY INPUTS EXPECTED".into());
    };
    // SAFETY: whoever runs this program vouches that opsmith wrote the library.
    let model = unsafe { Model::load(library, &LoadOptions::new()) }?;
    let (given, expected) = (files::read_tensors(inputs)?, files::read_tensors(expected)?);
    let outputs = model.call("forward", given.iter().map(|(_, tensor)| tensor.into()))?;
    for (spec, found) in model.signature().outputs.iter().zip(&outputs) {
        let wanted = expected.iter().find(|(name, _)| *name == spec.name);
        let (found, wanted) = (found.view::<f32>()?, wanted.ok_or("an output is missing")?);
        println!("{spec}\n{found}");
        if !(&found - &wanted.1.view::<f32>()?)
            .iter()
            .all(|error| error.abs() < 1e-5)
        {
            return Err(format!("{} is not as expected", spec.name).into());
        }
    }
    Ok(())
}
