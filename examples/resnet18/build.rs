fn main() -> opsmith::Result<()> {
    opsmith::build::compile("resnet18", "model/resnet18.pt2", &opsmith::Options::new())
}
