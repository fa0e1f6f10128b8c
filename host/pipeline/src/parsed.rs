//! A checked pipeline, which remembers its file so that later mistakes can be shown in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::Pipeline;
use crate::diagnostic::{Diagnostics, Report, Span};
use crate::environment::{Environment, Substitution};
use crate::manifest::Manifest;
use crate::member_names::{self, MemberLookup};
use crate::pattern::Matches;
use crate::read::{self, Reader, Spans};
use crate::sections::{self, Sections};
use crate::spec::Graph;
use crate::summary::Summary;
use crate::topology::{CodecId, FunctionId, Topology};
use crate::usage::{self, Usage};
use crate::{lower, mermaid, secrets, yaml};

/// A checked pipeline together with its file. It holds resolved secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Parsed {
    pipeline: Pipeline,
    summary: Summary,
    flowchart: String,
    path: PathBuf,
    text: String,
    sections: Sections,
    /// The nodes, which are lowered again when patterns match other topics.
    graph: Arc<Graph>,
    matches: Matches,
    /// The topology as lowering left it, before any ledger gave it stored names.
    lowered: Arc<Topology>,
    spans: Spans,
    usages: Vec<Usage>,
    schema_spans: Vec<Span>,
    substitutions: Vec<Substitution>,
}

/// A part of the file that something outside this crate has found fault with.
#[derive(Clone, Copy, Debug)]
pub enum FaultSite<'a> {
    /// A plugin's `path`, by the plugin's index in [`Pipeline::plugins`].
    PluginPath(usize),
    /// A plugin's `settings`, by the plugin's index in [`Pipeline::plugins`].
    PluginSettings(usize),
    /// The `PLUGIN.FUNCTION` by which a node names this function.
    Function(FunctionId),
    /// The key of this name in `kafka`.
    KafkaProperty(&'a str),
    /// The format or schema file that a source or sink states for this codec.
    Schema(CodecId),
}

/// A mistake that was found outside this crate, for [`Parsed::report`] to show in the file.
#[derive(Clone, Debug)]
pub struct Fault<'a> {
    /// The part of the file that is at fault.
    pub place: FaultSite<'a>,
    /// What is wrong. Resolved values in it are redacted before it is shown.
    pub message: String,
    /// What was expected, or what to try.
    pub help: String,
}

/// Reads a pipeline file, and checks all that can be checked without the plugins. `path` names the
/// file in messages, and relative paths start from its directory.
pub fn parse(
    path: &Path,
    bytes: &[u8],
    environment: &dyn Environment,
) -> Result<Parsed, Diagnostics> {
    parse_edited(path, bytes, environment, |tree| tree)
}

/// Does what [`parse`] does, for a single local broker at `address`. That replaces the file's
/// `kafka` and `topics`, which describe another cluster.
pub fn parse_for_broker(
    path: &Path,
    bytes: &[u8],
    environment: &dyn Environment,
    address: &str,
) -> Result<Parsed, Diagnostics> {
    parse_edited(path, bytes, environment, |tree| sections::with_broker(tree, address))
}

fn parse_edited(
    path: &Path,
    bytes: &[u8],
    environment: &dyn Environment,
    edit: impl FnOnce(yaml::Value) -> yaml::Value,
) -> Result<Parsed, Diagnostics> {
    let report = Report::default();
    let text = yaml::decode(bytes, &report);
    let reader = Reader::new(path, &report, environment);
    let checked = (report.count() == 0).then_some(()).and_then(|()| {
        let tree = edit(yaml::parse(&text, &report)?);
        let file = read::file(&reader, &tree)?;
        let lowered = lower::lower(&file.graph, &Matches::default(), &report)?;
        Some((file, lowered, Sections::of(&tree)))
    });
    let substitutions = reader.substitutions.into_inner();
    let Some((file, lowered, sections)) = checked else {
        yaml::invisible_characters(&text, &report);
        return Err(report.into_diagnostics(path, &text));
    };
    let summary = Summary::new(&file.graph, &lowered);
    let topology = Arc::new(lowered.topology);
    Ok(Parsed {
        flowchart: mermaid::flowchart(&file.graph, &summary),
        summary,
        pipeline: Pipeline { topology: topology.clone(), ..file.pipeline },
        path: path.to_owned(),
        text,
        sections,
        graph: Arc::new(file.graph),
        matches: Matches::default(),
        lowered: topology,
        spans: file.spans,
        usages: lowered.usages,
        schema_spans: lowered.schema_spans,
        substitutions,
    })
}

impl Parsed {
    /// Returns the settings and the topology, with `${..}` resolved.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Returns the file's directory, from which relative paths start.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Returns the description of the pipeline that `weir check` prints.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Returns the nodes and topics as a Mermaid flowchart.
    pub fn flowchart(&self) -> &str {
        &self.flowchart
    }

    /// Returns the file as a deployment carries it: without comments, plugins' paths and the
    /// sections that stay local, and with `${..}` unresolved. Layout and anchors make no difference
    /// to it.
    pub fn shipped(&self) -> &str {
        &self.sections.shipped
    }

    /// Makes a whole file of another's [`Self::shipped`] text, by adding this file's local sections.
    pub fn with_local_sections(&self, shipped: &str) -> String {
        format!("{shipped}{}", self.sections.local)
    }

