//! Durations in messages, spelled so that they can be copied into a pipeline file.

/// Spells a duration in whole units, as in `1h30m`.
pub fn spell(milliseconds: i64) -> String {
    let mut text = String::new();
    let mut rest = milliseconds;
    for (unit, length) in
        [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)]
    {
        if rest >= length {
            text += &format!("{}{unit}", rest / length);
            rest %= length;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_units_that_count_appear() {
        let spelled = [0, 999, 60_000, 3_600_001, 90_061_001].map(super::spell);
        assert_eq!(spelled, ["0s", "999ms", "1m", "1h1ms", "1d1h1m1s1ms"]);
    }
}
