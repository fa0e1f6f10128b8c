//! Describes the routes in OpenAPI, for `/openapi.json`.

use serde_json::{Map, Value, json};

use crate::problem::Problem;

const COMPONENTS: &str = include_str!("components.json");

/// All that `/openapi.json` says of one route.
pub struct Operation {
    pub path: &'static str,
    pub summary: &'static str,
    /// The names that its query string may have.
    pub parameters: &'static [&'static str],
    pub answer: Content,
}

/// What a route answers with.
#[derive(Clone, Copy)]
pub enum Content {
    /// JSON that fits the schema of this name.
    Json(&'static str),
    /// Something of this media type.
    Other(&'static str),
}

/// Describes the routes that are `guarded` by a token, and those that are `open` to all.
pub fn document(
    guarded: impl Iterator<Item = Operation>,
    open: impl Iterator<Item = Operation>,
) -> Result<Value, Problem> {
    let components: Value = serde_json::from_str(COMPONENTS).map_err(Problem::failed)?;
    let guarded = guarded.map(|route| describe(&route, true));
    let paths: Map<_, _> = guarded.chain(open.map(|route| describe(&route, false))).collect();
    Ok(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "weir",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Read-only. Any instance answers for the whole application, from committed state.",
        },
        "paths": paths,
        "components": components,
    }))
}

fn describe(route: &Operation, is_guarded: bool) -> (String, Value) {
    let refer = |kind: &str, name: &str| json!({ "$ref": format!("#/components/{kind}/{name}") });
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters = (in_path.map(|name| refer("parameters", &format!("path.{name}"))))
        .chain(route.parameters.iter().map(|name| refer("parameters", name)));
    let content = match route.answer {
        Content::Json(schema) => {
            json!({ "application/json": { "schema": refer("schemas", schema) } })
        }
        Content::Other(media_type) => json!({ media_type: {} }),
    };
    let operation = json!({
        "summary": route.summary,
        "parameters": parameters.collect::<Vec<_>>(),
        // The empty alternative is for a pipeline without `http.token`.
        "security": if is_guarded { json!([{ "token": [] }, {}]) } else { json!([]) },
        "responses": {
            "200": { "description": route.summary, "content": content },
            "default": refer("responses", "Problem"),
        },
    });
    (route.path.to_owned(), json!({ "get": operation }))
}
