//! The part of Confluent's REST API that weir uses. Each call blocks, and tries each URL once.

use std::cell::Cell;
use std::error::Error;
use std::io::Read;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, StatusCode, Url, blocking, redirect};
use serde::de::DeserializeOwned;
use weir_pipeline::config::SchemaRegistry;
use weir_pipeline::topology::Format;

use crate::document::{Document, MAX_DOCUMENTS};
use crate::drafts;
use crate::registered::{Reference, RegisteredSchema};
use crate::wire::SchemaName;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
/// The most bytes of one answer, and of one schema with all that it refers to.
const MAX_BYTES: usize = 16 << 20;
// The registry's error codes.
const NO_SUBJECT: i64 = 40401;
const NO_VERSION: i64 = 40402;
const NO_SCHEMA: i64 = 40403;

/// A client for one Schema Registry, which may have several servers.
pub struct Client {
    http: blocking::Client,
    servers: Vec<Server>,
    /// The index of the server that answered last.
    current: Cell<usize>,
}

struct Server {
    /// The server's URL, without credentials.
    url: Url,
    credentials: Option<(String, String)>,
}

/// Why a request to the registry failed.
struct RequestError {
    /// The registry's error code, if it gave a 404 itself. A proxy or a wrong URL gives none.
    missing: Option<i64>,
    /// Whether the status was 404, whoever gave it.
    is_not_found: bool,
    reason: String,
}

impl From<RequestError> for String {
    fn from(failure: RequestError) -> Self {
        failure.reason
    }
}

