//! The parsers that weir wrote itself, each behind a function that takes any bytes.
//!
//! A property test here gives them damaged samples, and `make fuzz` has libFuzzer do so for longer.

#![warn(missing_docs)]

mod events;
mod guest;
mod http;
mod registry;
mod rig;
mod runtime;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use self::rig::parse as parse_pipeline;

/// A family of parsers. The first byte of an input picks one.
pub struct Target {
    name: &'static str,
    parsers: &'static [Parser],
}

/// One parser, with what a fuzzer needs to drive it.
pub(crate) struct Parser {
    pub name: &'static str,
    /// Inputs that it accepts.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Returns whether the bytes were accepted. It panics on whatever must not happen.
    pub read: fn(&[u8]) -> bool,
}

const REGISTRY: Parser =
    Parser { name: "registry", samples: registry::samples, read: registry::read };

const TARGETS: &[Target] = &[
    Target {
        name: "state",
        parsers: &[state::ENTRY, state::CHANGELOG, state::ENVELOPE, state::PROGRESS],
    },
    Target { name: "guests", parsers: &[guest::RESULTS, guest::COLUMN] },
    Target { name: "files", parsers: &[events::EVENTS, rig::PIPELINE] },
    Target {
        name: "messages",
        parsers: &[
            runtime::TASK_RECORD,
            runtime::CHECKPOINT,
            runtime::ANNOUNCEMENT,
            runtime::DEPLOYMENTS,
            runtime::LEDGER,
            runtime::COPY,
            http::CURSOR,
            http::POSITION,
            REGISTRY,
        ],
    },
];

impl Target {
    /// Returns the target that `FUZZ_TARGET` names.
    pub fn from_environment() -> &'static Self {
        let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
        let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
        let target = TARGETS.iter().find(|target| target.name == name);
        target.unwrap_or_else(|| panic!("FUZZ_TARGET must be one of {names:?}"))
    }

    /// Starts the corpus in the directory `FUZZ_CORPUS`.
    pub fn write_samples(&self) {
        let Some(corpus) = std::env::var_os("FUZZ_CORPUS") else { return };
        for (index, parser) in (0..).zip(self.parsers) {
            for (number, sample) in (parser.samples)().iter().enumerate() {
                let file = std::path::Path::new(&corpus).join(format!("{}-{number}", parser.name));
                std::fs::write(file, [&[index], &sample[..]].concat())
                    .expect("cannot write a sample");
            }
        }
    }

    /// Gives `bytes` to the parser that their first byte picks. It panics if a promise is broken.
    pub fn run(&self, bytes: &[u8]) {
        let mut bytes = Bytes(bytes);
        (bytes.pick(self.parsers).read)(bytes.0);
    }
}

/// Takes an input apart. Past its end, all is zero or empty.
pub(crate) struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    pub fn pick<'c, T>(&mut self, choices: &'c [T]) -> &'c T {
        &choices[self.below(choices.len())]
    }

    pub fn number(&mut self) -> i64 {
        i64::from_le_bytes(std::array::from_fn(|_| self.byte()))
    }

    /// What [`part`] made.
    pub fn part(&mut self) -> &'a [u8] {
        let length = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..length).unwrap_or_default()
    }
}

/// Up to 255 bytes, after their length.
pub(crate) fn part(bytes: &[u8]) -> Vec<u8> {
    [&[u8::try_from(bytes.len()).expect("a sample's part is too long")], bytes].concat()
}
