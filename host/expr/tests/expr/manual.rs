//! Runs the examples in the manual.

use crate::support::evaluate;

const PAGE: &str = include_str!("../../../../docs/expressions.md");

#[test]
fn every_example_gives_the_result_beside_it() {
    let value = PAGE.lines().skip_while(|line| *line != "```json").nth(1).unwrap();
    let mut count = 0;
    for table in PAGE.split("\n\n").filter(|block| block.contains("| Example | Result |")) {
        for row in table.lines().skip(2) {
            let mut cells = row.rsplit('|').skip(1).map(|cell| cell.trim().trim_matches('`'));
            let expected = cells.next().unwrap();
            let source = cells.next().unwrap();
            assert_eq!(evaluate(source, value).as_deref().unwrap_or("error"), expected, "{source}");
            count += 1;
        }
    }
    assert!(count > 60, "only {count} examples were found");
}
