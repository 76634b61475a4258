//! The fast Fourier transform along one axis, unscaled, in `n log n` steps for every length.
//!
//! A static length with small factors takes Stockham's passes, which need no reordering at the
//! end. Any other length becomes, by Bluestein's method, a convolution of a power of two.

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};

use crate::ops::prelude::*;

/// The odd factors that have a pass of their own. A butterfly's code grows with their square.
const ODD_RADICES: [i64; 5] = [3, 5, 7, 11, 13];

/// `exp(-2πi * steps / count)`.
fn root(steps: SymInt, count: SymInt, dtype: DType) -> Element {
    (Element::from(steps).to(DType::F64) * -TAU / count)
        .turn()
        .to(dtype)
}

/// The factors of `length`, if all are small. Eights go first, after which whole vectors lie together.
fn radices(mut length: i64) -> Option<Vec<i64>> {
    let mut found = Vec::new();
    for radix in [8, 4, 2].into_iter().chain(ODD_RADICES) {
        // Two passes of four are faster than one of eight and one of two.
        while length % radix == 0 && length > 0 && (radix, length.trailing_zeros()) != (8, 4) {
            found.push(radix);
            length /= radix;
        }
    }
    (length == 1).then_some(found)
}

/// The transform of a few numbers.
fn butterfly(x: &[Element]) -> Vec<Element> {
    let (count, half) = (x.len(), x.len() / 2);
    // `a - i b` and `a + i b`.
    let crossed = |a: Element, b: Element| {
        let [x, y, u, v] = [a.real(), a.imaginary(), b.real(), b.imaginary()];
        [
            Element::complex(x + v, y - u),
            Element::complex(x - v, y + u),
        ]
    };
    let mut result = x.to_vec();
    if count % 2 == 0 {
        let [even, odd] =
            [0, 1].map(|first| butterfly(&Vec::from_iter(x[first..].iter().step_by(2).copied())));
        for (k, (a, b)) in even.into_iter().zip(odd).enumerate() {
            let eighths = 8 * k / count;
            let b = if eighths % 2 == 1 {
                crossed(b, b)[0] * FRAC_1_SQRT_2
            } else {
                b
            };
            [result[k], result[k + half]] = if eighths >= 2 {
                crossed(a, b)
            } else {
                [a + b, a - b]
            };
        }
        return result;
    }
    result[0] = (1..=half).fold(x[0], |sum, j| sum + (x[j] + x[count - j]));
    for k in 1..=half {
        let angle = |j: usize| TAU * (j * k % count) as f64 / count as f64;
        let scaled_onto = |sum: Element, term: Element, factor: f64| {
            let part = |part: fn(Element) -> Element| part(term).multiply_add(factor, part(sum));
            Element::complex(part(Element::real), part(Element::imaginary))
        };
        let cosines = (1..=half).fold(x[0], |sum, j| {
            scaled_onto(sum, x[j] + x[count - j], angle(j).cos())
        });
        let first = (x[1] - x[count - 1]) * angle(1).sin();
        let sines = (2..=half).fold(first, |sum, j| {
            scaled_onto(sum, x[j] - x[count - j], angle(j).sin())
        });
        [result[k], result[count - k]] = crossed(cosines, sines);
    }
    result
}

/// `a * b`, in two roundings fewer.
fn turned(a: Element, b: Element) -> Element {
    let [x, y, u, v] = [a.real(), a.imaginary(), b.real(), b.imaginary()];
    Element::complex(x.multiply_add(u, -(y * v)), x.multiply_add(v, y * u))
}

/// The one of `values` at `position`. A schedule computes all of such a choice together.
fn chosen(values: &[Element], position: SymInt) -> Element {
    let earlier = values.iter().enumerate().rev().skip(1);
    earlier.fold(values[values.len() - 1], |rest, (k, &value)| {
        position.equals(k).select(value, rest)
    })
}

