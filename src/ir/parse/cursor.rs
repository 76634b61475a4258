//! Reading tokens from MLIR text, and errors that point into it.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use opsmith_runtime::{Error, Result, error};
use rustc_hash::FxHashMap;

use crate::ir::{Location, MAX_NESTING};

/// A position in a file's text. Every read first skips spaces and comments.
pub(super) struct Cursor<'t> {
    text: &'t str,
    file: Arc<str>,
    pub(super) offset: usize,
    depth: usize,
    /// Each `#name` or `!name`, with the text that it stands for.
    aliases: FxHashMap<&'t str, Range<usize>>,
    /// The bytes of alias text that may still be read again, since aliases can double each other.
    alias_budget: usize,
    /// An offset, its line number and that line's start, so that lines are counted only once.
    counted: (usize, u32, usize),
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

impl<'t> Cursor<'t> {
    /// A cursor over `range` of `text`, which counts lines from the start of `text`.
    pub(super) fn new(text: &'t str, range: Range<usize>, file: &str) -> Self {
        let text = &text[..range.end];
        let mark = if text.starts_with('\u{feff}') {
            '\u{feff}'.len_utf8()
        } else {
            0
        };
        Self {
            text,
            file: file.into(),
            offset: range.start.max(mark),
            depth: 0,
            aliases: FxHashMap::default(),
            alias_budget: range.len().saturating_mul(16).saturating_add(1 << 22),
            counted: (mark, 1, mark),
        }
    }

