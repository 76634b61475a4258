//! The words of a failed check, with the sizes that the call found under the user's names for them.

use indexmap::{IndexMap, IndexSet};
use opsmith_runtime::abi::{Message, Piece, Status};
use rustc_hash::FxHashMap;

use crate::loops::{ASSUMED, Atom, Element, Graph, InputSymbol, Node, Operation, SymInt, Symbol};

/// How many sizes a message lists, and how many symbols it looks through for them.
const MAX_LISTED: usize = 12;
const MAX_SEARCHED: usize = 64;
const MAX_FORMULA_BYTES: usize = 80;

/// The sizes that a call notes in `%symbols`, in order: the inputs' symbols, then the extents.
pub(crate) fn noted_symbols(graph: &Graph) -> IndexSet<Symbol> {
    let extent = |node: &Node| match node.operation {
        Operation::Extent { symbol, .. } => Some(symbol),
        _ => None,
    };
    let inputs = graph.symbols.iter().map(|source| source.symbol);
    (inputs.chain(graph.all_nodes().into_iter().filter_map(extent))).collect()
}

/// Whether `name` is `prefix` and then digits.
fn is_numbered(name: &str, prefix: impl Fn(char) -> bool, radix: u32) -> bool {
    let digits = name.split_once(prefix).map_or("", |(_, digits)| digits);
    !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix))
}

/// Whether a symbol has the name that `torch.export` made up for it, such as `s77`.
fn is_made_up(symbol: Symbol) -> bool {
    symbol.name().starts_with('s') && is_numbered(symbol.name(), |first| first == 's', 10)
}

/// Whether the model's author chose this name, as for an ONNX `dim_param`.
fn is_chosen(symbol: Symbol) -> bool {
    let name = symbol.name();
    !is_made_up(symbol) && !name.contains(".shape[") && !name.contains(".size(")
}

/// `text` in words that may be symbols, and single other characters.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_part = |character: char| character.is_alphanumeric() || "_#".contains(character);
    text.split_inclusive(move |it| !is_part(it))
        .flat_map(move |piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches(|it| !is_part(it)).len());
            [word, end]
        })
}

/// `text` with `…` for each formula that is too long for anyone to read.
fn abridged(text: &str) -> String {
    let (mut short, mut rest) = (String::new(), text);
    while let Some(open) = rest.find('(') {
        let calls = |name: &&str| rest[..open].ends_with(name);
        let name = ["floordiv", "mod", "min", "max"].into_iter().find(calls);
        let mut depth = 0;
        let is_last = |byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        };
        let length = |name| {
            let length = rest[open..].bytes().position(is_last);
            Some((name, length.map_or(rest.len() - open, |last| last + 1)))
        };
        rest = match name.and_then(length) {
            Some((name, length)) if length > MAX_FORMULA_BYTES => {
                short.extend([&rest[..open - str::len(name)], "…"]);
                &rest[open + length..]
            }
            _ => {
                short += &rest[..=open];
                &rest[open + 1..]
            }
        };
    }
    short + rest
}

/// The messages about one graph.
pub(crate) struct Explainer<'a> {
    graph: &'a Graph,
    sources: FxHashMap<Symbol, &'a InputSymbol>,
    /// Each extent with its node and its value, in the order of the notes.
    extents: IndexMap<Symbol, (&'a Node, Element)>,
    /// `None` where two symbols have one name.
    by_name: FxHashMap<&'static str, Option<Symbol>>,
}

/// What each check inside a graph says.
pub(crate) struct Explanations {
    by_text: FxHashMap<String, Message>,
    /// For a failure that no check of the graph's stands for.
    dynamic_sizes: Message,
}

impl Explanations {
    /// The message for what an emitter calls `text`.
    pub(crate) fn of(&self, text: &str) -> Message {
        self.by_text.get(text).cloned().unwrap_or_else(|| {
            let mut message = Message::new(text);
            message
                .pieces
                .extend(self.dynamic_sizes.pieces.iter().cloned());
            message
        })
    }
}

