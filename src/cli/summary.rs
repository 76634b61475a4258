//! A few readable lines about a tensor.

use opsmith::Tensor;

use crate::number::{Number, numbers};

/// A longer tensor is shown by this many elements, half from each end.
const SHOWN: usize = 12;

/// The type and the elements in row-major order; for a long tensor, its ends and its range.
pub fn describe(name: &str, tensor: &Tensor) -> String {
    let numbers = numbers(tensor);
    let count = numbers.len();
    let show = |start, length| {
        let shown = numbers.clone().skip(start).take(length);
        shown.map(Number::text).collect::<Vec<_>>().join(", ")
    };
    if count <= SHOWN {
        return format!("{name}: {tensor:?}\n  [{}]\n", show(0, count));
    }
    let ends = [0, count - SHOWN / 2].map(|start| show(start, SHOWN / 2));
    let mut text = format!("{name}: {tensor:?}\n  [{}]\n  ", ends.join(", …, "));
    let ordered = numbers.clone().filter(|number| !number.value().is_nan());
    let order = |a: &Number, b: &Number| a.value().total_cmp(&b.value());
    let kept = ordered.clone().count();
    if let (Some(min), Some(max)) = (ordered.clone().min_by(order), ordered.clone().max_by(order)) {
        let mean = (ordered.map(Number::value).sum::<f64>() / kept as f64) as f32;
        text += &format!("min {}, max {}, mean {mean:?}, ", min.text(), max.text());
    }
    text + &format!("{} NaN\n", count - kept)
}
