//! Answers each line of standard input with the likeliest tokens, as they come.
//!
//! ```sh
//! python export.py --quantize int8
//! cargo run --release -- model
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use minijinja::{Environment, Value, context};
use opsmith_runtime::{Input, LoadOptions, Model, Session};
use serde::{Deserialize, Serialize};
use tokenizers::Tokenizer;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// A reply that has not ended by then is cut off.
const MOST_TOKENS: usize = 256;

/// What `export.py` writes to `chat.json`.
#[derive(Deserialize)]
struct Settings {
    template: String,
    special_tokens: BTreeMap<String, Value>,
    stop: Vec<i64>,
}

#[derive(Serialize)]
struct Message {
    role: &'static str,
    content: String,
}

/// A session, and the tokens that its cache holds.
struct Conversation {
    session: Session,
    cached: Vec<i64>,
}

impl Conversation {
    /// The likeliest token after `tokens`, of which only those that the cache lacks are computed.
    fn next(&mut self, tokens: &[i64]) -> Outcome<i64> {
        let (_, before) = tokens.split_last().ok_or("the prompt has no tokens")?;
        let pairs = self.cached.iter().zip(before);
        let kept = pairs.take_while(|(old, new)| old == new).count();
        let (new, start) = (&tokens[kept..], [kept as i64]);
        let inputs = [
            Input::from_slice(&[1, new.len()], new)?,
            Input::from_slice(&[], &start)?,
        ];
        let outputs = self.session.call("decode", inputs)?;
        self.cached = tokens.to_vec();
        let logits = (0..).zip(outputs[0].values::<f32>()?);
        let best = logits.max_by(|a, b| a.1.total_cmp(b.1));
        Ok(best.ok_or("the model has no vocabulary")?.0)
    }
}

fn read(path: &Path) -> Outcome<Vec<u8>> {
    Ok(fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?)
}

fn chat() -> Outcome<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: chat FOLDER")?);
    let settings: Settings = serde_json::from_slice(&read(&folder.join("chat.json"))?)?;
    let tokenizer = Tokenizer::from_bytes(read(&folder.join("tokenizer.json"))?)?;
    // SAFETY: whoever runs this program vouches that opsmith wrote the library.
    let model = unsafe { Model::load(folder.join("libmodel.so"), &LoadOptions::new()) }?;

    // As transformers renders it.
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    let template = templates.template_from_str(&settings.template)?;

    let (session, cached) = (model.session()?, Vec::new());
    let (mut conversation, mut messages) = (Conversation { session, cached }, Vec::new());
    let mut out = io::stdout();
    for line in io::stdin().lines() {
        messages.push(Message {
            role: "user",
            content: line?,
        });
        let special = Value::from_serialize(&settings.special_tokens);
        let prompt =
            template.render(context! { messages, add_generation_prompt => true, ..special })?;
        let prompt = tokenizer.encode(prompt, false)?;
        let mut tokens: Vec<i64> = prompt.get_ids().iter().map(|&id| id.into()).collect();
        let (mut stream, mut content) = (tokenizer.decode_stream(true), String::new());
        for _ in 0..MOST_TOKENS {
            let token = conversation.next(&tokens)?;
            if settings.stop.contains(&token) {
                break;
            }
            tokens.push(token);
            let piece = stream.step(token.try_into()?)?.unwrap_or_default();
            write!(out, "{piece}").and_then(|()| out.flush())?;
            content += &piece;
        }
        writeln!(out)?;
        messages.push(Message {
            role: "assistant",
            content,
        });
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = chat().inspect_err(|error| eprintln!("error: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
