//! Figures that sum up several runs. Only the JSON has their bounds, and a miss fails nothing.

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize)]
pub struct Target {
    name: String,
    value: f64,
    #[serde(flatten)]
    bound: Bound,
    met: bool,
}

impl Target {
    pub fn new(name: impl Into<String>, value: f64, bound: Bound) -> Self {
        let met = match bound {
            Bound::AtLeast(least) => value >= least,
            Bound::AtMost(most) => value <= most,
        };
        Self { name: name.into(), value, bound, met }
    }
}

pub fn print_figures(targets: &[Target]) {
    if targets.is_empty() {
        return;
    }
    println!("\n| {:<60} | {:>8} |", "Figure", "Measured");
    println!("| {:<60} | {:>8} |", "---", "---:");
    for Target { name, value, .. } in targets {
        println!("| {name:<60} | {value:>8.2} |");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_that_is_no_number_meets_nothing() {
        for bound in [Bound::AtLeast(1.0), Bound::AtMost(1.0)] {
            assert!(Target::new("", 1.0, bound).met && !Target::new("", f64::NAN, bound).met);
        }
    }
}
