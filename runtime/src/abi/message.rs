//! What a failed call says: text, and gaps for the sizes that the call found.
//!
//! `support/message.mlir` fills the same gaps in a library.

use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::error::Error;
use crate::input::Inputs;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Message {
    pub status: Status,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    Size {
        input: usize,
        axis: usize,
    },
    /// A size that the call worked out, by its position among the context's notes.
    Note(usize),
    /// An input's dtype and shape. A library cannot trust such an input, so gives only its rank.
    Input(usize),
    /// What a GPU said, in the C string that a note points to.
    Cause(usize),
}

impl Message {
    /// What a note holds until the call has worked it out.
    pub const UNKNOWN: i64 = i64::MIN;

    pub fn new(text: impl AsRef<str>) -> Self {
        let mut message = Self::default();
        message.say(text);
        message
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => *last += text.as_ref(),
            _ => self.pieces.push(Piece::Text(text.as_ref().to_owned())),
        }
    }

    /// Adds `[4, 3]`.
    pub fn list(&mut self, sizes: impl IntoIterator<Item = Piece>) {
        self.say("[");
        for (position, size) in sizes.into_iter().enumerate() {
            self.say(if position == 0 { "" } else { ", " });
            self.pieces.push(size);
        }
        self.say("]");
    }

    pub(crate) fn error(
        &self,
        inputs: &dyn Inputs,
        note: impl Fn(usize) -> i64,
        cause: impl Fn(usize) -> String,
    ) -> Error {
        let text = |piece: &Piece| match *piece {
            Piece::Text(ref text) => text.clone(),
            Piece::Size { input, axis } => inputs.view(input).shape[axis].to_string(),
            Piece::Note(position) => match note(position) {
                Self::UNKNOWN => "?".to_owned(),
                size => size.to_string(),
            },
            Piece::Cause(position) => cause(position),
            Piece::Input(input) => {
                let view = inputs.view(input);
                format!("{}{:?}", view.dtype, view.shape)
            }
        };
        Error::new(self.pieces.iter().map(text).collect::<String>())
            .or_kind(Status::kind_of(self.status as i32))
    }
}
