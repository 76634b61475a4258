//! Compares a run's outputs with stored ones.

use std::path::PathBuf;

use opsmith::{Tensor, files};

use crate::Outcome;
use crate::arguments::Named;
use crate::number::{Number, numbers};

#[derive(clap::Args)]
pub struct Expectation {
    /// Fail unless the outputs match those in this file
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// A float matches if it is within ATOL + RTOL * |expected|
    #[arg(long, default_value_t = 1e-4, requires = "expect")]
    rtol: f64,
    /// See --rtol
    #[arg(long, default_value_t = 1e-5, requires = "expect")]
    atol: f64,
}

impl Expectation {
    /// A line to print if the outputs match, or nothing if there is no file to compare with.
    pub fn check(&self, outputs: &Named) -> Outcome<String> {
        let Some(path) = &self.expect else {
            return Ok(String::new());
        };
        let (stored, path) = (files::read_tensors(path)?, path.display());
        if stored.len() != outputs.len() {
            let (found, expected) = (outputs.len(), stored.len());
            return Err(format!(
                "{path}: the model has {found} outputs, but the file has {expected}"
            )
            .into());
        }
        for (name, found) in outputs {
            // A lone tensor, such as that of a .npy file, needs no name.
            let expected = (stored.iter()).find(|(other, _)| other == name || stored.len() == 1);
            let (_, expected) = expected.ok_or_else(|| format!("{path}: there is no `{name}`"))?;
            (self.compare(found, expected)).map_err(|cause| format!("{path}: {name} {cause}"))?;
        }
        Ok(format!("The outputs match {path}.\n"))
    }

    fn compare(&self, found: &Tensor, expected: &Tensor) -> Result<(), String> {
        if (found.dtype(), found.shape()) != (expected.dtype(), expected.shape()) {
            return Err(format!("is {found:?}, but {expected:?} was expected"));
        }
        let pairs = numbers(found).zip(numbers(expected)).enumerate();
        let count = pairs.len();
        let mut wrong = pairs.filter(|&(_, (found, expected))| !self.matches(found, expected));
        match wrong.next() {
            None => Ok(()),
            Some((position, (found, expected))) => Err(format!(
                "differs in {} of {count} elements; element {position} is {}, not {}",
                1 + wrong.count(),
                found.text(),
                expected.text()
            )),
        }
    }

    fn matches(&self, found: Number, expected: Number) -> bool {
        let (x, y) = (found.value(), expected.value());
        let is_float = !matches!(expected, Number::Bool(_) | Number::Whole(_));
        let is_near = y.is_finite() && found.distance(expected) <= self.atol + self.rtol * y.abs();
        found == expected || (is_float && (is_near || (x.is_nan() && y.is_nan())))
    }
}
