//! Graph algorithms over small numbers: union-find and reachability.

use std::collections::BTreeSet;

/// A union-find structure over the numbers from 0.
pub(crate) struct DisjointSets {
    parents: Vec<usize>,
    sizes: Vec<usize>,
}

impl DisjointSets {
    pub fn new(members: usize) -> Self {
        Self { parents: (0..members).collect(), sizes: vec![1; members] }
    }

    /// Adds a member in a set of its own, and returns it.
    pub fn add(&mut self) -> usize {
        self.parents.push(self.parents.len());
        self.sizes.push(1);
        self.parents.len() - 1
    }

    pub fn root(&self, mut member: usize) -> usize {
        while self.parents[member] != member {
            member = self.parents[member];
        }
        member
    }

    /// Unites the sets of two members, and returns the new root.
    pub fn join(&mut self, a: usize, b: usize) -> usize {
        let a = self.root(a);
        let b = self.root(b);
        let (large, small) = if self.sizes[a] < self.sizes[b] { (b, a) } else { (a, b) };
        if large != small {
            self.parents[small] = large;
            self.sizes[large] += self.sizes[small];
        }
        large
    }
}

/// Returns `starts`, and all that `next` leads to from there.
pub(crate) fn closure(
    starts: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> Vec<usize>,
) -> BTreeSet<usize> {
    let mut reached = BTreeSet::new();
    let mut pending = Vec::from_iter(starts);
    while let Some(item) = pending.pop() {
        if reached.insert(item) {
            pending.extend(next(item));
        }
    }
    reached
}
