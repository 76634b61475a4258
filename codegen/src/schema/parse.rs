//! The schema parser.

use std::str::FromStr;

use super::{Alias, Argument, Literal, Schema, Type, TypeKind};
use crate::error::{Error, Result, error};

/// Type names that take parameters; after any other name, a parenthesis opens an alias annotation.
const GENERICS: [&str; 5] = ["Dict", "Future", "RRef", "Await", "Union"];
const MAX_NESTING: usize = 32;

impl FromStr for Schema {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { text, offset: 0 };
        let schema = parser.schema()?;
        match parser.peek() {
            None => Ok(schema),
            Some(_) => Err(parser.expected("the end")),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Error {
        error!(
            "expected {what} at column {} of `{}`",
            self.offset + 1,
            self.text
        )
    }

    fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        while self.offset < bytes.len() && bytes[self.offset] == b' ' {
            self.offset += 1;
        }
        bytes.get(self.offset).copied()
    }

    fn eat(&mut self, token: &str) -> bool {
        let found =
            self.peek() == Some(token.as_bytes()[0]) && self.text[self.offset..].starts_with(token);
        if found {
            self.offset += token.len();
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{token}`"))),
        }
    }

    /// A run of letters, digits, underscores and the `extra` characters; perhaps empty.
    fn word(&mut self, extra: &[u8]) -> &'a str {
        self.peek();
        let (bytes, start) = (self.text.as_bytes(), self.offset);
        while self.offset < bytes.len() {
            match bytes[self.offset] {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => {}
                other if extra.contains(&other) => {}
                _ => break,
            }
            self.offset += 1;
        }
        &self.text[start..self.offset]
    }

    fn name(&mut self, what: &str, extra: &[u8]) -> Result<String> {
        match self.word(extra) {
            "" => Err(self.expected(what)),
            word => Ok(word.into()),
        }
    }

    /// Items separated by commas, up to and including `close`.
    fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn schema(&mut self) -> Result<Schema> {
        let namespace = self.name("a namespace", b"")?;
        self.expect("::")?;
        let base = self.name("an op name", b"")?;
        let overload = match self.eat(".") {
            true => self.name("an overload name", b"")?,
            false => String::new(),
        };

        self.expect("(")?;
        let (mut arguments, mut varargs, mut keyword_only) = (Vec::new(), false, false);
        self.list(")", |parser| {
            if parser.eat("*") {
                keyword_only = true;
            } else if parser.eat("...") {
                varargs = true;
            } else {
                arguments.push(parser.argument(keyword_only)?);
            }
            Ok(())
        })?;

        self.expect("->")?;
        let varreturns = self.eat("...");
        let returns = if varreturns {
            Vec::new()
        } else if self.eat("(") {
            self.list(")", Self::result)?
        } else {
            vec![self.result()?]
        };
        Ok(Schema {
            namespace,
            base,
            overload,
            arguments,
            returns,
            varargs,
            varreturns,
        })
    }

    fn argument(&mut self, keyword_only: bool) -> Result<Argument> {
        let ty = self.ty(0)?;
        let name = self.name("an argument name", b"")?;
        let default = self.eat("=").then(|| self.literal(0)).transpose()?;
        Ok(Argument {
            name,
            ty,
            default,
            keyword_only,
        })
    }

    fn result(&mut self) -> Result<Argument> {
        let ty = self.ty(0)?;
        Ok(Argument {
            name: self.word(b"").into(),
            ty,
            default: None,
            keyword_only: false,
        })
    }

    fn ty(&mut self, depth: usize) -> Result<Type> {
        let mut kind = if depth > MAX_NESTING {
            return Err(self.expected("a less deeply nested type"));
        } else if self.eat("(") {
            TypeKind::Tuple(self.list(")", |parser| parser.ty(depth + 1))?)
        } else {
            let name = self.name("a type", b".")?;
            if GENERICS.contains(&name.as_str()) && self.eat("(") {
                TypeKind::Generic(name, self.list(")", |parser| parser.ty(depth + 1))?)
            } else {
                TypeKind::Named(name)
            }
        };
        for _ in 0..MAX_NESTING {
            let alias = self.eat("(").then(|| self.alias()).transpose()?;
            let ty = Type { kind, alias };
            kind = if self.eat("?") {
                TypeKind::Optional(Box::new(ty))
            } else if self.eat("[") {
                let length = match self.word(b"") {
                    "" => None,
                    digits => Some(
                        digits
                            .parse::<u8>()
                            .map_err(|_| self.expected("a length below 256"))?
                            .into(),
                    ),
                };
                self.expect("]")?;
                TypeKind::List(Box::new(ty), length)
            } else {
                return Ok(ty);
            };
        }
        Err(self.expected("a less deeply nested type"))
    }

    /// PyTorch names the set of a bare `Tensor!` `$0`, `$1`, ….
    fn alias(&mut self) -> Result<Alias> {
        let set = self.word(b"*|$").into();
        let write = self.eat("!");
        let after = self.eat("->").then(|| self.word(b"*|$").into());
        self.expect(")")?;
        Ok(Alias { set, write, after })
    }

    fn literal(&mut self, depth: usize) -> Result<Literal> {
        if depth < MAX_NESTING && self.eat("[") {
            return Ok(Literal::List(
                self.list("]", |parser| parser.literal(depth + 1))?,
            ));
        }
        if self.eat("\"") {
            return self.string().map(Literal::Str);
        }
        let word = self.name("a default value", b".+-:")?;
        Ok(match (word.as_str(), word.parse(), word.parse()) {
            ("None", ..) => Literal::None,
            ("True", ..) => Literal::Bool(true),
            ("False", ..) => Literal::Bool(false),
            (_, Ok(int), _) => Literal::Int(int),
            (_, _, Ok(float)) => Literal::Float(float, word),
            _ => Literal::Word(word),
        })
    }

    /// The rest of a string whose opening quote has been read.
    fn string(&mut self) -> Result<String> {
        let mut value = String::new();
        let mut characters = self.text[self.offset..].char_indices();
        while let Some((index, character)) = characters.next() {
            match character {
                '"' => {
                    self.offset += index + 1;
                    return Ok(value);
                }
                '\\' => {
                    let letter = characters.next().map(|(_, letter)| letter);
                    let escape = super::print::ESCAPES
                        .iter()
                        .find(|escape| Some(escape.1) == letter);
                    value.push(
                        escape
                            .ok_or_else(|| self.expected("a string with simple escapes"))?
                            .0,
                    );
                }
                _ => value.push(character),
            }
        }
        Err(self.expected("a closing quote"))
    }
}
