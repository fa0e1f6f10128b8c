//! `/openapi.json` describes what the routes really answer.

use serde_json::{Value, json};
use weir_test_support::{Record, wait_for, wait_until};

use super::{app, caught, start_tap};
use crate::app::query;
use crate::queries::subscriber::Subscriber;

/// The published schemas leave room for later fields. Here, an undescribed one is a mistake.
fn close(schema: &mut Value) {
    if schema.get("required").is_some_and(Value::is_array) {
        schema["additionalProperties"] = false.into();
    }
    schema.as_object_mut().into_iter().flat_map(|members| members.values_mut()).for_each(close);
}

#[track_caller]
fn assert_fits(document: &Value, reference: &str, answer: &Value) {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("file:///openapi.json", document.clone()).unwrap();
    let schema = compiler.compile(&format!("file:///openapi.json{reference}"), &mut schemas);
    if let Err(error) = schemas.validate(answer, schema.unwrap()) {
        panic!("{answer} does not fit {reference}: {error:#}");
    }
}

#[test]
fn every_route_answers_as_described() {
    let app = app(1);
    let instance = app.start();
    let mut document = query(&instance, "/openapi.json");
    close(&mut document["components"]["schemas"]);
    let tap = start_tap(&instance, &["secondly", "--limit", "4", "--json"]);
    app.send_to(&app.input, [5000, 200].map(|time| Record::new("k", "{}").at(time)));
    for event in caught(tap) {
        assert_fits(&document, "#/components/schemas/TapEvent", &event);
    }
    wait_until("the row", || instance.get("/v1/stores/counts/keys/k").status == 200);

    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 21);
    wait_until("some history", || instance.get("/v1/health").json()["lag"].is_number());
    for (path, item) in paths {
        let parameters = item["get"]["parameters"].as_array().unwrap();
        for reference in parameters.iter().map(|it| it["$ref"].as_str().unwrap()) {
            assert!(document.pointer(&reference[1..]).is_some(), "{reference} is missing");
        }
        let store = if path.ends_with("{key}") { "counts" } else { "secondly" };
        let url = path.replace("{store}", store).replace("{key}", "k").replace("{number}", "1");
        let content = &item["get"]["responses"]["200"]["content"];
        if path.ends_with("/tap") {
            let answer = instance.get(&url.replace("{node}", "none"));
            assert_eq!(answer.json()["error"]["code"], "no_such_node");
            continue;
        } else if let Some(path) =
            url.strip_prefix("/v1/stores/").filter(|it| it.ends_with("/watch"))
        {
            let event = Subscriber::new(instance.address(), path).next().unwrap();
            assert!(event.name.is_empty() && content.get("text/event-stream").is_some());
            assert_fits(&document, "#/components/schemas/WatchEvent", &event.data);
            continue;
        }
        let url = url.replace("{node}/tap/batch", "events/tap/batch?reader=test");
        let answer = wait_for(&url, || {
            let answer = instance.get(&url);
            let is_empty = answer.body == r#"{"items":[]}"#;
            app.send_to(&app.input, is_empty.then(|| Record::new("k", "{}").at(5000)));
            (!is_empty).then_some(answer)
        });
        let (media_type, described) = content.as_object().unwrap().iter().next().unwrap();
        let is_that_type = answer.headers["content-type"].to_str().unwrap().starts_with(media_type);
        assert!(answer.status == 200 && is_that_type, "{url}: {answer:?}");
        if let Some(reference) = described["schema"]["$ref"].as_str() {
            assert_fits(&document, reference, &answer.json());
            assert_ne!(answer.json()["items"], json!([]), "{url} shows no item's shape");
        }
    }
    for url in ["/v1/stores/counts/keys/nobody", "/v1/stores/none/keys", "/nowhere"] {
        assert_fits(&document, "#/components/schemas/Problem", &instance.get(url).json());
    }
}
