//! Names what is in each picture on the command line.

use std::error::Error;
use std::path::Path;

use image::imageops::FilterType;
use ndarray::{Array2, Array4};

mod resnet18 {
    include!(concat!(env!("OUT_DIR"), "/resnet18.rs"));
}

const LABELS: &str = include_str!("../model/labels.txt");

/// As the network was trained: the middle 224 pixels of 235, with ImageNet's statistics.
fn prepare(path: &Path) -> Result<Array4<f32>, Box<dyn Error>> {
    let (mean, deviation) = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    let picture = image::open(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let picture = picture
        .resize_to_fill(235, 235, FilterType::CatmullRom)
        .to_rgb8();
    Ok(Array4::from_shape_fn(
        (1, 3, 224, 224),
        |(_, channel, y, x)| {
            let level = picture.get_pixel(x as u32 + 6, y as u32 + 6)[channel];
            (f32::from(level) / 255.0 - mean[channel]) / deviation[channel]
        },
    ))
}

fn classify(model: &resnet18::Model, path: &Path) -> Result<Array2<f32>, Box<dyn Error>> {
    let pixels = prepare(path)?;
    let inputs = resnet18::Inputs {
        input: pixels.view(),
    };
    Ok(model.run(inputs)?.output_0)
}

fn main() -> Result<(), Box<dyn Error>> {
    let model = resnet18::Model::new()?;
    for path in std::env::args_os().skip(1) {
        let chances = classify(&model, path.as_ref())?;
        let mut ranking: Vec<_> = chances.iter().zip(LABELS.lines()).collect();
        ranking.sort_by(|a, b| b.0.total_cmp(a.0));
        println!("{}", path.display());
        for (chance, label) in &ranking[..5] {
            println!("{:7.1}%  {label}", 100.0 * **chance);
        }
    }
    Ok(())
}

#[test]
fn the_chances_are_pytorchs() {
    let model = resnet18::Model::new().unwrap();
    let found = classify(&model, "model/check.png".as_ref()).unwrap();
    let expected = include_str!("../model/check.txt").lines();
    assert_eq!(found.len(), expected.clone().count());
    for (found, expected) in found.iter().zip(expected) {
        let expected: f32 = expected.parse().unwrap();
        assert!(
            (found - expected).abs() <= 1e-3 * expected,
            "{found} {expected}"
        );
    }
}
