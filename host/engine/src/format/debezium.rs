//! Takes the keys and rows out of Debezium's change events.

use foldhash::HashMap;
use serde_json::Value;
use weir_pipeline::topology::{Format, TimeUnit};

use super::logical::LogicalType;
use crate::json;
use crate::text::excerpt;

/// Ends each name of a path. No UTF-8 has this byte.
const END: u8 = 0xff;

type Members<'a> = Vec<(&'a [u8], &'a [u8])>;

/// The schema with which a codec has decoded a key or value.
#[derive(Clone, Copy)]
pub(crate) struct Decoded<'a> {
    /// Bytes that differ between any two schemas of a batch.
    pub identity: &'a [u8],
    pub logical_type: &'a dyn Fn(&[String]) -> Option<LogicalType>,
}

/// Unwraps one batch's keys, or its values. It remembers the types of the last schema, which the
/// next record nearly always shares.
#[derive(Default)]
pub(crate) struct Unwrapper {
    /// The text of the wrapper's schema, or else [`Decoded::identity`].
    identity: Vec<u8>,
    wrapper_schema: Option<Value>,
    types: HashMap<Vec<u8>, Option<LogicalType>>,
    /// Where in the event the part that is being written lies.
    path: Vec<u8>,
}

impl Unwrapper {
    /// Appends an event's key in `format`. Returns false if it has none. `json` must be valid.
    pub fn key(
        &mut self,
        json: &[u8],
        decoded: Option<Decoded<'_>>,
        format: Format,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let (key, members) = self.open(json, decoded)?;
        let mut plain = Vec::new();
        match members[..] {
            [(name, column)] => self.write_within(name, column, decoded, &mut plain)?,
            _ => self.write(key, decoded, &mut plain)?,
        }
        super::key_from_json(format, &plain, out)
            .map_err(|cause| format!("it must take the format of its join partner, but {cause}"))
    }

    /// Appends the row that an event leaves. Returns false if it leaves none. `json` must be valid.
    pub fn row(
        &mut self,
        json: &[u8],
        decoded: Option<Decoded<'_>>,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let (envelope, members) = self.open(json, decoded)?;
        // Some versions of Connect wrap a tombstone too.
        if envelope == b"null" {
            return Ok(false);
        }
        let Some(row) = row_after(&members)? else { return Ok(false) };
        self.write_within(br#""after""#, row, decoded, out).map(|()| true)
    }

    /// Returns the unit that Connect's wrapper gives the time at `path` in an event's JSON.
    pub fn time_unit(&mut self, json: &[u8], path: &[String]) -> Option<TimeUnit> {
        self.open(json, None).ok()?;
        LogicalType::in_connect_schema(self.wrapper_schema.as_ref()?, path)?.time_unit()
    }

    /// Takes off any wrapper, and returns the payload with its members.
    fn open<'a>(
        &mut self,
        json: &'a [u8],
        decoded: Option<Decoded<'_>>,
    ) -> Result<(&'a [u8], Members<'a>), String> {
        self.path.clear();
        let json = json.trim_ascii();
        let members = members_of(json)?;
        if let (2, Some(schema), Some(payload)) =
            (members.len(), member(&members, "schema"), member(&members, "payload"))
            && self.adopt_wrapper(schema, payload)
        {
            return Ok((payload, members_of(payload)?));
        }
        let identity = decoded.map_or(&[][..], |it| it.identity);
        if self.wrapper_schema.is_some() || self.identity != identity {
            self.adopt(identity, None);
        }
        Ok((json, members))
    }

    /// Returns false if the two are columns of a key, and only named like a wrapper's members.
    fn adopt_wrapper(&mut self, schema: &[u8], payload: &[u8]) -> bool {
        if schema == b"null" && payload != b"null" && !payload.starts_with(b"{") {
            return false;
        }
        if self.wrapper_schema.is_none() || self.identity != schema {
            let is_schema = |it: &Value| it.is_null() || it["type"].is_string();
            let Some(parsed) = serde_json::from_slice(schema).ok().filter(is_schema) else {
                return false;
            };
            self.adopt(schema, Some(parsed));
        }
        true
    }

    fn adopt(&mut self, identity: &[u8], wrapper_schema: Option<Value>) {
        identity.clone_into(&mut self.identity);
        self.wrapper_schema = wrapper_schema;
        self.types.clear();
    }

