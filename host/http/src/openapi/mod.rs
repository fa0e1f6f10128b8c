//! `/openapi.json`

use axum::Json;
use serde_json::{Map, Value, json};

use crate::problem::Problem;
use crate::routes::{self, Answer, Route};

const COMPONENTS: &str = include_str!("components.json");

pub async fn document() -> Result<Json<Value>, Problem> {
    let components: Value = serde_json::from_str(COMPONENTS).map_err(Problem::failed)?;
    let guarded =
        routes::guarded().into_iter().chain(routes::taps()).map(|route| describe(&route, true));
    let open = routes::probes().into_iter().chain(routes::public());
    let paths: Map<_, _> = guarded.chain(open.map(|route| describe(&route, false))).collect();
    Ok(Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "weir",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Read-only. Any instance answers for the whole application, from committed state.",
        },
        "paths": paths,
        "components": components,
    })))
}

fn describe(route: &Route, is_guarded: bool) -> (String, Value) {
    let refer = |kind: &str, name: &str| json!({ "$ref": format!("#/components/{kind}/{name}") });
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters = (in_path.map(|name| refer("parameters", &format!("path.{name}"))))
        .chain(route.parameters.iter().map(|name| refer("parameters", name)));
    let content = match route.answer {
        Answer::Json(schema) => {
            json!({ "application/json": { "schema": refer("schemas", schema) } })
        }
        Answer::Other(media_type) => json!({ media_type: {} }),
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
