//! Counts the words in lines of text.

#[weir::plugin]
mod text {
    /// Each word becomes a record's key, which is what `count` groups by.
    #[flat_map]
    fn words(line: &str) -> impl Iterator<Item = (String, u32)> {
        line.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(|word| (word.to_lowercase(), 1))
    }
}