    /// Writes the member whose `name`, in quotes, is the next step of the path.
    fn write_within(
        &mut self,
        name: &[u8],
        json: &[u8],
        decoded: Option<Decoded<'_>>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let parent = self.path.len();
        self.path.extend_from_slice(&json::unquote(name).unwrap_or_default());
        self.path.push(END);
        self.write(json, decoded, out)?;
        self.path.truncate(parent);
        Ok(())
    }

    /// Copies JSON, with its decimals as numbers.
    fn write(
        &mut self,
        json: &[u8],
        decoded: Option<Decoded<'_>>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let is_typed = decoded.is_some() || self.wrapper_schema.is_some();
        match json {
            [b'"' | b'{', ..] if is_typed && let Some(logical) = self.type_here(decoded) => {
                let at_path = |cause| format!("field `{}`: {cause}", self.names().join("."));
                logical.write(json, out).map_err(at_path)?;
            }
            [b'{', ..] if is_typed => {
                out.push(b'{');
                for (name, value) in members_of(json)? {
                    out.extend_from_slice(name);
                    out.push(b':');
                    self.write_within(name, value, decoded, out)?;
                    out.push(b',');
                }
                json::close(b'}', out);
            }
            [b'[', ..] if is_typed => {
                out.push(b'[');
                for element in json::elements(json).ok_or_else(json::too_deep)? {
                    // All elements have the type of the first.
                    self.write_within(br#""0""#, element, decoded, out)?;
                    out.push(b',');
                }
                json::close(b']', out);
            }
            _ => out.extend_from_slice(json),
        }
        Ok(())
    }

    fn type_here(&mut self, decoded: Option<Decoded<'_>>) -> Option<LogicalType> {
        if let Some(&known) = self.types.get(&self.path) {
            return known;
        }
        let found = match &self.wrapper_schema {
            Some(schema) => LogicalType::in_connect_schema(schema, &self.names()),
            None => (decoded?.logical_type)(&self.names()),
        };
        self.types.insert(self.path.clone(), found);
        found
    }

    fn names(&self) -> Vec<String> {
        let names = self.path.split_inclusive(|&byte| byte == END);
        names.map(|name| String::from_utf8_lossy(&name[..name.len() - 1]).into()).collect()
    }
}

/// Anything but an object has no members.
fn members_of(json: &[u8]) -> Result<Members<'_>, String> {
    if !json.starts_with(b"{") {
        return Ok(Vec::new());
    }
    json::members(json).ok_or_else(json::too_deep)
}

fn member<'a>(members: &Members<'a>, name: &str) -> Option<&'a [u8]> {
    let is_named = |quoted| json::unquote(quoted).is_some_and(|it| *it == *name.as_bytes());
    members.iter().rfind(|(quoted, _)| is_named(quoted)).map(|&(_, value)| value)
}

/// Returns the row that an envelope leaves, or `None` if it is a deletion.
fn row_after<'a>(envelope: &Members<'a>) -> Result<Option<&'a [u8]>, String> {
    let after = member(envelope, "after");
    // A flattened row may have a column `op` too.
    let is_envelope = after.or(member(envelope, "before")).is_some()
        || member(envelope, "source").is_some_and(|source| source.starts_with(b"{"));
    let Some(op) = member(envelope, "op").filter(|_| is_envelope) else {
        return Err("it is no Debezium change event, which has `op` and `before` or `after`; if \
            the connector flattens its events, as `ExtractNewRecordState` does, remove `unwrap`"
            .into());
    };
    match (op, after) {
        (br#""d""#, _) => Ok(None),
        (br#""c""# | br#""u""# | br#""r""#, Some([b'{', ..])) => Ok(after),
        (br#""c""# | br#""u""# | br#""r""#, Some([b'"', ..])) => {
            Err("its `after` is a string, as MongoDB's connector writes it, and not a row; \
                 flatten the events with `ExtractNewDocumentState`, and remove `unwrap`"
                .into())
        }
        (br#""c""# | br#""u""# | br#""r""#, _) => {
            Err(format!("its `op` is {}, but its `after` holds no row", excerpt(op)))
        }
        (br#""t""#, _) => Err("it tells of a truncated table, but names no rows to delete; to \
            keep those rows, add `t` to the connector's `skipped.operations`"
            .into()),
        _ => Err(format!("its `op` is {}, which is no change to a row", excerpt(op))),
    }
}
