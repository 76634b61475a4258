//! What a failed call says: text, and gaps for the sizes that the call found.
//!
//! `support/message.mlir` fills the same gaps in a library.

use serde::{Deserialize, Serialize};

use crate::{Error, Tensor};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Message(pub Vec<Piece>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Piece {
    Text(String),
    Size {
        input: usize,
        axis: usize,
    },
    /// A size that the call worked out, by its position among the context's notes.
    Note(usize),
    /// An input's dtype and shape. A library cannot trust such an input, so gives only its rank.
    Input(usize),
}

impl Message {
    /// What a note holds until the call has worked it out.
    pub(crate) const UNKNOWN: i64 = i64::MIN;

    pub(crate) fn new(text: impl AsRef<str>) -> Self {
        let mut message = Self::default();
        message.say(text);
        message
    }

    pub(crate) fn say(&mut self, text: impl AsRef<str>) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => *last += text.as_ref(),
            _ => self.0.push(Piece::Text(text.as_ref().to_owned())),
        }
    }

    /// Adds `[4, 3]`.
    pub(crate) fn list(&mut self, sizes: impl IntoIterator<Item = Piece>) {
        self.say("[");
        for (position, size) in sizes.into_iter().enumerate() {
            self.say(if position == 0 { "" } else { ", " });
            self.0.push(size);
        }
        self.say("]");
    }

    pub(crate) fn error(&self, inputs: &[Tensor], note: impl Fn(usize) -> i64) -> Error {
        let text = |piece: &Piece| match *piece {
            Piece::Text(ref text) => text.clone(),
            Piece::Size { input, axis } => inputs[input].shape()[axis].to_string(),
            Piece::Note(position) => match note(position) {
                Self::UNKNOWN => "?".to_owned(),
                size => size.to_string(),
            },
            Piece::Input(input) => format!("{:?}", inputs[input]),
        };
        Error::new(self.0.iter().map(text).collect::<String>())
    }
}