impl Client {
    pub fn new(settings: &SchemaRegistry) -> Result<Self, String> {
        let servers = settings.urls.iter().map(|url| Server::new(url, settings));
        let servers = servers.collect::<Option<_>>().ok_or("`schema_registry.url` is not a URL")?;
        // Neither a proxy nor a redirect's target should see the password.
        let mut http = blocking::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT);
        if let Some(path) = &settings.ca {
            let pem = std::fs::read(path)
                .map_err(|error| format!("cannot read `schema_registry.ca`: {error}"))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            http =
                http.tls_certs_only(roots.ok_or("`schema_registry.ca` holds no PEM certificate")?);
        }
        let http = http.build().map_err(|error| root_cause(&error))?;
        Ok(Self { http, servers, current: Cell::new(0) })
    }

    /// Fetches a schema by its id or GUID. Returns `None` if the registry says that there is no
    /// such schema.
    pub fn schema(&self, name: SchemaName) -> Result<Option<RegisteredSchema>, String> {
        if let Some(draft) = drafts::find(|_, it| it.id().map(SchemaName::Id) == Ok(name)) {
            return Ok(Some(draft));
        }
        let by = if let SchemaName::Id(_) = name { "ids" } else { "guids" };
        match self.call(&["schemas", by, &name.to_string()], None, None) {
            // An older registry lacks the route for GUIDs, which looks like a wrong URL. Asking for
            // an id tells the two apart.
            Err(RequestError { is_not_found: true, .. }) if by == "guids" => {
                self.schema(SchemaName::Id(i32::MAX.unsigned_abs())).map(|_| None)
            }
            answer => optional(answer, &[NO_SCHEMA]),
        }
    }

    pub fn version(&self, subject: &str, version: i64) -> Result<Option<RegisteredSchema>, String> {
        optional(self.any_version(subject, version), &[NO_SUBJECT, NO_VERSION])
    }

    /// Fetches a version even if it has been deleted, since records outlive that.
    fn any_version(&self, subject: &str, version: i64) -> Result<RegisteredSchema, RequestError> {
        if let Some(draft) = drafts::find(|of, it| of == subject && it.version() == Ok(version)) {
            return Ok(draft);
        }
        let path = ["subjects", subject, "versions", &version.to_string()];
        self.call(&path, Some("deleted=true"), None)
    }

    pub fn latest(&self, subject: &str) -> Result<Option<RegisteredSchema>, String> {
        if let Some(draft) = drafts::find(|of, _| of == subject) {
            return Ok(Some(draft));
        }
        let answer = self.call(&["subjects", subject, "versions", "latest"], None, None);
        optional(answer, &[NO_SUBJECT, NO_VERSION])
    }

    /// Fetches all that a schema refers to, and returns those documents followed by its own.
    pub fn documents(&self, entry: &RegisteredSchema) -> Result<Vec<Document>, String> {
        let mut documents = Vec::new();
        self.follow("", entry, 0, &mut documents).map(|()| documents)
    }

    fn follow(
        &self,
        name: &str,
        entry: &RegisteredSchema,
        depth: usize,
        documents: &mut Vec<Document>,
    ) -> Result<(), String> {
        for Reference { name, subject, version } in entry.references.iter().flatten() {
            let bytes: usize = documents.iter().map(|document| document.text.len()).sum();
            if depth + documents.len() >= MAX_DOCUMENTS || bytes > MAX_BYTES {
                return Err(format!("it has more than {MAX_DOCUMENTS} references, or 16 MiB"));
            }
            if documents.iter().all(|document| document.name != *name) {
                let referred = self
                    .any_version(subject, *version)
                    .map_err(|failure| format!("it refers to `{name}`: {}", failure.reason))?;
                self.follow(name, &referred, depth + 1, documents)?;
            }
        }
        documents.push(Document::new(name, &entry.schema));
        Ok(())
    }

    /// Finds or registers the last document as a version of `subject`, and the others under their
    /// own names.
    pub fn identify(
        &self,
        subject: &str,
        format: Format,
        documents: &[Document],
        may_register: bool,
    ) -> Result<RegisteredSchema, String> {
        let mut versions = Vec::new();
        let mut last = None;
        for (index, document) in documents.iter().enumerate() {
            let reference = |&import: &usize| Reference {
                name: documents[import].name.clone(),
                subject: documents[import].name.clone(),
                version: versions[import],
            };
            let references = document.imports.iter().map(reference).collect();
            let entry = RegisteredSchema::new(format, document.text.clone(), references);
            let subject = if index + 1 == documents.len() { subject } else { &document.name };
            let found = self.look_up(subject, &entry, may_register)?;
            versions.push(found.version()?);
            last = Some(found);
        }
        Ok(last.ok_or("there is no schema")?)
    }

    /// Returns the version of `subject` that has this schema, if there is one.
    pub fn find(
        &self,
        subject: &str,
        entry: &RegisteredSchema,
    ) -> Result<Option<RegisteredSchema>, String> {
        let is_same =
            |it: &RegisteredSchema| it.schema == entry.schema && it.references == entry.references;
        if let Some(draft) = drafts::find(|of, it| of == subject && is_same(it)) {
            return Ok(Some(draft));
        }
        // The registry would refuse even to look for a schema that refers to a draft.
        let is_draft =
            |to: &Reference| drafts::find(|_, it| it.version() == Ok(to.version)).is_some();
        if entry.references.iter().flatten().any(is_draft) {
            return Ok(None);
        }
        optional(self.call(&["subjects", subject], None, Some(entry)), &[NO_SUBJECT, NO_SCHEMA])
    }

    /// Finds a schema under `subject`, or else registers it. Looking first means that read-only
    /// credentials are enough once it is registered.
    pub fn look_up(
        &self,
        subject: &str,
        entry: &RegisteredSchema,
        may_register: bool,
    ) -> Result<RegisteredSchema, String> {
        if let Some(found) = self.find(subject, entry)? {
            return Ok(found);
        }
        if !may_register {
            return Err(format!(
                "the subject `{subject}` does not have this schema; register it, or remove \
                 `register: false`"
            ));
        }
        if let Some(draft) = drafts::add(subject, entry) {
            return Ok(draft);
        }
        self.call::<serde::de::IgnoredAny>(&["subjects", subject, "versions"], None, Some(entry))
            .map_err(|failure| format!("cannot register under `{subject}`: {}", failure.reason))?;
        Ok(self
            .find(subject, entry)?
            .ok_or("the registry does not show the schema that it took")?)
    }

    fn call<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<&str>,
        body: Option<&RegisteredSchema>,
    ) -> Result<T, RequestError> {
        let failure = |reason| RequestError { missing: None, is_not_found: false, reason };
        let mut last = Err(String::new());
        for _ in &self.servers {
            let server = &self.servers[self.current.get()];
            let outcome = self.send(server, path, query, body).map(|answer| (server, answer));
            let is_settled =
                outcome.as_ref().is_ok_and(|(_, (status, _))| !status.is_server_error());
            // One server's complaint tells more than another's silence.
            if outcome.is_ok() || last.is_err() {
                last = outcome;
            }
            if is_settled {
                break;
            }
            self.current.set((self.current.get() + 1) % self.servers.len());
        }
        let (server, (status, answer)) =
            last.map_err(|cause| failure(format!("the registry cannot be reached: {cause}")))?;
        if !status.is_success() {
            return Err(server.explain(status, &answer));
        }
        // The parser's own message could quote the answer.
        serde_json::from_slice(&answer).map_err(|_| {
            failure("the answer is not a Schema Registry's; check `schema_registry.url`".into())
        })
    }

    fn send(
        &self,
        server: &Server,
        path: &[&str],
        query: Option<&str>,
        body: Option<&RegisteredSchema>,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let mut url = server.url.clone();
        url.path_segments_mut().map_err(|()| "its URL has no path")?.pop_if_empty().extend(path);
        url.set_query(query);
        let mut request = match body {
            Some(body) => self.http.post(url).header(CONTENT_TYPE, MEDIA_TYPE).json(body),
            None => self.http.get(url),
        };
        if let Some((username, password)) = &server.credentials {
            request = request.basic_auth(username, Some(password));
        }
        let request = request.header(ACCEPT, format!("{MEDIA_TYPE}, application/json"));
        let response = request.send().map_err(|error| root_cause(&error.without_url()))?;
        let status = response.status();
        let mut answer = Vec::new();
        (response.take(MAX_BYTES as u64).read_to_end(&mut answer))
            .map_err(|error| format!("its answer broke off: {}", error.kind()))?;
        Ok((status, answer))
    }
}

