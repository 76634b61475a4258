//! A launch plan as a comment, for those who launch the PTX themselves.

use indexmap::IndexSet;

use crate::back::mlir::scalar::list;
use crate::back::schedule::Place;
use crate::back::schedule::gpu::{Command, GRID_WIDTH, LaunchPlan, THREADS};

/// `numbers` gives the kernel of each launch.
pub(super) fn comment(plan: &LaunchPlan, numbers: &[usize]) -> String {
    let mut lines = vec![
        format!("Blocks have {THREADS} threads. N blocks are a grid of min(N, {GRID_WIDTH}) by ceil(N / {GRID_WIDTH})."),
        "A buffer is five 64-bit parameters: its address twice, 0, its length and 1. A size is one.".to_owned(),
        String::new(),
    ];
    let used: IndexSet<_> = plan
        .launches
        .iter()
        .flat_map(|launch| &launch.buffers)
        .collect();
    for &id in used {
        let buffer = &plan.buffers[id];
        let role = match buffer.place {
            Place::Input(position) => format!("input {position}"),
            Place::Output(position) => format!("output {position}"),
            Place::Constant(_) => "weight".to_owned(),
            _ => format!("workspace of {} elements", buffer.strides().1),
        };
        lines.push(format!("{id}: {}{}, {role}", buffer.dtype, buffer.shape));
    }
    lines.push(String::new());
    lines.extend(commands(plan, numbers, &plan.commands));
    // Names come from the model, and PTX is ASCII.
    let is_unfit = |character: char| character.is_control() || !character.is_ascii();
    let comment = |line: &String| format!("// {}\n", line.replace(is_unfit, "?"));
    lines.iter().map(comment).collect()
}

fn commands(plan: &LaunchPlan, numbers: &[usize], block: &[Command]) -> Vec<String> {
    let nested = |header: String, block| {
        let lines = commands(plan, numbers, block).into_iter();
        std::iter::once(header).chain(lines.map(|line| format!("  {line}")))
    };
    let lines = |command| match command {
        &Command::Reserve { .. } => Vec::new(),
        &Command::Launch(position) => {
            let launch = &plan.launches[position];
            let buffers = launch.buffers.iter().map(ToString::to_string);
            let sizes = launch.symbols.iter().map(|symbol| symbol.name().to_owned());
            let (number, arguments) = (numbers[position], list(buffers.chain(sizes)));
            vec![format!(
                "kernel_{number}({arguments}) on {} blocks",
                launch.groups
            )]
        }
        Command::Bind { symbol, value } => vec![format!("{} = {value:?}", symbol.name())],
        Command::Check { condition, message } => {
            vec![format!("unless {condition:?}, fail: {message}")]
        }
        Command::If {
            condition,
            then,
            otherwise,
        } => nested(format!("if {condition:?}:"), then)
            .chain(nested("else:".to_owned(), otherwise))
            .collect(),
        Command::Loop {
            counter,
            count,
            proceed,
            body,
        } => {
            let header = format!("for {} below {count}, while {proceed:?}:", counter.name());
            nested(header, body).collect()
        }
    };
    block.iter().flat_map(lines).collect()
}
