//! The simplifier against direct evaluation.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::loops::{Dims, Rewriter};

#[derive(Clone, Debug)]
enum Formula {
    Constant(i64),
    Leaf(usize),
    Apply(u8, Box<Formula>, Box<Formula>),
    /// Division or modulo by a positive constant, or by a multiple of the size symbol.
    Divide(bool, Box<Formula>, i64, bool),
}

fn leaves() -> [Atom; 4] {
    let size = Symbol::new("s", 1, 6);
    let variable = |number, extent: SymInt| Atom::Variable(Variable { number, extent });
    [
        Atom::Symbol(size),
        variable(0, size.into()),
        variable(1, 4.into()),
        variable(2, 12.into()),
    ]
}

impl Formula {
    fn build(&self, leaves: &[SymInt; 4]) -> SymInt {
        match self {
            Self::Constant(value) => (*value).into(),
            Self::Leaf(position) => leaves[*position],
            Self::Apply(op, a, b) => {
                let (a, b) = (a.build(leaves), b.build(leaves));
                [a + b, a - b, a * b, a.min(b), a.max(b), a + b][usize::from(*op)]
            }
            Self::Divide(quotient, a, by, symbolic) => {
                let divisor = if *symbolic {
                    leaves[0] * *by
                } else {
                    (*by).into()
                };
                if *quotient {
                    a.build(leaves) / divisor
                } else {
                    a.build(leaves) % divisor
                }
            }
        }
    }
}

fn formulas() -> impl Strategy<Value = Formula> {
    let leaf = prop_oneof![
        (-8i64..13).prop_map(Formula::Constant),
        (0usize..4).prop_map(Formula::Leaf)
    ];
    leaf.prop_recursive(5, 24, 2, |inner| {
        prop_oneof![
            3 => (0u8..6, inner.clone(), inner.clone())
                .prop_map(|(op, a, b)| Formula::Apply(op, a.into(), b.into())),
            2 => (any::<bool>(), inner, 1i64..9, prop::bool::weighted(0.3))
                .prop_map(|(quotient, a, by, symbolic)| Formula::Divide(quotient, a.into(), by, symbolic)),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn simplifying_keeps_the_value(formula in formulas(), size in 1i64..7, point in (0i64..6, 0i64..4, 0i64..12)) {
        let values = [size, point.0 % size, point.1, point.2].map(SymInt::from);
        let expected = formula.build(&values).as_constant().unwrap();
        let simplified = formula.build(&leaves().map(SymInt::from));
        let mut rewriter = Rewriter::new();
        for (atom, value) in leaves().into_iter().zip(values) {
            rewriter = rewriter.with_atom(atom, value);
        }
        prop_assert_eq!(rewriter.index(simplified).as_constant(), Some(expected), "{}", simplified);
        prop_assert!(!simplified.is_at_most(expected - 1) && !simplified.is_at_least(expected + 1));
    }
}

#[test]
fn a_chain_of_crops_has_one_formula() {
    let size = SymInt::symbol("size", 0, 1000);
    let cropped = (0..30).fold(size, |size, _| (size - 2).max(0));
    assert_eq!(cropped, (size - 60).max(0));
    assert_eq!(cropped.broadcast(size - 60), size - 60);
}

#[test]
fn a_broadcast_absorbs_its_own_parts() {
    let [a, b, c] = ["a", "b", "c"].map(|name| SymInt::symbol(name, 0, 1000));
    let all = a.broadcast(b).broadcast(c);
    assert_eq!([all.broadcast(a), c.broadcast(all)], [all; 2]);
    assert_eq!(a.broadcast(b), b.broadcast(a));
}

#[test]
fn a_shared_formula_is_not_printed_as_a_tree() {
    let size = SymInt::symbol("size", 0, 1000);
    let shared = (0..60).fold(size, |size, _| (size % 7 * 5).max(size % 11 + 1));
    assert!(shared.to_string().len() < 1000);
}

#[test]
fn constants_divide_as_in_python() {
    for (a, b, quotient, remainder) in [
        (7, 2, 3, 1),
        (-7, 2, -4, 1),
        (7, -2, -4, -1),
        (-7, -2, 3, -1),
    ] {
        let a = SymInt::from(a);
        assert!((a / b).is(quotient) && (a % b).is(remainder));
    }
}

#[test]
fn reshapes_cancel() {
    let (batch, past) = (
        SymInt::symbol("batch", 1, 64),
        SymInt::symbol("past", 1, 1000),
    );
    let fixed = |sizes: &[i64]| Dims::from(sizes);
    for (shape, through) in [
        (fixed(&[2, 12, 5, 64]), fixed(&[24, 320])),
        (fixed(&[6, 10]), fixed(&[4, 3, 5])),
        (
            Dims::from([batch, past + 1, 8.into()]),
            Dims::from([batch * (past + 1), 2.into(), 4.into()]),
        ),
        (
            Dims::from([batch * past, 6.into()]),
            Dims::from([batch, past, 2.into(), 3.into()]),
        ),
    ] {
        let index = Dims::of_variables(&shape.variables(0));
        let position = through.unflatten(index.flatten(shape)).flatten(through);
        assert_eq!(
            shape.unflatten(position),
            index,
            "{shape} through {through}"
        );
    }
}

#[test]
fn a_strided_window_stays_inside_a_dynamic_size() {
    let size = SymInt::symbol("size", 3, 1000);
    let index = Dims::of_variables(&Dims::from([(size - 3) / 2 + 1, 3.into()]).variables(0));
    assert!((index[0] * 2 + index[1]).is_within(size));
    assert!(!(index[0] * 2 + index[1] + 1).is_within(size));
}
