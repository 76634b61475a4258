//! Respells the ops in the generic form, which MLIR parses without knowing them. No line moves.

use opsmith_runtime::{Result, error};

const DIALECT: &str = "tm_tensor.";

/// `text` with its `tm_tensor` ops in the generic form, if it names the dialect.
pub(crate) fn in_generic_form(text: &str) -> Result<Option<String>> {
    let (code, resources) = text.split_at(text.rfind("{-#").unwrap_or(text.len()));
    if !code.contains(DIALECT) {
        return Ok(None);
    }
    let mut scanner = Scanner {
        rest: code,
        written: String::with_capacity(text.len()),
        regions: Vec::new(),
    };
    while !scanner.rest.is_empty() {
        scanner.token().ok_or_else(|| {
            let line = 1 + newlines(&code[..code.len() - scanner.rest.len()]);
            error!("line {line}: cannot read this tm_tensor op")
        })?;
    }
    Ok(Some(scanner.written + resources))
}

fn newlines(text: &str) -> usize {
    text.matches('\n').count()
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || "_.$#%@^!".contains(character)
}

struct Scanner<'t> {
    rest: &'t str,
    written: String,
    /// For each open brace, the type of the op whose region it opens, if that is one of ours.
    regions: Vec<Option<String>>,
}

impl<'t> Scanner<'t> {
    fn take(&mut self, length: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn take_while(&mut self, goes_on: impl Fn(char) -> bool) -> &'t str {
        self.take(self.rest.find(|it| !goes_on(it)).unwrap_or(self.rest.len()))
    }

    /// Whether `start` comes next. The space before it is then skipped.
    fn sees(&mut self, start: &str) -> bool {
        let rest = self.rest.trim_start();
        if rest.starts_with(start) {
            self.rest = rest;
        }
        rest.starts_with(start)
    }

    fn eats(&mut self, start: &str) -> bool {
        self.sees(start) && !self.take(start.len()).is_empty()
    }

    fn word(&mut self) -> &'t str {
        self.take_while(char::is_whitespace);
        self.take_while(is_word)
    }

    /// What is between `open`, which must come next, and the bracket that closes it.
    fn bracketed(&mut self, open: char, close: char) -> Option<&'t str> {
        self.sees(open.encode_utf8(&mut [0; 4])).then_some(())?;
        let mut depth = 0;
        let is_last = |next: char| {
            depth += i32::from(next == open) - i32::from(next == close);
            depth == 0
        };
        let end = self.rest.find(is_last)?;
        Some(&self.take(end + 1)[1..end])
    }

    /// Copies one token, or respells what it starts.
    fn token(&mut self) -> Option<()> {
        let start = self.rest;
        let copied = match start.chars().next()? {
            '"' => {
                let mut is_escaped = false;
                let end = start[1..].find(|next| {
                    let ends = next == '"' && !is_escaped;
                    is_escaped = next == '\\' && !is_escaped;
                    ends
                });
                self.take(end.map_or(start.len(), |end| end + 2))
            }
            '/' if start.starts_with("//") => self.take_while(|next| next != '\n'),
            '{' => {
                self.regions.push(None);
                self.take(1)
            }
            '}' => match (self.take(1), self.regions.pop().flatten()) {
                (_, Some(ty)) => {
                    self.skip_results()?;
                    return self.replace(start, &format!("}}) : {ty}"));
                }
                (brace, None) => brace,
            },
            first if is_word(first) => match self.word() {
                name if name.starts_with(DIALECT) => {
                    let generic = self.operation(name)?;
                    return self.replace(start, &generic);
                }
                other => other,
            },
            other => self.take(other.len_utf8()),
        };
        self.written += copied;
        Some(())
    }

    /// Writes `new` for all that was read since `start`, on as many lines.
    fn replace(&mut self, start: &str, new: &str) -> Option<()> {
        let old = &start[..start.len() - self.rest.len()];
        self.written += new;
        self.written += &"\n".repeat(newlines(old).saturating_sub(newlines(new)));
        Some(())
    }

    /// The results have the types of `outs`.
    fn skip_results(&mut self) -> Option<()> {
        let mut has_more = self.eats("->");
        while has_more {
            self.word();
            self.bracketed('<', '>')?;
            has_more = self.eats(",");
        }
        Some(())
    }

    /// The op up to its region, or all of it if it has none.
    fn operation(&mut self, name: &str) -> Option<String> {
        if name.ends_with(".yield") {
            let value = self.word();
            let ty = self.eats(":").then(|| self.word())?;
            return Some(format!("\"{name}\"({value}) : ({ty}) -> ()"));
        }
        let (mut attributes, mut values, mut types) = (Vec::new(), Vec::new(), Vec::new());
        let results = loop {
            if self.sees("{") {
                attributes.push(self.bracketed('{', '}')?.to_owned());
                continue;
            }
            let (keyword, inside) = (self.word(), self.bracketed('(', ')')?);
            if !["ins", "outs"].contains(&keyword) {
                attributes.push(format!("{keyword} = {inside}"));
                continue;
            }
            let (operands, spelling) = inside.split_once(':')?;
            values.push(operands);
            types.push(spelling);
            if keyword == "outs" {
                break spelling;
            }
        };
        let [attributes, values] = [attributes.join(","), values.join(",")];
        let head = format!("\"{name}\"({values}) <{{{attributes}}}>");
        let ty = format!("({}) -> ({results})", types.join(",")).replace('\n', " ");
        if self.eats("{") {
            self.regions.push(Some(ty));
            return Some(head + " ({");
        }
        self.skip_results()?;
        Some(format!("{head} : {ty}"))
    }
}