impl Server {
    fn new(url: &str, settings: &SchemaRegistry) -> Option<Self> {
        let mut url = Url::parse(url).ok()?;
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let in_url = (!url.username().is_empty())
            .then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())));
        let credentials = settings.credentials.clone().or(in_url);
        url.set_username("").and(url.set_password(None)).ok()?;
        Some(Self { url, credentials })
    }

    fn explain(&self, status: StatusCode, answer: &[u8]) -> RequestError {
        let answer: serde_json::Value = serde_json::from_slice(answer).unwrap_or_default();
        let missing = answer["error_code"].as_i64().filter(|_| status == StatusCode::NOT_FOUND);
        let mut said =
            answer["message"].as_str().unwrap_or_default().replace(char::is_control, " ");
        if let Some((_, password)) = self.credentials.as_ref().filter(|pair| !pair.1.is_empty()) {
            said = said.replace(password, "***");
        }
        let reason = match (status.as_u16(), &self.credentials) {
            (401, None) => "the registry wants credentials (401); set `schema_registry.username` \
                and `password`"
                .into(),
            (401, Some(_)) => "the registry refused the username or password (401)".into(),
            (403, _) => "the registry does not allow this user to do that (403)".into(),
            (300..=399 | 404, _) if !matches!(missing, Some(40400..=40499)) => {
                format!("the server answered {status}; check `schema_registry.url`")
            }
            _ if said.is_empty() => format!("the registry answered {status}"),
            _ => format!("the registry answered {status}: {said:.1000}"),
        };
        RequestError { missing, is_not_found: status == StatusCode::NOT_FOUND, reason }
    }
}

fn optional<T>(answer: Result<T, RequestError>, absent: &[i64]) -> Result<Option<T>, String> {
    match answer {
        Err(RequestError { missing: Some(code), .. }) if absent.contains(&code) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

/// Returns the innermost cause, which says the most: a refused connection, or a certificate that is
/// not trusted.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