/// Splits each of `done` interleaved transforms into `radix` shorter ones.
fn pass(x: Tensor, axis: usize, radix: i64, done: i64, rest: i64) -> Tensor {
    let (shape, after) = (x.shape(), x.rank() - axis - 1);
    let twiddles = map([radix, rest], |i| {
        root(i[0] * i[1], (radix * rest).into(), x.dtype())
    });
    let digits = Dims::from([rest, radix, done]);
    let parts = map(
        shape
            .head(axis)
            .then([2])
            .then(digits)
            .then(shape.tail(after)),
        |i| {
            let [part, place, member, lane] = [0, 1, 2, 3].map(|offset| i[axis + offset]);
            let read = |j: i64| {
                x.at(i
                    .head(axis)
                    .then([(place + j * rest) * done + lane])
                    .then(i.tail(after)))
            };
            let mut values = butterfly(&Vec::from_iter((0..radix).map(read)));
            for (k, value) in values.iter_mut().enumerate().skip(1).filter(|_| rest > 1) {
                *value = turned(*value, twiddles.at([k.into(), place]));
            }
            chosen(&chosen(&values, member).parts(), part)
        },
    );
    map(shape, |i| {
        let part = |part: i64| {
            parts.at(i
                .head(axis)
                .then([part])
                .then(digits.unflatten(i[axis]))
                .then(i.tail(after)))
        };
        Element::complex(part(0), part(1))
    })
}

/// The transform of a length of `2^count` that only the run tells, as a loop of passes of two.
fn halvings(x: Tensor, axis: usize, count: SymInt) -> Tensor {
    let half = x.size(axis) / 2;
    let roots = map([half], |i| root(i[0], half * 2, x.dtype()));
    repeat(count, &[x], |pass, x| {
        let done = Element::from(1i64).to(DType::I64) << pass;
        vec![map(x[0].shape(), |i| {
            let place = Element::from(i[axis]).to(DType::I64);
            let start = (place >> 1i64) & -done;
            let source = (start | (place & (done - 1i64))).to_index();
            let [a, b] = [source, source + half].map(|at| x[0].at(i.with(axis, at)));
            (place & done)
                .equals(0)
                .select(a + b, turned(a - b, roots.at([start.to_index()])))
        })]
    })[0]
}

/// Exchanges the parts. Done before and after, it turns the transform into its inverse.
fn exchanged(x: Tensor) -> Tensor {
    Tensor::complex(x.imaginary(), x.real())
}

fn bluestein(x: Tensor, axis: usize) -> Tensor {
    let (length, dtype) = (x.size(axis), x.dtype());
    let exceeded = (0..SymInt::MAX_SIZE.ilog2())
        .map(|bit| (length * 2 - 1).greater(1i64 << bit).to(DType::I64));
    let count = extent(
        exceeded.fold(Element::zero(DType::I64), |sum, it| sum + it),
        0,
        64,
    );
    let size = extent(
        Element::from(1i64).to(DType::I64) << count,
        1,
        SymInt::MAX_SIZE,
    );
    let transform = |x: Tensor, axis| match size.as_constant() {
        Some(_) => forward(x, axis),
        None => halvings(x, axis, count),
    };
    let chirp = map([length], |i| {
        let square = Element::from(i[0]).to(DType::U64).squared_abs()
            % Element::from(length * 2).to(DType::U64);
        (square.to(DType::F64) * -PI / length).turn()
    });
    let filter = transform(
        map([size], |i| {
            chirp.at_or([i[0].min(size - i[0])], 0).conjugate()
        }),
        0,
    );
    let (chirp, filter) = (chirp.to(dtype), filter.map(|it| (it / size).to(dtype)));
    let times = |x: Tensor, factors: Tensor, shape: Dims| {
        map(shape, |i| turned(x.at(i), factors.at([i[axis]])))
    };
    let spread = times(x, chirp, x.shape());
    let spectrum = transform(
        map(x.shape().with(axis, size), |i| spread.at_or(i, 0)),
        axis,
    );
    let filtered = exchanged(transform(
        exchanged(times(spectrum, filter, spectrum.shape())),
        axis,
    ));
    times(filtered, chirp, x.shape())
}

