//! The Rust inside an entry: parsed, with `self` renamed, and laid out with its YAML lines.

use std::collections::BTreeSet;

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;

use crate::names::rust_name;

/// The statements of a `pointwise:`, `body:` or `view:` key.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    /// Each laid-out line, with the YAML line of the statement that it belongs to.
    lines: Vec<(String, Option<usize>)>,
    /// Every identifier that may be a variable: no method, field or part of a path.
    words: BTreeSet<String>,
    /// Every path of the form `first::second`, with its line.
    pub paths: Vec<(String, String, usize)>,
}

impl Code {
    /// Parses code that starts on `first_line`. An error is a line and a cause.
    pub fn parse(text: &str, first_line: usize) -> Result<Self, (usize, String)> {
        // An empty span stands for the end of the input.
        let line = |span: proc_macro2::Span| match span.byte_range().end {
            0 => first_line + text.lines().count().saturating_sub(1),
            _ => first_line + span.start().line - 1,
        };
        let tokens: TokenStream = text.parse().map_err(|error: proc_macro2::LexError| {
            (
                line(error.span()),
                "a bracket or a quote is not closed".to_string(),
            )
        })?;
        let mut words = BTreeSet::new();
        let mut statements = syn::Block::parse_within
            .parse2(rename_self(tokens, &mut words))
            .map_err(|error| (line(error.span()), error.to_string()))?;
        if statements.is_empty() {
            return Err((first_line, "the code is empty".into()));
        }

        let mut paths = Paths::default();
        statements
            .iter_mut()
            .for_each(|statement| paths.visit_stmt_mut(statement));
        let paths = paths
            .0
            .iter()
            .map(|(first, second)| {
                (
                    first.unraw().to_string(),
                    second.unraw().to_string(),
                    line(first.span()),
                )
            })
            .collect();

        let mut lines = Vec::new();
        let last = statements.len() - 1;
        for (index, statement) in statements.into_iter().enumerate() {
            let source_line = line(statement.span());
            let text = lay_out(statement, index == last);
            // A comment after a line that ends inside a string would become part of the string.
            let safe = !text.lines().any(|line| {
                line.replace("\\\\", "")
                    .replace("\\\"", "")
                    .matches('"')
                    .count()
                    % 2
                    == 1
            });
            lines.extend(
                text.lines()
                    .map(|line| (line.to_string(), safe.then_some(source_line))),
            );
        }
        Ok(Self {
            lines,
            words,
            paths,
        })
    }

    /// Whether the code names this schema argument.
    pub fn mentions(&self, argument: &str) -> bool {
        self.words.contains(argument)
    }

    /// The code, indented once, with each line's place in a comment that rustc's errors will show.
    pub fn with_markers(&self, file: &str, op: &str) -> String {
        let marked = |(text, line): &(String, Option<usize>)| match line {
            Some(line) => format!("{text} // {file}:{line}: {op}\n"),
            None => format!("{text}\n"),
        };
        self.lines.iter().map(marked).collect()
    }
}

/// Collects the paths that have two segments, as calls of other ops do.
#[derive(Default)]
struct Paths(Vec<(Ident, Ident)>);

impl VisitMut for Paths {
    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        if path.segments.len() == 2 {
            self.0.push((
                path.segments[0].ident.clone(),
                path.segments[1].ident.clone(),
            ));
        }
    }
}

/// Works on tokens rather than on the syntax tree, so that it reaches into macro calls.
fn rename_self(tokens: TokenStream, words: &mut BTreeSet<String>) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mark = |position: usize| match tokens.get(position) {
        Some(TokenTree::Punct(punct)) => punct.as_char(),
        _ => ' ',
    };
    let is_member = |position: usize| {
        let before = [2, 1].map(|back| position.checked_sub(back).map_or(' ', mark));
        let is_path = [before, [1, 2].map(|ahead| mark(position + ahead))].contains(&[':'; 2]);
        is_path || (before[1] == '.' && before[0] != '.')
    };
    let rename = |(position, token)| match token {
        TokenTree::Ident(ident) => {
            if !is_member(position) {
                words.insert(ident.to_string().trim_start_matches("r#").into());
            }
            TokenTree::Ident(if ident == "self" {
                Ident::new(&rust_name("self"), ident.span())
            } else {
                ident
            })
        }
        TokenTree::Group(group) => {
            let mut renamed = Group::new(group.delimiter(), rename_self(group.stream(), words));
            renamed.set_span(group.span());
            TokenTree::Group(renamed)
        }
        TokenTree::Literal(literal) => {
            // Format strings capture variables: `"{dim} is too large"`.
            let text = literal.to_string();
            let captured = text
                .split('{')
                .skip(1)
                .filter_map(|rest| rest.split(['}', ':']).next());
            words.extend(captured.map(String::from));
            TokenTree::Literal(literal)
        }
        other => other,
    };
    tokens.iter().cloned().enumerate().map(rename).collect()
}

/// One statement as prettyplease lays it out in a function.
fn lay_out(statement: syn::Stmt, is_last: bool) -> String {
    let unformatted = statement.to_token_stream();
    let mut function: syn::ItemFn = syn::parse_quote!(
        fn entry() {}
    );
    function.block.stmts.push(statement);
    // prettyplease treats a block's last statement as its value.
    if !is_last {
        function.block.stmts.push(syn::parse_quote!(next;));
    }
    let text = prettyplease::unparse(&syn::File {
        shebang: None,
        attrs: Vec::new(),
        items: vec![function.into()],
    });
    let end = if is_last { "}\n" } else { "    next;\n}\n" };
    let inner = text
        .strip_prefix("fn entry() {\n")
        .and_then(|rest| rest.strip_suffix(end));
    inner.map_or_else(|| unformatted.to_string(), String::from)
}
