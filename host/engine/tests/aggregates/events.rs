//! Random records, each with what its JSON means.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Runs `check` with each seed, and says which one has failed.
pub fn for_each_seed(default: u64, mut check: impl FnMut(u64, &mut StdRng)) {
    let count = std::env::var("WEIR_SEEDS").map_or(default, |count| count.parse().unwrap());
    for seed in 0..count {
        println!("seed {seed}");
        check(seed, &mut StdRng::seed_from_u64(seed));
    }
}

pub fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

/// Why a record fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// An expression or its type is wrong.
    Input,
    /// The last member overflows, after all the others have taken the record.
    Overflow,
}

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub key: String,
    pub time: i64,
    /// Empty for a tombstone.
    pub json: String,
    pub group: Option<&'static str>,
    /// In thousandths, and as it is spelled.
    pub number: Option<(i64, String)>,
    pub text: Option<String>,
    /// Equal for equal values of `d`, however they are spelled.
    pub identity: Option<i64>,
    pub is_chosen: bool,
    pub flaw: Option<Flaw>,
}

/// The shortest spelling.
pub fn decimal(thousandths: i64) -> String {
    let sign = if thousandths < 0 { "-" } else { "" };
    let text = format!("{sign}{}.{:03}", thousandths.abs() / 1000, thousandths.abs() % 1000);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

fn spell(rng: &mut StdRng, thousandths: i64) -> String {
    match rng.random_range(0..4) {
        0 => format!("{thousandths}e-3"),
        1 => format!("{:.4}", thousandths as f64 / 1000.0),
        _ => decimal(thousandths),
    }
}

fn spell_identity(rng: &mut StdRng, identity: i64) -> String {
    let base = identity / 3;
    match (identity % 3, rng.random_bool(0.5)) {
        (0, _) => spell(rng, base * 1000),
        (1, true) => format!(r#""{base}""#),
        (1, false) => format!(r#""\u003{}{}""#, &base.to_string()[..1], &base.to_string()[1..]),
        (_, true) => format!(r#"{{"a":{base},"b":[]}}"#),
        (_, false) => format!(r#"{{"b": [], "a": {base}.0}}"#),
    }
}

impl Event {
    /// `variety` bounds how many different values each field has.
    pub fn random(rng: &mut StdRng, key: String, time: i64, variety: i64) -> Self {
        let mut event = Self { key, time, is_chosen: rng.random_bool(0.6), ..Self::default() };
        let rare = pick(rng, &[Some("y"), Some("y"), Some("z"), None]);
        event.group = if rng.random_bool(0.8) { Some("x") } else { rare };
        let number = rng.random_range(-variety..variety) * pick(rng, &[1, 250, 1000]);
        event.number = rng.random_bool(0.85).then(|| (number, spell(rng, number)));
        let stem = pick(rng, &["", "a", "é", "a text so long that its length is no control byte"]);
        let text = format!("{stem}{}", rng.random_range(0..variety));
        event.text = rng.random_bool(0.85).then_some(text);
        event.identity = rng.random_bool(0.9).then(|| rng.random_range(0..variety));

        let mut fields = vec![
            ("g", event.group.map(|group| format!("\"{group}\""))),
            ("n", event.number.clone().map(|(_, text)| text)),
            ("s", event.text.as_ref().map(|text| format!("\"{text}\""))),
            ("d", event.identity.map(|identity| spell_identity(rng, identity))),
            ("c", Some(event.is_chosen.to_string())),
        ];
        match rng.random_range(0..60) {
            0 => (event.flaw, fields[1].1) = (Some(Flaw::Input), Some("\"7\"".into())),
            1 => (event.flaw, _) = (Some(Flaw::Input), fields.pop()),
            2 | 3 => {
                event.flaw = Some(Flaw::Overflow);
                fields.push(("huge", Some("1e30".into())));
            }
            _ => {}
        }
        let fields = fields.into_iter().filter_map(|(name, value)| {
            let value = value.or_else(|| rng.random_bool(0.5).then(|| "null".into()))?;
            Some(format!("\"{name}\":{value}"))
        });
        event.json = format!("{{{}}}", Vec::from_iter(fields).join(","));
        event
    }

    /// A record that only moves time.
    pub fn blank(key: &str, time: i64) -> Self {
        Self { key: key.into(), time, json: r#"{"c":false}"#.into(), ..Self::default() }
    }
}

/// Ticks below 120 that mostly rise, with ties, gaps and stragglers.
pub fn ticks(rng: &mut StdRng, count: usize) -> Vec<i64> {
    let mut clock = 0;
    let mut next = || {
        let is_gap = rng.random_bool(0.03);
        clock += if is_gap { rng.random_range(5..15) } else { rng.random_range(0..2) };
        let delay = pick(rng, &[0, 0, 0, 0, 0, 3, 8, 8, 8, 70]);
        (clock - rng.random_range(0..=delay)).clamp(0, 119)
    };
    (0..count).map(|_| next()).collect()
}
