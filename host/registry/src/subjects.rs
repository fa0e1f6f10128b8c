//! Finds, and if need be registers, the schema that a sink writes a record with.
//!
//! Every error here makes the record wait.

use serde::{Deserialize, Serialize};

use crate::client::Client;
use crate::config::CodecConfig;
use crate::record_type::{self, Certainty, RecordType};
use crate::registered::RegisteredSchema;
use crate::schema::{Deserializer, Schema, Serializer};
use crate::wire::{SchemaId, SchemaName};

/// What a sink asks of the registry before it can write a record.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Request {
    /// Asks for permission to write a record's own bytes, which have this schema and type.
    Copy(SchemaName, Option<String>),
    /// Asks for the source record's own schema, for a key that is encoded anew.
    Own(SchemaName, Option<String>),
    /// Asks for the sink's schema file, or else its subject's latest version.
    Stated {
        of: Option<RecordType>,
        /// The source record's schema. It only makes each new source schema cause a new request,
        /// since the subject has most likely gained a version too.
        after: Option<SchemaName>,
        /// Whether the sink has another schema to try if the subject is missing.
        is_optional: bool,
    },
    /// Asks for a schema that earlier keys were written with.
    Pinned(Pin),
}

/// A schema that keys have been written with. Task records hold it. Unlike an id, a version
/// means the same in a copy of the registry.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pin {
    subject: String,
    version: i64,
    #[serde(rename = "type")]
    type_name: Option<String>,
}

/// The registry's answer to a [`Request`].
pub enum Answer {
    /// The record's own schema is registered for the sink's topic, so its bytes may be copied.
    MayCopy,
    /// The record is to be encoded with this schema.
    Write(Box<SinkSchema>),
    /// The schema lacks the record's type.
    Refused(String),
    /// The subject or the version does not exist.
    Absent,
}

/// A registered schema that a sink writes with.
pub struct SinkSchema {
    pub id: SchemaId,
    pub subject: String,
    pub serializer: Serializer,
    pub deserializer: Deserializer,
    /// The [`Pin`] that names this schema, in JSON.
    pub pin: String,
}

/// Answers the requests of one sink.
pub(super) struct Subjects<'a> {
    pub client: &'a Client,
    pub config: &'a CodecConfig,
}