pub(super) fn forward(x: Tensor, axis: usize) -> Tensor {
    let length = x.size(axis).as_constant();
    let Some((length, radices)) = length.and_then(|length| Some((length, radices(length)?))) else {
        return bluestein(x, axis);
    };
    let next = |(x, done): (Tensor, i64), radix: i64| {
        (
            pass(x, axis, radix, done, length / done / radix),
            done * radix,
        )
    };
    radices.into_iter().fold((x, 1), next).0
}

pub(super) fn inverse(x: Tensor, axis: usize) -> Tensor {
    exchanged(forward(exchanged(x), axis))
}

/// Half of a length that is evidently even.
fn half_of(length: SymInt) -> Option<SymInt> {
    length.exact_div(2.into())
}

/// The first half of the transform of real numbers. An even length is transformed as complex pairs.
pub(super) fn of_real(x: Tensor, axis: usize) -> Tensor {
    let (length, dtype) = (x.size(axis), x.dtype().complex());
    let shape = x.shape().with(axis, length / 2 + 1);
    // Rounding must not give these an imaginary part, whose sign would decide their angle.
    let exact = |k: SymInt, value: Element| {
        (k.equals(0) | (k * 2).equals(length)).select(value.real(), value)
    };
    let Some(half) = half_of(length) else {
        let whole = forward(x.to(dtype), axis);
        return map(shape, |i| exact(i[axis], whole.at(i)));
    };
    let sample = |i: Dims, offset: i64| x.at(i.with(axis, i[axis] * 2 + offset));
    let pairs = forward(
        map(shape.with(axis, half), |i| {
            Element::complex(sample(i, 0), sample(i, 1))
        }),
        axis,
    );
    let twiddles = map([half + 1], |i| {
        -0.5 * root(i[0], length, dtype).quarter_turned()
    });
    let parts = map(shape.then([2]), |i| {
        let (index, k) = (i.without(-1), i[axis]);
        let read = |at: SymInt| {
            at.less(half).guard(
                pairs.at(index.with(axis, at)),
                pairs.at(index.with(axis, 0)),
            )
        };
        let (own, mirror) = (read(k), read(half - k).conjugate());
        let value = (own + mirror) * 0.5 + turned(own - mirror, twiddles.at([k]));
        chosen(&exact(k, value).parts(), i.at(-1))
    });
    parts.paired()
}

/// The whole spectrum of a real signal of this `length`, from its first half.
pub(super) fn mirrored(half: Tensor, axis: usize, length: SymInt) -> Tensor {
    map(half.shape().with(axis, length), |i| {
        let place = i[axis].min(length - i[axis]);
        let value = half.at(i.with(axis, place));
        place.less(i[axis]).select(value.conjugate(), value)
    })
}

/// The inverse of [`of_real`]. The imaginary parts that a real signal cannot have are ignored.
pub(super) fn to_real(spectrum: Tensor, axis: usize, length: SymInt) -> Tensor {
    let Some(half) = half_of(length) else {
        return inverse(mirrored(spectrum, axis, length), axis).real();
    };
    let shape = spectrum.shape().with(axis, half);
    let twiddles = map([half], |i| {
        root(-i[0], length, spectrum.dtype()).quarter_turned()
    });
    let pairs = map(shape, |i| {
        let read = |at: SymInt| {
            let value = spectrum.at(i.with(axis, at));
            i[axis].equals(0).select(value.real(), value)
        };
        let (own, mirror) = (read(i[axis]), read(half - i[axis]).conjugate());
        own + mirror + turned(own - mirror, twiddles.at([i[axis]]))
    });
    let pairs = inverse(pairs, axis);
    let samples = map(shape.inserted(axis + 1, 2), |i| {
        chosen(&pairs.at(i.without(axis + 1)).parts(), i[axis + 1])
    });
    samples.reshaped(shape.with(axis, length))
}