    pub(super) fn since(&self, start: usize) -> &'t str {
        &self.text[start..self.offset]
    }

    pub(super) fn rest(&self) -> &'t str {
        &self.text[self.offset..]
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.offset).copied()
    }

    /// The offset of the next token.
    pub(super) fn here(&mut self) -> usize {
        loop {
            match self.byte() {
                Some(b' ' | b'\t' | b'\n' | b'\r') => self.offset += 1,
                Some(b'/') if self.rest().starts_with("//") => {
                    self.offset += self.rest().find('\n').unwrap_or(self.rest().len());
                }
                _ => return self.offset,
            }
        }
    }

    pub(super) fn peek(&mut self) -> Option<u8> {
        self.here();
        self.byte()
    }

    /// Whether `token`, a whole word or punctuation, comes next.
    pub(super) fn sees(&mut self, token: &str) -> bool {
        self.here();
        let Some(after) = self.rest().strip_prefix(token) else {
            return false;
        };
        !(token.bytes().all(is_word_byte) && after.bytes().next().is_some_and(is_word_byte))
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.sees(token);
        if found {
            self.offset += token.len();
        }
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(format_args!("`{token}`"))),
        }
    }

    /// Expects each word and punctuation mark of `text`.
    pub(super) fn expect_text(&mut self, text: &str) -> Result<()> {
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let length = match rest.starts_with("->") {
                true => 2,
                false => rest
                    .bytes()
                    .take_while(|&byte| is_word_byte(byte))
                    .count()
                    .max(1),
            };
            self.expect(&rest[..length])?;
            rest = rest[length..].trim_start();
        }
        Ok(())
    }

    /// Takes ASCII bytes while `test` holds, without skipping anything first.
    pub(super) fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'t str {
        let start = self.offset;
        while self.byte().is_some_and(&test) {
            self.offset += 1;
        }
        self.since(start)
    }

    /// A bare identifier, such as `torch.aten.mm`.
    pub(super) fn word(&mut self) -> Option<&'t str> {
        let first = self.peek()?;
        (first.is_ascii_alphabetic() || first == b'_').then(|| self.take_while(is_word_byte))
    }

    /// A name such as `%x`, `^bb0` or `#map`, with its first character.
    pub(super) fn prefixed(&mut self, prefix: u8, what: &str) -> Result<&'t str> {
        let start = self.here();
        if self.byte() == Some(prefix) {
            self.offset += 1;
            if !self
                .take_while(|byte| is_word_byte(byte) || byte == b'-')
                .is_empty()
            {
                return Ok(self.since(start));
            }
        }
        self.offset = start;
        Err(self.expected(what))
    }

    /// A string literal's text, with its escapes as written.
    pub(super) fn raw_string(&mut self) -> Result<&'t str> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a string"));
        }
        let (start, rest) = (self.offset, &self.rest()[1..]);
        let mut end = 0;
        while let Some(step) = rest[end..].find('"') {
            end += step;
            let backslashes = rest[..end].bytes().rev().take_while(|&byte| byte == b'\\');
            if backslashes.count() % 2 == 0 {
                if rest[..end].contains('\n') {
                    break;
                }
                self.offset += end + 2;
                return Ok(&rest[..end]);
            }
            end += 1;
        }
        Err(self.error_at(start, "this string does not end on its line"))
    }

    pub(super) fn string_bytes(&mut self) -> Result<Cow<'t, [u8]>> {
        let start = self.here();
        let raw = self.raw_string()?;
        if !raw.contains('\\') {
            return Ok(raw.as_bytes().into());
        }
        let (mut bytes, mut source) = (Vec::new(), raw.bytes());
        let digit = |byte: Option<u8>| char::from(byte?).to_digit(16);
        while let Some(byte) = source.next() {
            bytes.push(match (byte == b'\\').then(|| source.next()) {
                None => byte,
                Some(Some(b'n')) => b'\n',
                Some(Some(b't')) => b'\t',
                Some(Some(escaped @ (b'"' | b'\\'))) => escaped,
                Some(first) => match (digit(first), digit(source.next())) {
                    (Some(high), Some(low)) => (high * 16 + low) as u8,
                    _ => return Err(self.error_at(start, "this string has an unknown escape")),
                },
            });
        }
        Ok(bytes.into())
    }

    pub(super) fn string(&mut self) -> Result<Arc<str>> {
        let start = self.here();
        match str::from_utf8(&self.string_bytes()?) {
            Ok(text) => Ok(text.into()),
            Err(_) => Err(self.error_at(start, "this string is not UTF-8")),
        }
    }

    /// A bare identifier or a string.
    pub(super) fn name(&mut self, what: &str) -> Result<Arc<str>> {
        match self.word() {
            Some(word) => Ok(word.into()),
            None if self.sees("\"") => self.string(),
            None => Err(self.expected(what)),
        }
    }

    pub(super) fn symbol(&mut self) -> Result<Arc<str>> {
        self.expect("@")?;
        self.name("a symbol's name")
    }

    pub(super) fn unsigned<T: std::str::FromStr>(&mut self, what: &str) -> Result<T> {
        let start = self.here();
        match self.take_while(|byte| byte.is_ascii_digit()) {
            "" => Err(self.expected(what)),
            digits => {
                (digits.parse()).map_err(|_| self.error_at(start, "this number is too large"))
            }
        }
    }

    /// Items with commas between them, up to and including `close`.
    pub(super) fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(format_args!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A bracket and all up to its partner, as written but for aliases, which are spelt out.
    pub(super) fn bracketed(&mut self) -> Result<String> {
        self.pass_brackets(true)
    }

    /// Passes over a bracket and all up to its partner.
    pub(super) fn skip_bracketed(&mut self) -> Result<()> {
        self.pass_brackets(false).map(drop)
    }

    fn pass_brackets(&mut self, expand: bool) -> Result<String> {
        let start = self.here();
        let (mut text, mut copied, mut open) = (String::new(), start, 0_usize);
        loop {
            match self.byte() {
                None => return Err(self.error_at(start, "this bracket is never closed")),
                Some(b'"') => drop(self.raw_string()?),
                Some(b'#' | b'!') if expand && self.sees_alias() => {
                    text.push_str(self.since(copied));
                    text.push_str(&self.in_alias(Self::attribute)?.to_string());
                    copied = self.offset;
                }
                Some(b'-') if self.rest().starts_with("->") => self.offset += 2,
                Some(b'>') if self.rest().starts_with(">=") && open > 1 => self.offset += 2,
                Some(b'<') if self.rest().starts_with("<=") && open > 0 => self.offset += 2,
                Some(byte) => {
                    self.offset += self.rest().chars().next().map_or(1, char::len_utf8);
                    match byte {
                        b'<' | b'(' | b'[' | b'{' => open += 1,
                        b'>' | b')' | b']' | b'}' if open <= 1 => break,
                        b'>' | b')' | b']' | b'}' => open -= 1,
                        _ => {}
                    }
                }
            }
        }
        text.push_str(self.since(copied));
        Ok(text)
    }

    /// Runs `parse` one level deeper.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.descend()?;
        let result = parse(self);
        self.ascend();
        result
    }

    pub(super) fn descend(&mut self) -> Result<()> {
        if self.depth == MAX_NESTING {
            return Err(self.error(format_args!("nested more than {MAX_NESTING} levels deep")));
        }
        self.depth += 1;
        Ok(())
    }

    pub(super) fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// Records that `name` stands for the text from `start` to here.
    pub(super) fn define_alias(&mut self, name: &'t str, start: usize) -> Result<()> {
        match self.aliases.insert(name, start..self.offset) {
            Some(_) => Err(self.error_at(start, format_args!("`{name}` is defined twice"))),
            None => Ok(()),
        }
    }

    /// Whether an alias comes next. A dialect's own type or attribute has a dot or a body.
    pub(super) fn sees_alias(&mut self) -> bool {
        let start = self.here();
        if !matches!(self.byte(), Some(b'#' | b'!')) {
            return false;
        }
        self.offset += 1;
        let name = self.take_while(is_word_byte);
        let found = !name.is_empty() && !name.contains('.') && self.byte() != Some(b'<');
        self.offset = start;
        found
    }

    /// Reads an alias by running `parse` on the text that it stands for.
    pub(super) fn in_alias<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let start = self.here();
        self.offset += 1;
        self.take_while(is_word_byte);
        let name = self.since(start);
        let Some(range) = self.aliases.get(name).cloned() else {
            return Err(self.error_at(start, format_args!("`{name}` is not defined")));
        };
        let Some(budget) = self.alias_budget.checked_sub(range.len()) else {
            return Err(self.error_at(start, "aliases expand to too much text"));
        };
        self.alias_budget = budget;
        let after = std::mem::replace(&mut self.offset, range.start);
        let result = self.nested(parse)?;
        self.offset = after;
        Ok(result)
    }

    /// The location of `offset`. Offsets that come in rising order take linear time in all.
    pub(super) fn locate(&mut self, offset: usize) -> Location {
        if offset < self.counted.0 {
            self.counted = (0, 1, 0);
        }
        let (from, mut line, mut line_start) = self.counted;
        for (index, _) in self.text[from..offset].match_indices('\n') {
            (line, line_start) = (line.saturating_add(1), from + index + 1);
        }
        self.counted = (offset, line, line_start);
        let column = u32::try_from(offset - line_start + 1).unwrap_or(u32::MAX);
        Location::file(self.file.clone(), line, column)
    }

    pub(super) fn error_at(&mut self, offset: usize, message: impl Display) -> Error {
        error!("{message}").at(self.locate(offset))
    }

    pub(super) fn error(&mut self, message: impl Display) -> Error {
        let offset = self.here();
        self.error_at(offset, message)
    }

    /// `expected WHAT, found …`, at the next token.
    pub(super) fn expected(&mut self, what: impl Display) -> Error {
        self.here();
        let rest = self.rest();
        let Some(first) = rest.chars().next() else {
            let end = self.text.trim_end().len();
            return self.error_at(end, format_args!("expected {what}, but the file ends"));
        };
        let mut length = first.len_utf8();
        if first.is_ascii_alphanumeric() || "%#!@^".contains(first) {
            length += rest[1..]
                .bytes()
                .take(40)
                .take_while(|&byte| is_word_byte(byte))
                .count();
        }
        let found = rest[..length].replace(|c: char| c.is_control(), "\u{fffd}");
        self.error(format_args!("expected {what}, found `{found}`"))
    }
}
