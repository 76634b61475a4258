//! `stft` and `istft`: the spectra of overlapping frames of a signal.

use super::{
    BY_ROOT, BY_SIZE, UNSCALED, complex_to_complex, complex_to_real, normalized, real_to_complex,
    resized,
};
use crate::ops::helpers::{inexact_dtype, math};
use crate::ops::prelude::*;

pub(crate) struct Frames {
    length: i64,
    hop: i64,
    /// How much of the middle of a frame the window covers.
    width: i64,
    window: Option<Tensor>,
    is_normalized: bool,
}

impl Frames {
    pub(crate) fn new(
        length: i64,
        hop: Option<i64>,
        width: Option<i64>,
        window: Option<Tensor>,
        is_normalized: bool,
    ) -> Self {
        let (hop, width) = (hop.unwrap_or(length / 4), width.unwrap_or(length));
        if hop < 1 || !(1..=length).contains(&width) || length.max(hop) > SymInt::MAX_SIZE {
            refuse!("`hop_length` must be positive, and `win_length` from 1 to `n_fft`");
        }
        if let Some(window) = window {
            require_equal(
                window.of_rank(1..=1, "window").size(0),
                width,
                "the window's size and `win_length`",
            );
        }
        Self {
            length,
            hop,
            width,
            window,
            is_normalized,
        }
    }

    /// The window at a `place` in the frame.
    fn weight(&self, place: SymInt) -> Element {
        let place = place - (self.length - self.width) / 2;
        match self.window {
            Some(window) => window.at_or([place], 0),
            None => place.within(self.width),
        }
    }

    /// `signal` with its padding, and the number of its frames.
    pub(crate) fn covering(
        &self,
        signal: Tensor,
        is_centred: bool,
        mode: &str,
        is_aligned: bool,
    ) -> (Tensor, SymInt) {
        inexact_dtype(signal.of_rank(1..=2, "self").dtype(), "self");
        require(
            !(is_centred && is_aligned),
            "`align_to_window` is only for frames that are not centred",
        );
        let margin = match (is_centred, is_aligned) {
            (true, _) => self.length / 2,
            (_, true) => (self.length - self.width) / 2,
            _ => 0,
        };
        let channel = signal.reshaped(signal.shape().inserted(0, 1));
        let padded = aten::pad(channel, [margin; 2], mode, None);
        let room = padded.size(-1) - self.length;
        require(
            room.at_least(0),
            format!("the signal is shorter than a frame of {}", self.length),
        );
        let room = if is_aligned {
            signal.size(-1) - self.width
        } else {
            room
        };
        let count = room / self.hop + 1;
        let reach = padded.size(-1).max((count - 1) * self.hop + self.length);
        let padded = padded.reshaped(padded.shape().without(0));
        (
            if is_aligned {
                resized(padded, padded.shape().with(-1, reach))
            } else {
                padded
            },
            count,
        )
    }

    /// `[batch, frequency, frame]`.
    pub(crate) fn spectra(&self, signal: Tensor, count: SymInt, is_half: Option<bool>) -> Tensor {
        let frames = map(signal.shape().with(-1, count).then([self.length]), |i| {
            signal.at(i.without_tail(2).then([i.at(-2) * self.hop + i.at(-1)]))
                * self.weight(i.at(-1))
        });
        let (axes, is_complex) = ([frames.rank() - 1], frames.dtype().is_complex());
        let spectra = match (is_complex, is_half.unwrap_or(!is_complex)) {
            (true, true) => refuse!("a complex signal or window has no one-sided transform"),
            (true, false) => complex_to_complex(frames, &axes, true),
            (false, is_half) => real_to_complex(frames, &axes, is_half),
        };
        let normalization = if self.is_normalized {
            BY_ROOT
        } else {
            UNSCALED
        };
        aten::mt(normalized(spectra, frames.shape(), &axes, normalization))
    }

    /// The frames, `[batch, frame, place]`, that have these `spectra`.
    pub(crate) fn inverted(
        &self,
        spectra: Tensor,
        is_half: Option<bool>,
        is_complex: bool,
    ) -> Tensor {
        let spectra = aten::mt(math::complex_operand(spectra).of_rank(2..=3, "self"));
        let is_half = is_half.unwrap_or(!spectra.size(-1).is(self.length));
        let expected = if is_half {
            self.length / 2 + 1
        } else {
            self.length
        };
        require_equal(
            spectra.size(-1),
            expected,
            "the given and expected counts of frequencies",
        );
        let axes = [spectra.rank() - 1];
        let frames = match (is_complex, is_half) {
            (true, true) => refuse!("a one-sided spectrum has no complex signal"),
            (true, false) => complex_to_complex(spectra, &axes, false),
            (false, _) => complex_to_real(spectra, &axes, self.length.into()),
        };
        normalized(
            frames,
            frames.shape(),
            &axes,
            if self.is_normalized { BY_ROOT } else { BY_SIZE },
        )
    }

    /// The signal that is nearest to having these `frames`, cut or filled to `length`.
    pub(crate) fn joined(
        &self,
        frames: Tensor,
        is_centred: bool,
        length: Option<SymInt>,
    ) -> Tensor {
        require(
            self.hop <= self.width,
            "`hop_length` must not exceed `win_length`",
        );
        let (count, margin) = (
            frames.size(-2),
            if is_centred { self.length / 2 } else { 0 },
        );
        require(count.at_least(1), "there must be at least one frame");
        let covered = (count - 1) * self.hop + self.length - margin;
        let length = length.unwrap_or(covered - margin);
        let shape = frames.shape().without(-1).with(-1, length.min(covered));
        let overlapped = |shape: Dims, term: &dyn Fn(Dims, Element) -> Element| {
            reduce(
                BinaryOp::Add,
                shape,
                [SymInt::from(self.length).ceil_div(self.hop)],
                |i, back| {
                    let time = i.at(-1) + margin;
                    let (frame, place) = (
                        time / self.hop - back[0],
                        time % self.hop + back[0] * self.hop,
                    );
                    let weight = self
                        .weight(place)
                        .to(frames.dtype().promote(self.weight(place).dtype()));
                    (frame.within(count) & place.less(self.length))
                        .guard(term(i.with(-1, frame).then([place]), weight), 0)
                },
            )
        };
        let sums = overlapped(shape, &|source, weight| frames.at(source) * weight);
        let envelope = overlapped(shape.tail(1), &|_, weight| weight * weight);
        require(
            math::holds_everywhere(envelope.map(|sum| !sum.abs().less(1e-11))),
            "the windows leave some samples uncovered",
        );
        resized(
            map(shape, |i| sums.at(i) / envelope.at(i.tail(1))),
            shape.with(-1, length),
        )
    }
}
