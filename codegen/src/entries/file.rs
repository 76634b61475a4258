//! Reads one YAML file of entries, keeping the line of every key.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};

use crate::error::{Result, bail};
use crate::files::read_text;

/// An entry's keys, as written. docs/adding-an-op.md explains them.
#[derive(Debug, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "keys such as `pointwise:` or `body:`"
)]
pub(crate) struct Fields {
    pub pointwise: Option<String>,
    pub body: Option<String>,
    pub view: Option<String>,
    pub same_as: Option<String>,
    pub dtype: Option<String>,
    pub promote: Option<Vec<String>>,
    #[serde(default)]
    pub runtime: Vec<String>,
    pub inverse: Option<String>,
    #[serde(default)]
    pub ignores: Vec<String>,
}

/// One top-level key and what is under it.
pub(crate) struct Written<F = Fields> {
    pub key: String,
    pub fields: F,
    pub line: usize,
    /// The entry's text, from its key's line on.
    lines: Vec<String>,
}

impl<F> Written<F> {
    /// The line on which the value of `field` starts.
    pub fn line_of(&self, field: &str) -> usize {
        let found = self.lines.iter().enumerate().find_map(|(offset, line)| {
            let value = line
                .trim_start()
                .strip_prefix(field)?
                .strip_prefix(':')?
                .trim();
            Some(offset + usize::from(value.is_empty() || value.starts_with(['|', '>'])))
        });
        self.line + found.unwrap_or(0)
    }
}

/// Reads the entries at `path`, in order; `shown` is what errors call the file.
pub(crate) fn read<F: DeserializeOwned>(path: &Path, shown: &str) -> Result<Vec<Written<F>>> {
    let text = read_text(path)?;
    let lines: Vec<_> = text.lines().collect();
    // serde_yaml reports positions only with errors, so keys are found by their lack of indentation.
    let is_key =
        |line: &str| !line.is_empty() && !line.starts_with([' ', '\t', '#', ':', '-', '.']);
    let starts: Vec<_> = (0..lines.len())
        .filter(|&index| is_key(lines[index]))
        .collect();
    if text
        .lines()
        .all(|line| line.trim().is_empty() || line.trim_start().starts_with('#'))
    {
        return Ok(Vec::new());
    }

    let pairs = match serde_yaml::Deserializer::from_str(&text).deserialize_map(Pairs(PhantomData))
    {
        Ok(pairs) => pairs,
        Err(cause) => {
            let line = cause.location().map_or(1, |location| location.line());
            let cause = cause.to_string();
            // Syntax errors, unlike those about a value, do not name the key.
            let key = starts
                .iter()
                .rfind(|&&start| start < line)
                .and_then(|&start| lines[start].trim_end().strip_suffix(':'));
            match key
                .map(|key| key.trim_matches(['"', '\'']))
                .filter(|key| !cause.starts_with(key))
            {
                Some(key) => bail!("{shown}:{line}: {key}: {cause}"),
                None => bail!("{shown}:{line}: {cause}"),
            }
        }
    };
    if pairs.len() != starts.len() {
        bail!("{shown}:1: each op must start a line of its own, with its keys indented below it");
    }
    let ends = starts.iter().skip(1).copied().chain([lines.len()]);
    let written =
        pairs
            .into_iter()
            .zip(starts.iter().zip(ends))
            .map(|((key, fields), (&start, end))| Written {
                key,
                fields,
                line: start + 1,
                lines: lines[start..end].iter().map(|&line| line.into()).collect(),
            });
    Ok(written.collect())
}

/// Collects a mapping's pairs in order, repeated keys too, which a map would drop in silence.
struct Pairs<F>(PhantomData<F>);

impl<'de, F: Deserialize<'de>> Visitor<'de> for Pairs<F> {
    type Value = Vec<(String, F)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("op names, each with its entry")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
