//! Checks a view's `inverse:` against the schemas that it calls, and turns it into a tree.

use quote::ToTokens;
use syn::{Expr, Lit, UnOp};

use crate::emit::table::{float_literal, literal_expression};
use crate::error::{Result, bail, error};
use crate::model::Model;
use crate::registry::closest;
use crate::schema::Schema;

/// A checked expression: how `src/ops/view.rs` spells it, and its type in schema notation.
struct Typed {
    tree: String,
    ty: String,
}

/// The `Inverse` expression for `text`, written for the view op `view`.
pub(super) fn compile(text: &str, view: &Schema, model: &Model) -> Result<String> {
    let expression = syn::parse_str(text).map_err(|cause| error!("{cause}"))?;
    let Typed { tree, ty } = check(&expression, view, model)?;
    if ty != "Tensor" {
        bail!("found {ty}, expected the Tensor that `self` becomes");
    }
    if !tree.contains("Inverse::New") {
        bail!("`new`, the view's new contents, is not used");
    }
    Ok(tree)
}

fn check(expression: &Expr, view: &Schema, model: &Model) -> Result<Typed> {
    let typed = |tree: String, ty: &str| {
        Ok(Typed {
            tree,
            ty: ty.into(),
        })
    };
    match expression {
        Expr::Paren(inner) => check(&inner.expr, view, model),
        Expr::Call(call) => check_call(call, view, model),
        Expr::Lit(literal) => check_literal(&literal.lit, 1),
        Expr::Unary(syn::ExprUnary {
            op: UnOp::Neg(_),
            expr,
            ..
        }) if let Expr::Lit(literal) = &**expr => check_literal(&literal.lit, -1),
        Expr::Array(array) => {
            let items = array
                .elems
                .iter()
                .map(|item| check(item, view, model))
                .collect::<Result<Vec<_>>>()?;
            if let Some(item) = items.iter().find(|item| item.ty != "int") {
                bail!("found {} in a list, expected int", item.ty);
            }
            let trees: Vec<_> = items.into_iter().map(|item| item.tree).collect();
            typed(format!("Inverse::List(&[{}])", trees.join(", ")), "int[]")
        }
        Expr::Path(path) => match path_text(&path.path).as_str() {
            "new" => typed("Inverse::New".into(), "Tensor"),
            "None" => typed("Inverse::Literal(Literal::None)".into(), "None"),
            name => match view.position(name) {
                Some(position) => typed(
                    format!("Inverse::Argument({position})"),
                    &view.arguments[position].ty.plain(),
                ),
                None => bail!(
                    "no argument `{name}`{}",
                    closest(
                        name,
                        view.arguments.iter().map(|argument| argument.name.as_str())
                    )
                ),
            },
        },
        other => bail!(
            "found `{}`, expected a call, an argument, a literal, a list or `new`",
            other.to_token_stream()
        ),
    }
}

fn check_literal(literal: &Lit, sign: i8) -> Result<Typed> {
    let number = |cause: syn::Error| error!("{cause}");
    let (value, ty) = match literal {
        Lit::Int(value) => (
            format!(
                "Literal::Int({})",
                i64::from(sign) * value.base10_parse::<i64>().map_err(number)?
            ),
            "int",
        ),
        Lit::Float(value) => (
            float_literal(f64::from(sign) * value.base10_parse::<f64>().map_err(number)?),
            "float",
        ),
        Lit::Bool(value) if sign > 0 => (format!("Literal::Bool({})", value.value), "bool"),
        Lit::Str(value) if sign > 0 => (format!("Literal::Str({:?})", value.value()), "str"),
        other => bail!(
            "`{}` is not a value that a schema can take",
            other.to_token_stream()
        ),
    };
    Ok(Typed {
        tree: format!("Inverse::Literal({value})"),
        ty: ty.into(),
    })
}

fn check_call(call: &syn::ExprCall, view: &Schema, model: &Model) -> Result<Typed> {
    let Expr::Path(function) = &*call.func else {
        bail!(
            "found `{}`, expected the name of an op",
            call.func.to_token_stream()
        );
    };
    let name = path_text(&function.path);
    let id = model.find_function(&name)?;
    let callee = &model.registry.ops[id].schema;
    let [result] = callee.returns.as_slice() else {
        bail!("`{name}` has {} results, expected 1", callee.returns.len());
    };
    if !model.traits[id].read_only {
        bail!("`{name}` writes an argument; call its functional form");
    }
    if call.args.len() > callee.arguments.len() {
        bail!(
            "found {} arguments, expected at most {}: {callee}",
            call.args.len(),
            callee.arguments.len()
        );
    }

    let mut given = call.args.iter();
    let mut trees = Vec::new();
    for parameter in &callee.arguments {
        let Some(expression) = given.next() else {
            let default = parameter
                .default
                .as_ref()
                .and_then(|default| literal_expression(default, &parameter.ty));
            let default =
                default.ok_or_else(|| error!("`{name}` lacks `{}`: {callee}", parameter.name))?;
            trees.push(format!("Inverse::Literal({default})"));
            continue;
        };
        let Typed { tree, ty } = check(expression, view, model)?;
        if !fits(&ty, &parameter.ty.plain()) {
            bail!(
                "found {ty} for `{}`, expected {}: {callee}",
                parameter.name,
                parameter.ty.plain()
            );
        }
        trees.push(tree);
    }
    Ok(Typed {
        tree: format!("Inverse::Call(OpId({id}), &[{}])", trees.join(", ")),
        ty: result.ty.plain(),
    })
}

/// Whether a value of type `found` may be passed as `wanted`.
fn fits(found: &str, wanted: &str) -> bool {
    const ENUMS: [&str; 3] = ["ScalarType", "Layout", "MemoryFormat"];
    match wanted.strip_suffix('?') {
        Some(inner) => found == "None" || fits(found.trim_end_matches('?'), inner),
        None => {
            found == wanted
                || (found == "int" && ENUMS.contains(&wanted))
                || (wanted == "Scalar" && ["int", "float", "bool"].contains(&found))
                || (wanted == "t[]" && found.ends_with("[]"))
                || found == "t"
        }
    }
}

fn path_text(path: &syn::Path) -> String {
    let segments: Vec<_> = path
        .segments
        .iter()
        .map(|segment| segment.ident.to_string())
        .collect();
    segments.join("::").replace("r#", "")
}