impl Subjects<'_> {
    pub fn answer(&self, request: &Request) -> Result<Answer, String> {
        match request {
            Request::Copy(schema, name) => {
                self.adopt(*schema, name.as_deref()).map(|_| Answer::MayCopy)
            }
            Request::Own(schema, name) => {
                let (subject, found) = self.adopt(*schema, name.as_deref())?;
                self.target(subject, &found, &self.parse(&found)?, loosely(name).as_ref())
            }
            Request::Stated { of, is_optional, .. } => self.stated(of.as_ref(), *is_optional),
            Request::Pinned(Pin { subject, version, type_name }) => {
                let found = self.client.version(subject, *version)?;
                let Some(found) = found.filter(|it| it.require(self.config.codec.format).is_ok())
                else {
                    return Ok(Answer::Absent);
                };
                self.latest(subject, None)?;
                found.check_writable(None)?;
                let schema = self.parse(&found)?;
                self.target(subject.clone(), &found, &schema, loosely(type_name).as_ref())
            }
        }
    }

    /// Fetches a subject's latest version, and refuses it if it has rules for writing. Those say
    /// what the topic must hold, so they count whichever version is written.
    fn latest(
        &self,
        subject: &str,
        written: Option<&RegisteredSchema>,
    ) -> Result<Option<RegisteredSchema>, String> {
        let latest = self.client.latest(subject)?;
        latest.iter().try_for_each(|latest| latest.check_writable(written))?;
        Ok(latest)
    }

    /// Returns the subject for one of the topic's other types, as under Confluent's
    /// `TopicRecordNameStrategy`. As a version of the topic's own subject, a second type would be
    /// refused as incompatible.
    fn subject_of_type(&self, name: &str) -> String {
        format!("{}-{name}", self.config.topic)
    }

    /// Puts a source record's schema under the sink's topic. Returns its subject and version.
    fn adopt(
        &self,
        schema: SchemaName,
        name: Option<&str>,
    ) -> Result<(String, RegisteredSchema), String> {
        let own = self.client.schema(schema)?.ok_or(format!("schema {schema} is gone"))?;
        let mut subject = self.config.subject();
        if let (Some(latest), Some(name)) = (self.latest(&subject, Some(&own))?, name)
            && !self.may_follow(&own, &latest, name)
            && self.client.find(&subject, &own)?.is_none()
        {
            subject = self.subject_of_type(name);
            self.latest(&subject, Some(&own))?;
        }
        let found = self.client.look_up(&subject, &own, self.config.codec.settings.register)?;
        found.check_writable(Some(&own))?;
        Ok((subject, found))
    }

    /// Whether `own`, for its type `name`, looks like a later version of `latest`.
    fn may_follow(&self, own: &RegisteredSchema, latest: &RegisteredSchema, name: &str) -> bool {
        own.is_union() == latest.is_union()
            && (own.is_union() || self.parse(latest).is_ok_and(|it| it.has_type(name)))
    }

    fn stated(&self, of: Option<&RecordType>, is_optional: bool) -> Result<Answer, String> {
        let CodecConfig { codec, file, .. } = self.config;
        let subject = self.config.subject();
        let latest = self.latest(&subject, None)?;
        if let Some(file) = file {
            let format = codec.format;
            let may_register = codec.settings.register;
            let found = self.client.identify(&subject, format, &file.documents, may_register)?;
            found.check_writable(None)?;
            return self.target(subject, &found, &file.schema, of);
        }
        let latest = latest.map(|entry| self.parse(&entry).map(|it| (entry, it))).transpose()?;
        if let Some(RecordType { name, .. }) = of
            && (self.config.is_open() && !self.config.is_key())
            && !latest.as_ref().is_some_and(|(_, schema)| schema.has_type(name))
            && let Some(entry) = self.latest(&self.subject_of_type(name), None)?
        {
            return self.target(self.subject_of_type(name), &entry, &self.parse(&entry)?, of);
        }
        match latest {
            Some((entry, schema)) => self.target(subject, &entry, &schema, of),
            None if is_optional => Ok(Answer::Absent),
            None => Err(format!(
                "the registry has no such subject; register a schema under it, or give `to` a \
                 `{}_format` with a `schema` file or another `subject`",
                codec.part.name()
            )),
        }
    }

    fn parse(&self, entry: &RegisteredSchema) -> Result<Schema, String> {
        let format = self.config.codec.format;
        let settings = &self.config.codec.settings;
        entry.require(format).map_err(|complaint| format!("its schema {complaint}"))?;
        Schema::parse(format, &self.client.documents(entry)?, settings.message.as_deref())
            .map_err(|cause| format!("weir cannot use its schema: {cause}"))
    }

    fn target(
        &self,
        subject: String,
        found: &RegisteredSchema,
        schema: &Schema,
        of: Option<&RecordType>,
    ) -> Result<Answer, String> {
        let id = found.id()?;
        let version = found.version()?;
        // A schema that no record could be written with is not the record's fault.
        Serializer::new(schema, self.config.is_key())?;
        let serializer = match record_type::serializer(schema, of, self.config.is_key()) {
            Ok(serializer) => serializer,
            Err(cause) => return Ok(Answer::Refused(mismatch_message(id, &subject, &cause))),
        };
        let part = self.config.codec.part.name();
        let topic = &self.config.topic;
        tracing::info!("{part}s of topic `{topic}` are written with schema {id} of `{subject}`");
        let type_name = of.map(|of| of.name.clone());
        let pin = serde_json::to_string(&Pin { subject: subject.clone(), version, type_name });
        let pin = pin.map_err(|error| error.to_string())?;
        let deserializer = Deserializer::of(schema, None);
        Ok(Answer::Write(Box::new(SinkSchema { id, subject, serializer, deserializer, pin })))
    }
}

/// Returns a key's type as a mere hint. It only chooses among a schema's messages, since keys
/// compare as JSON.
pub fn loosely(name: &Option<String>) -> Option<RecordType> {
    name.clone().map(|name| RecordType { name, certainty: Certainty::Inherited })
}

pub fn mismatch_message(id: SchemaId, subject: &str, cause: &dyn std::fmt::Display) -> String {
    format!("it does not fit schema {id} of the subject `{subject}`: {cause}")
}
