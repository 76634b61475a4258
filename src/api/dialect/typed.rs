//! The generated builders and accessors, a module for each namespace.

use super::{Builder, Module, Op, Value};
use crate::ops::OpId;

include!(concat!(env!("OUT_DIR"), "/ops/typed.rs"));

fn operands<const N: usize>(module: &Module, op: Op, id: OpId) -> Option<[Value; N]> {
    let matches = module.0.registry_op(op.0) == Some(id);
    matches.then(|| module.operands(op).try_into().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;
    use opsmith_runtime::DType;

    #[test]
    fn a_built_op_reads_back_with_its_defaults() {
        let mut function = Builder::new("f");
        let [left, right] = ["a", "b"].map(|name| function.argument(name, DType::F32, &[Some(2)]));
        let sum = aten::add_tensor(&mut function, left, right, None);
        let parts = function.list(&[left, sum]);
        let joined = aten::cat(&mut function, parts, None);
        let mut module = function.finish(&[joined]).unwrap();

        let op = module.producer(sum).unwrap();
        let add = aten::AddTensorOperands::of(&module, op).unwrap();
        assert_eq!((add.self_, add.other), (left, right));
        assert_eq!(module.type_of(add.alpha), "!torch.int");
        assert!(aten::SubTensorOperands::of(&module, op).is_none());
        module.run_passes("torch-refine-types").unwrap();
        assert!(
            module.to_string().contains("!torch.vtensor<[4],f32>"),
            "{module}"
        );
    }

    #[test]
    fn an_operand_of_the_wrong_type_is_named() {
        let mut function = Builder::new("f");
        let text = function.string("two");
        let result = aten::relu(&mut function, text);
        let error = function.finish(&[result]).unwrap_err().to_string();
        assert!(
            error.contains("relu") && error.contains("`self`"),
            "{error}"
        );
    }
}