    /// Parses another file's [`Self::shipped`] text, with this file's directory and local sections.
    pub fn parse_shipped(
        &self,
        shipped: &str,
        environment: &dyn Environment,
    ) -> Result<Self, Diagnostics> {
        let text = self.with_local_sections(shipped);
        parse(&self.path.with_file_name("(deployed file)"), text.as_bytes(), environment)
    }

    /// Returns the topics that the patterns were lowered with.
    pub fn matches(&self) -> &Matches {
        &self.matches
    }

    /// Chooses the topics that the patterns read, among all that exist. A topic that `before` lacks
    /// has appeared later, if `before` was for the same pattern.
    pub fn find_matches(&self, existing: &BTreeSet<String>, before: &Matches) -> Matches {
        Matches::find(&self.graph, existing, before)
    }

    /// Lowers the pipeline again, with its patterns reading these topics. The copy has no stored
    /// names and no schema fingerprints. Its summary still shows the patterns.
    pub fn with_matches(&self, matches: &Matches) -> Result<Self, Diagnostics> {
        let report = Report::default();
        let Some(lowered) = lower::lower(&self.graph, matches, &report) else {
            return Err(report.into_diagnostics(&self.path, &self.text));
        };
        let topology = Arc::new(lowered.topology);
        let mut copy = Self {
            matches: matches.clone(),
            lowered: Arc::clone(&topology),
            usages: lowered.usages,
            schema_spans: lowered.schema_spans,
            ..self.clone()
        };
        copy.pipeline.topology = topology;
        Ok(copy)
    }

    /// Copies the pipeline with another topology to run. [`Self::lowered`] stays as it is.
    pub(crate) fn with_topology(&self, topology: Topology) -> Self {
        let mut copy = self.clone();
        copy.pipeline.topology = Arc::new(topology);
        copy
    }

    /// Returns the topology as lowering left it, without a deployment's stored names.
    pub(crate) fn lowered(&self) -> &Topology {
        &self.lowered
    }

    /// Tells plans what the schema files say, since this crate does not read them.
    ///
    /// `shapes` has a text for each [`CodecId`], which differs between files that may show one
    /// record as different JSON. The text is empty where records are shown as they were written.
    /// Ledgers hold its digest.
    pub fn set_schema_fingerprints(&mut self, shapes: Vec<String>) {
        for topology in [&mut self.lowered, &mut self.pipeline.topology] {
            for (codec, shape) in Arc::make_mut(topology).codecs.iter_mut().zip(&shapes) {
                codec.shape.clone_from(shape);
            }
        }
    }

    /// Replaces the settings of one of [`Pipeline::plugins`], by its index.
    pub fn set_plugin_settings(&mut self, plugin: usize, settings: serde_json::Value) {
        self.pipeline.plugins[plugin].settings = settings;
    }

    /// Checks that each function exists and suits its node. `manifests` follow [`Pipeline::plugins`].
    pub fn check_plugins(&self, manifests: &[Manifest]) -> Result<(), Diagnostics> {
        let report = Report::default();
        usage::check(&self.pipeline.topology.functions, &self.usages, manifests, &report);
        self.outcome(report)
    }

    /// Checks the members that expressions name, where a schema file describes the records.
    pub fn check_member_names(&self, lookup: MemberLookup<'_>) -> Result<(), Diagnostics> {
        let report = Report::default();
        member_names::check(&self.lowered, &self.usages, lookup, &report);
        self.outcome(report)
    }

    fn outcome(&self, report: Report) -> Result<(), Diagnostics> {
        if report.count() == 0 {
            return Ok(());
        }
        Err(report.into_diagnostics(&self.path, &self.text))
    }

    /// Shows each fault in the file, with any resolved value in its words turned back into its `${..}`.
    pub fn report<'a>(&self, faults: impl IntoIterator<Item = Fault<'a>>) -> Diagnostics {
        let report = Report::default();
        for Fault { place, message, help } in faults {
            let span = match place {
                FaultSite::PluginPath(plugin) => self.spans.plugins.get(plugin).map(|p| p.path),
                FaultSite::PluginSettings(plugin) => {
                    self.spans.plugins.get(plugin).map(|p| p.settings)
                }
                FaultSite::Function(function) => self.usages.get(function).map(|usage| usage.span),
                FaultSite::Schema(codec) => self.schema_spans.get(codec).copied(),
                FaultSite::KafkaProperty(name) => {
                    self.spans.kafka.iter().find(|p| p.0 == name).map(|p| p.1)
                }
            };
            let redact = |text| secrets::redact(text, &self.substitutions);
            report.add(span.unwrap_or_default(), redact(&message), redact(&help));
        }
        report.into_diagnostics(&self.path, &self.text)
    }

    /// Turns each resolved value in `text` back into its `${..}`, except for small numbers: in a
    /// running application's messages those are partitions and offsets.
    pub fn redact(&self, text: &str) -> String {
        let is_small = |it: &Substitution| it.value.len() < 4 && it.value.parse::<u16>().is_ok();
        secrets::redact(text, self.substitutions.iter().filter(|it| !is_small(it)))
    }
}
