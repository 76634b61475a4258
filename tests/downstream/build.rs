use opsmith::{build, Options};

fn main() -> opsmith::Result<()> {
    build::compile("counter", "../c/counter.mlir", &Options::new())?;
    build::compile(
        "history",
        "../c/history.mlir",
        &Options::new().entries(["append", "total"]),
    )?;
    build::compile("noise", "../c/noise.mlir", &Options::new())?;
    build::compile("nothing", "nothing.mlir", &Options::new())?;
    build::compile(
        "narrow",
        "narrow.mlir",
        &Options::new().separate_weights(true),
    )
}
