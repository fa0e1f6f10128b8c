//! Words the suggestions that follow an unknown name.

/// The longest name that is compared. Edit distance is quadratic, and no valid name is longer.
const LONGEST_COMPARED: usize = 100;
const MOST_LISTED: usize = 24;

/// Finds the candidate that `given` is most likely a slip for, if any is close.
pub fn nearest<'a>(given: &str, candidates: &[&'a str]) -> Option<&'a str> {
    if given.len() > LONGEST_COMPARED {
        return None;
    }
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let given = plain(given);
    let tolerated = (given.chars().count() / 3).max(1);
    candidates
        .iter()
        .filter(|candidate| candidate.len() <= LONGEST_COMPARED)
        .map(|&candidate| (strsim::osa_distance(&given, &plain(candidate)), candidate))
        .filter(|&(distance, _)| distance <= tolerated)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Words the help for an unknown name: the nearest candidate, or else all of them.
pub fn instead_of(given: &str, candidates: &[&str]) -> String {
    match nearest(given, candidates) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "nothing is expected here".to_owned(),
        None => format!("expected {}", one_of(candidates)),
    }
}

/// Lists names as ``` `a`, `b` or `c` ```.
pub(crate) fn one_of(names: &[&str]) -> String {
    let mut quoted: Vec<_> = names.iter().take(MOST_LISTED).map(|n| format!("`{n}`")).collect();
    if names.len() > MOST_LISTED {
        quoted.push(format!("one of {} more", names.len() - MOST_LISTED));
    }
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}
