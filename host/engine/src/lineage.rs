//! Recovers depth-first order from batches.
//!
//! Each operator takes a whole batch at once, but results must equal those of one record at a
//! time, followed to the end of every path. So each row has a [`Place`] in that imagined order.
//! Operators with several inputs merge them by place, and stores can be read as of a place.

use std::cmp::Ordering;

/// Edges from here up stand for "after the input is done", one for each operator.
const AFTER_INPUT: u32 = 1 << 31;

/// A row's position in depth-first order: the moment at which it crosses an edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    /// The index of the step's input record that led to the row.
    pub input: u32,
    /// False for a row that the passing of time made, which no source record stands for.
    pub has_source: bool,
    emission: u32,
    edge: u32,
}

impl Place {
    pub fn of_input(input: usize) -> Self {
        Self { input: input as u32, has_source: true, emission: input as u32, edge: 0 }
    }

    /// The place at which the operator at `position` in its stage acts on the time that `input` has
    /// brought.
    pub fn after_input(input: u32, position: usize) -> Self {
        Self { input, has_source: false, emission: input, edge: AFTER_INPUT + position as u32 }
    }

    pub fn without_source(self) -> Self {
        Self { has_source: false, ..self }
    }

    pub fn along(self, edge: u32) -> Self {
        Self { edge, ..self }
    }
}

/// Ties an emitted row to the row that caused it.
#[derive(Clone, Copy, Default)]
struct Link {
    parent: u32,
    /// The edge by which the parent arrived.
    edge: u32,
    depth: u32,
}

/// Every row emitted in one step, as a tree under each input record.
#[derive(Default)]
pub(crate) struct Lineage {
    emissions: Vec<Link>,
}

impl Lineage {
    pub fn new(inputs: usize) -> Self {
        Self { emissions: vec![Link::default(); inputs] }
    }

    /// Turns the places of the rows' causes into places of their own, in the order given.
    pub fn emit(&mut self, places: &mut [Place]) {
        self.emissions.reserve(places.len());
        for place in places {
            let depth = self.emissions[place.emission as usize].depth + 1;
            self.emissions.push(Link { parent: place.emission, edge: place.edge, depth });
            place.emission = self.emissions.len() as u32 - 1;
        }
    }

    /// Orders two places depth first: a row comes before all that it causes.
    #[inline]
    pub fn compare(&self, a: Place, b: Place) -> Ordering {
        a.input.cmp(&b.input).then_with(|| self.compare_paths(a, b))
    }

    fn compare_paths(&self, mut a: Place, mut b: Place) -> Ordering {
        let depth = |place: Place| self.emissions[place.emission as usize].depth;
        let parent = |place: Place| {
            let Link { parent, edge, .. } = self.emissions[place.emission as usize];
            Place { emission: parent, edge, ..place }
        };
        let mut tie = depth(a).cmp(&depth(b));
        while depth(a) > depth(b) {
            a = parent(a);
        }
        while depth(b) > depth(a) {
            b = parent(b);
        }
        while a.emission != b.emission {
            tie = a.emission.cmp(&b.emission);
            a = parent(a);
            b = parent(b);
        }
        a.edge.cmp(&b.edge).then(tie)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_sort_depth_first() {
        let mut lineage = Lineage::new(2);
        let mut siblings = [Place::of_input(0); 2];
        lineage.emit(&mut siblings);
        let mut child = [siblings[0].along(1)];
        lineage.emit(&mut child);
        let order = [
            Place::of_input(0),
            siblings[0].along(1),
            child[0].along(9),
            siblings[0].along(2),
            siblings[1].along(1),
            Place::after_input(0, 0),
            Place::of_input(1),
        ];
        for (i, &a) in order.iter().enumerate() {
            for (j, &b) in order.iter().enumerate() {
                assert_eq!(lineage.compare(a, b), i.cmp(&j), "{i} and {j}");
            }
        }
    }
}
