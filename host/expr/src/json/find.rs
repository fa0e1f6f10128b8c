//! Finds many members of a JSON text in one pass.

use std::ops::Range;

use super::scan::{self, Malformed, Name, Scanned};
use super::string::unquote;

/// The paths to look for, as a trie. Each of its nodes has a slot for what is found there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    children: Vec<Vec<(Box<str>, usize)>>,
}

/// A member of the outermost object, from its name to the end of its value.
#[derive(Debug)]
pub(crate) struct Member {
    pub span: Range<usize>,
    pub slot: Option<usize>,
}

impl Wanted {
    pub fn slot_count(&self) -> usize {
        self.children.len()
    }

    pub fn add_root(&mut self) -> usize {
        self.children.push(Vec::new());
        self.children.len() - 1
    }

    pub fn add_child(&mut self, parent: usize, name: &str) -> usize {
        if let Some((_, slot)) = self.children[parent].iter().find(|(known, _)| **known == *name) {
            return *slot;
        }
        let slot = self.add_root();
        self.children[parent].push((name.into(), slot));
        slot
    }

    /// Checks all of `json`, and notes in the empty `slots` where each path's value is.
    pub fn find(
        &self,
        json: &str,
        root: usize,
        slots: &mut [Range<usize>],
        members: Option<&mut Vec<Member>>,
    ) -> Result<(), Malformed> {
        let bytes = json.as_bytes();
        let mut search = Search { wanted: self, json, slots };
        let end = scan::space(bytes, search.value(root, scan::space(bytes, 0), 0, members)?);
        if end == bytes.len() { Ok(()) } else { Err(Malformed::At(end)) }
    }
}

struct Search<'a> {
    wanted: &'a Wanted,
    json: &'a str,
    slots: &'a mut [Range<usize>],
}

impl Search<'_> {
    fn value(
        &mut self,
        slot: usize,
        start: usize,
        depth: usize,
        mut members: Option<&mut Vec<Member>>,
    ) -> Scanned {
        let json = self.json;
        let bytes = json.as_bytes();
        let children = &self.wanted.children[slot];
        if !self.slots[slot].is_empty() {
            self.forget(slot);
        }
        let end = if scan::peek(bytes, start) == b'{' {
            scan::object(bytes, start, depth, |name, at| {
                let child = children.iter().find(|(wanted, _)| is_named(json, &name, wanted));
                let slot = child.map(|(_, slot)| *slot);
                let end = match slot {
                    // Most paths end here, and a call costs more than passing their value.
                    Some(slot) if self.wanted.children[slot].is_empty() => {
                        let end = scan::value(bytes, at, depth + 1)?;
                        self.slots[slot] = at..end;
                        end
                    }
                    Some(slot) => self.value(slot, at, depth + 1, None)?,
                    None => scan::value(bytes, at, depth + 1)?,
                };
                if let Some(members) = &mut members {
                    members.push(Member { span: name.span.start..end, slot });
                }
                Ok(end)
            })?
        } else {
            scan::value(bytes, start, depth)?
        };
        self.slots[slot] = start..end;
        Ok(end)
    }

    /// Of members with one name the last counts, so nothing within an earlier one may remain.
    #[cold]
    fn forget(&mut self, slot: usize) {
        self.slots[slot] = 0..0;
        for (_, child) in &self.wanted.children[slot] {
            self.forget(*child);
        }
    }
}

#[inline(always)]
pub(crate) fn is_named(json: &str, name: &Name, wanted: &str) -> bool {
    if name.has_escapes {
        return unquote(&json[name.span.clone()]).is_some_and(|name| name == wanted);
    }
    name.span.end - name.span.start == wanted.len() + 2
        && json.as_bytes()[name.span.start + 1..name.span.end - 1] == *wanted.as_bytes()
}
