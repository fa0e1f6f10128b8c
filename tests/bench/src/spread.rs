//! The median and the range of a figure over repeated runs.

pub fn median<T>(runs: &[T], figure: fn(&T) -> f64) -> f64 {
    Spread::of(runs, figure).median
}

#[derive(Debug, PartialEq)]
pub struct Spread {
    pub min: f64,
    pub median: f64,
    pub max: f64,
}

impl Spread {
    pub fn of<T>(runs: &[T], figure: fn(&T) -> f64) -> Self {
        let mut values: Vec<f64> = runs.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = f64::midpoint(values[last / 2], values[last.div_ceil(2)]);
        Self { min: values[0], median, max: values[last] }
    }

    pub fn show(&self, decimals: usize) -> String {
        if self.min == self.max {
            return format!("{:.decimals$}", self.median);
        }
        format!("{:.decimals$} ({:.decimals$} to {:.decimals$})", self.median, self.min, self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::Spread;

    #[test]
    fn finds_the_median_of_odd_and_even_counts() {
        let spread = |values: &[f64]| Spread::of(values, |value| *value);
        assert_eq!(spread(&[9.0, 1.0, 2.0]), Spread { min: 1.0, median: 2.0, max: 9.0 });
        assert_eq!(spread(&[9.0, 1.0, 2.0, 4.0]), Spread { min: 1.0, median: 3.0, max: 9.0 });
    }
}
