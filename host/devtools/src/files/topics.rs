//! The pipeline's own topics, and the formats in which files show their records.

use weir_engine::excerpt;
use weir_pipeline::suggest;
use weir_pipeline::topology::{
    Destination, Format, OnError, Op, Part, TopicId, TopicPattern, Topology,
};

/// A topic that a source reads, with the formats of its keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SourceTopic {
    pub id: TopicId,
    pub key: Format,
    pub value: Format,
    /// Whether its keys, and its values, have `registry: false`. An event may then give their bytes.
    pub unregistered: [bool; 2],
}

/// The formats of a topic's keys and values. Each is `None` where no one format holds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Formats {
    pub key: Option<Format>,
    pub value: Option<Format>,
}

/// One topic of a pipeline, and how the pipeline uses it.
#[derive(Default)]
pub struct Topic {
    /// The name that the pipeline gives the topic.
    pub name: String,
    source: Option<SourceTopic>,
    /// The formats in which the topic is written, if a `to` names it.
    pub(crate) written: Option<Formats>,
    pub(crate) takes_dead_letters: bool,
    /// The formats in which a stage reads the topic, if one does. That includes repartition topics.
    read: Option<Formats>,
}

impl Topic {
    pub(crate) fn is_output(&self) -> bool {
        self.written.is_some() || self.takes_dead_letters
    }
}

/// The topics of one pipeline, by their ids.
pub struct Topics(Vec<Topic>, Vec<TopicPattern>);

impl Topics {
    /// Lists the topics of `topology`.
    pub fn of(topology: &Topology) -> Self {
        let named = |name: &String| Topic { name: name.clone(), ..Topic::default() };
        let mut topics: Vec<_> = topology.topics.iter().map(|topic| named(&topic.name)).collect();
        for (reader, operator) in topology.operators.iter().enumerate() {
            let key = operator.shape.key;
            let value = operator.shape.value;
            let read = Some(Formats { key: Some(key), value: Some(value) });
            let mut on_errors = vec![operator.on_error];
            match &operator.op {
                Op::Source(source) => {
                    let id = source.topic;
                    let (key, value) = source.unwrap.map_or((key, value), |it| (it.key, it.value));
                    let unregistered = [Part::Key, Part::Value].map(|part| {
                        let codec = topology.codec(reader, id, part);
                        codec.is_some_and(|codec| !topology.codecs[codec].settings.registry)
                    });
                    topics[id].source = Some(SourceTopic { id, key, value, unregistered });
                    topics[id].read = Some(Formats { key: Some(key), value: Some(value) });
                }
                Op::Receive { topic } => topics[*topic].read = read,
                Op::Sink(sink) => {
                    let key = if sink.window_key { Format::Bytes } else { sink.key_format };
                    for &id in destinations(&sink.destination) {
                        let this = Formats { key: Some(key), value: Some(sink.value_format) };
                        let all = topics[id].written.get_or_insert(this);
                        all.key.take_if(|format| format.plain() != key.plain());
                        all.value.take_if(|format| format.plain() != sink.value_format.plain());
                    }
                }
                Op::Aggregate(aggregate) => {
                    on_errors.extend(aggregate.regrouped.map(|group| group.on_subtract_error));
                }
                _ => {}
            }
            for on_error in on_errors {
                if let OnError::DeadLetter(id) = on_error {
                    topics[id].takes_dead_letters = true;
                }
            }
        }
        for stand_in in topology.patterns.iter().filter_map(|pattern| pattern.stand_in) {
            topics[stand_in].source = None;
        }
        Self(topics, topology.patterns.clone())
    }

    /// Returns every topic, in order of their ids.
    pub fn all(&self) -> &[Topic] {
        &self.0
    }

    fn named(&self, name: &[u8]) -> Option<&Topic> {
        self.0.iter().find(|topic| topic.name.as_bytes() == name)
    }

    /// The formats of the records that a stage reads from this topic.
    pub(crate) fn read_as(&self, name: &[u8]) -> Formats {
        self.named(name).and_then(|topic| topic.read).unwrap_or_default()
    }

    pub(crate) fn source(&self, name: &[u8]) -> Result<SourceTopic, String> {
        self.named(name).and_then(|topic| topic.source).ok_or_else(|| {
            let name = excerpt(name);
            let help = match self.1.first() {
                None => suggest::instead_of(&name, &self.source_names()),
                Some(pattern) => format!(
                    "a pattern such as `{}` must match the whole name, and leaves out what the \
                     application writes",
                    pattern.written
                ),
            };
            format!("the pipeline reads no topic `{name}`; {help}")
        })
    }

    /// Returns the pipeline's only source, for an event that names no topic.
    pub(crate) fn only_source(&self) -> Result<SourceTopic, String> {
        if let Some(TopicPattern { written, .. }) = self.1.first() {
            return Err(format!("the event has no `topic`; give it one that matches `{written}`"));
        }
        let mut sources = self.0.iter().filter_map(|topic| topic.source);
        match (sources.next(), sources.next()) {
            (Some(source), None) => Ok(source),
            _ => {
                let names = self.source_names().join("`, `");
                Err(format!("the event has no `topic`, and the pipeline reads `{names}`"))
            }
        }
    }

    fn source_names(&self) -> Vec<&str> {
        self.0.iter().filter(|topic| topic.source.is_some()).map(|topic| &*topic.name).collect()
    }
}

fn destinations(destination: &Destination) -> &[TopicId] {
    match destination {
        Destination::Topic(id) => std::slice::from_ref(id),
        Destination::Selected { allow, .. } => allow,
    }
}
