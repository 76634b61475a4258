//! The loop IR as text, for people and for tests. Nothing reads it back.

use super::listing::{Listing, commas, symbol_name};
use super::{Graph, Node, Operation, Region, Symbol, TensorId};

pub(crate) fn text(graph: &Graph) -> String {
    let mut listing = Listing::new("// opsmith loops, format 1");
    for source in &graph.symbols {
        listing.line(format_args!("size {}", ranged(source.symbol)));
    }
    for input in &graph.inputs {
        let word = if input.initial.is_some() {
            "state"
        } else {
            "input"
        };
        let declared = declare(&mut listing, graph, &[input.tensor]);
        listing.line(format_args!("{word} {declared} {:?}", input.name));
    }
    for each in &graph.nodes {
        node(&mut listing, graph, each);
    }
    for output in &graph.outputs {
        listing.line(match output.writes {
            Some(input) => format!("write {} to {}", output.tensor, graph.inputs[input].tensor),
            None => format!("output {}", output.tensor),
        });
    }
    listing.finish()
}

fn ranged(symbol: Symbol) -> String {
    format!("{} in {}..={}", symbol_name(symbol), symbol.min, symbol.max)
}

fn declare(listing: &mut Listing, graph: &Graph, tensors: &[TensorId]) -> String {
    commas(tensors.iter().map(|&tensor| {
        let ty = graph.tensors[tensor];
        format!("{tensor}: {}{}", ty.dtype, listing.dims(ty.shape))
    }))
}

fn region(listing: &mut Listing, graph: &Graph, header: String, region: &Region) {
    listing.block(header, |listing| {
        region.nodes.iter().for_each(|it| node(listing, graph, it));
        listing.line(format_args!("yield {}", commas(&region.results)));
    });
}

fn node(listing: &mut Listing, graph: &Graph, node: &Node) {
    let results = declare(listing, graph, &node.results);
    if !node.origin.op.is_empty() {
        listing.line(format_args!("// {}", node.origin.op.escape_debug()));
    }
    match &node.operation {
        Operation::Constant(_) => listing.line(format_args!("{results} = constant")),
        Operation::Map { axes, value } => {
            let header = format!("{results} = map {}", listing.loops(axes));
            listing.block(header, |listing| listing.statement("yield", *value));
        }
        Operation::Reduce(fold) | Operation::Scan(fold) => {
            let is_scan = matches!(node.operation, Operation::Scan(_));
            let word = if is_scan { "scan" } else { "reduce" };
            let header = format!("{results} = {word} {}", listing.loops(&fold.axes));
            listing.block(header, |listing| listing.fold(fold, |_| ()));
        }
        Operation::Scatter(scatter) => {
            let order = if scatter.unique { "any order" } else { "order" };
            let (base, domain) = (scatter.base, listing.loops(&scatter.domain));
            let header = format!("{results} = scatter {base} {domain} in {order}");
            listing.block(header, |listing| {
                if scatter.condition.as_bool() != Some(true) {
                    listing.statement("where", scatter.condition);
                }
                let index = listing.dims(scatter.index);
                listing.statement(format_args!("{index} <-"), scatter.value);
            });
        }
        Operation::Concat { axis, parts } => {
            listing.line(format_args!(
                "{results} = concat {} along {axis}",
                commas(parts)
            ));
        }
        Operation::Extent { symbol, value } => {
            listing.statement(format_args!("size {} =", ranged(*symbol)), *value);
        }
        Operation::Check {
            domain,
            condition,
            message,
        } => {
            let header = format!("check {} {message:?}", listing.loops(domain));
            listing.block(header, |listing| listing.statement("require", *condition));
        }
        Operation::If {
            condition,
            then,
            otherwise,
        } => {
            let header = format!("{results} = if {}", listing.element(*condition));
            region(listing, graph, header, then);
            region(listing, graph, "else".to_owned(), otherwise);
        }
        Operation::Loop(repeat) => {
            let (counter, count) = (symbol_name(repeat.counter), listing.index(repeat.count));
            let pairs = repeat.carried.iter().zip(&repeat.initial);
            let carried = commas(pairs.map(|(carried, first)| format!("{carried} = {first}")));
            let mut header = format!("{results} = loop {counter} < {count} with {carried}");
            if let Some(flag) = repeat.proceed {
                header += &format!(" while {}", repeat.carried[flag]);
            }
            region(listing, graph, header, &repeat.body);
        }
    }
}