impl<'a> Explainer<'a> {
    pub(crate) fn new(graph: &'a Graph) -> Self {
        let extent = |node: &'a Node| match node.operation {
            Operation::Extent { symbol, value } => Some((symbol, (node, value))),
            _ => None,
        };
        let mut by_name = FxHashMap::default();
        for symbol in noted_symbols(graph) {
            (by_name.entry(symbol.name()).and_modify(|old| *old = None)).or_insert(Some(symbol));
        }
        Self {
            graph,
            sources: graph.symbols.iter().map(|it| (it.symbol, it)).collect(),
            extents: graph.all_nodes().into_iter().filter_map(extent).collect(),
            by_name,
        }
    }

    fn input_name(&self, input: usize) -> impl std::fmt::Display {
        self.graph.inputs[input].name.escape_debug()
    }

    /// `dimension 0`, with the name that the model gives it if there is one.
    fn dimension(&self, input: usize, axis: usize) -> String {
        let refined = self.graph.tensors[self.graph.inputs[input].tensor].shape;
        match self.graph.declared.get(input).unwrap_or(&refined)[axis].as_atom() {
            Some(Atom::Symbol(symbol)) if is_chosen(symbol) => {
                format!("dimension {axis} (`{}`)", symbol.name().escape_debug())
            }
            _ => format!("dimension {axis}"),
        }
    }

    fn place(&self, source: &InputSymbol) -> String {
        let dimension = self.dimension(source.input, source.axis);
        format!("{dimension} of input `{}`", self.input_name(source.input))
    }

    /// `x.shape[0]`.
    fn spelling(&self, source: &InputSymbol) -> String {
        format!("{}.shape[{}]", self.input_name(source.input), source.axis)
    }

    /// Adds `text`, without the names that mean nothing to a user. Notes the symbols that it had.
    fn translate(&self, text: &str, message: &mut Message, met: &mut IndexSet<Symbol>) {
        let find = |word: &str| self.by_name.get(word).copied().flatten();
        met.extend(words(text).filter_map(find));
        for word in words(&abridged(text)) {
            let symbol = find(word);
            if let Some(position) = symbol.and_then(|it| self.extents.get_index_of(&it)) {
                message
                    .pieces
                    .push(Piece::Note(self.sources.len() + position));
            } else if let Some(symbol) = symbol.filter(|&it| is_made_up(it)) {
                let source = self.sources[&symbol];
                let mut value = self.spelling(source);
                if source.offset != 0 {
                    let sign = if source.offset < 0 { '+' } else { '-' };
                    value = format!("({value} {sign} {})", source.offset.unsigned_abs());
                }
                if source.scale != 1 {
                    value = format!("({value}/{})", source.scale);
                }
                message.say(value);
            } else if symbol.is_none()
                && !word.starts_with('#')
                && is_numbered(word, |it| it == '#', 16)
            {
                message.say("?");
            } else {
                message.say(word);
            }
        }
    }

    /// Adds `, where x.shape[0] is 4 and …` for `symbols`, or for those that they are made from.
    fn give_values(&self, mut symbols: IndexSet<Symbol>, message: &mut Message) {
        let (mut listed, mut next) = (0, 0);
        while let Some(&symbol) = symbols.get_index(next) {
            if listed == MAX_LISTED || next == MAX_SEARCHED {
                return message.say(if listed == 0 { "" } else { " and …" });
            }
            next += 1;
            let (what, value) = match (self.sources.get(&symbol), self.extents.get_full(&symbol)) {
                (Some(&source @ &InputSymbol { input, axis, .. }), _) => {
                    let what = match (is_chosen(symbol), source.scale, source.offset) {
                        (false, ..) => self.spelling(source),
                        (true, 1, 0) => self.place(source),
                        _ => format!("{} ({})", self.place(source), size_at(source)),
                    };
                    (what, Piece::Size { input, axis })
                }
                (_, Some((_, _, (node, value)))) if node.origin.op.is_empty() => {
                    symbols.extend(value.uses().symbols);
                    continue;
                }
                (_, Some((position, _, (node, _)))) => {
                    let what = format!("the size from {}", node.origin.describe(""));
                    (what, Piece::Note(self.sources.len() + position))
                }
                _ => continue,
            };
            let joint = if listed == 0 { ", where" } else { " and" };
            message.say(format!("{joint} {what} is "));
            message.pieces.push(value);
            listed += 1;
        }
    }

    pub(crate) fn checks(&self) -> Explanations {
        // Checks with one text have one status, so it tells of them all.
        let mut groups: FxHashMap<_, (Message, IndexSet<Symbol>)> = FxHashMap::default();
        for node in self.graph.all_nodes() {
            if let Operation::Check {
                condition,
                message: cause,
                ..
            } = &node.operation
            {
                let first = || {
                    let (mut message, mut met) =
                        (Message::new(node.origin.describe("")), IndexSet::new());
                    if !cause.is_empty() && node.origin.describe(cause) != *cause {
                        message.say(": ");
                    }
                    self.translate(cause, &mut message, &mut met);
                    if cause.contains(ASSUMED) {
                        message.status = Status::OtherInputs;
                    }
                    (message, met)
                };
                let (_, met) = groups
                    .entry(node.origin.describe(cause))
                    .or_insert_with(first);
                met.extend(condition.uses().symbols);
            }
        }
        let finish = |(text, (mut message, met))| {
            self.give_values(met, &mut message);
            (text, message)
        };
        let mut dynamic_sizes = Message::default();
        let symbols = self.graph.symbols.iter().map(|source| source.symbol);
        self.give_values(symbols.collect(), &mut dynamic_sizes);
        Explanations {
            by_text: groups.into_iter().map(finish).collect(),
            dynamic_sizes,
        }
    }

    /// The start of a refusal of `input`.
    pub(crate) fn refusal(&self, input: usize, cause: &str) -> Message {
        Message::new(format!("input `{}`: {cause}", self.input_name(input)))
    }

    /// Adds the types of `inputs`, whose dtypes and ranks are right. The first is at fault.
    fn give_shapes(&self, inputs: IndexSet<usize>, message: &mut Message) {
        for (position, input) in inputs.into_iter().take(MAX_LISTED).enumerate() {
            let ty = self.graph.tensors[self.graph.inputs[input].tensor];
            message.say(match position {
                0 => format!(", but it is {}", ty.dtype),
                _ => format!(" and `{}` is {}", self.input_name(input), ty.dtype),
            });
            message.list((0..ty.shape.len()).map(|axis| Piece::Size { input, axis }));
        }
    }

    /// For when the dimension that defines a symbol is out of its range.
    pub(crate) fn range(&self, source: &InputSymbol) -> Message {
        let range = size_at(source).range();
        let allowed = match range.max < SymInt::MAX_SIZE.into() {
            true => format!("between {} and {}", range.min.max(0), range.max),
            false => format!("at least {}, and below 2^48", range.min.max(0)),
        };
        let dimension = self.dimension(source.input, source.axis);
        let mut message = self.refusal(source.input, &format!("{dimension} must be {allowed}"));
        self.give_shapes([source.input].into(), &mut message);
        message
    }

    /// For when a dimension of an input differs from its formula.
    pub(crate) fn size(&self, input: usize, axis: usize) -> Message {
        let formula = self.graph.tensors[self.graph.inputs[input].tensor].shape[axis];
        let symbols = Element::from(formula).uses().symbols;
        let sources: Vec<_> = symbols
            .iter()
            .filter_map(|it| self.sources.get(it).copied())
            .collect();
        let mut message = self.refusal(input, &format!("{} must ", self.dimension(input, axis)));
        match sources[..] {
            [source] if (source.input, source.axis) == (input, axis) => {
                let form = match is_chosen(source.symbol) {
                    true => formula,
                    false => SymInt::symbol("n", 0, 1 << 32) * source.scale + source.offset,
                };
                message.say(format!("have the form {form}"));
            }
            [source] if size_at(source) == formula => {
                message.say(format!("equal {}", self.place(source)))
            }
            _ => {
                self.translate(&format!("be {formula}"), &mut message, &mut IndexSet::new());
                for (position, source) in
                    sources.iter().filter(|it| is_chosen(it.symbol)).enumerate()
                {
                    let joint = if position == 0 { ", where" } else { " and" };
                    message.say(format!(
                        "{joint} {} is {}",
                        size_at(source),
                        self.place(source)
                    ));
                }
            }
        }
        let inputs = [input].into_iter().chain(sources.iter().map(|it| it.input));
        self.give_shapes(inputs.collect(), &mut message);
        message
    }
}

/// The size of the dimension that defines a symbol.
fn size_at(source: &InputSymbol) -> SymInt {
    SymInt::from(source.symbol) * source.scale + source.offset
}
