//! How much may wait for one commit. Under a quota or on a slow link a large commit times out,
//! and would do so for ever if each attempt were as large.

const SMALLEST: usize = 128 << 10;

/// A limit on a commit's bytes, which halves after a failure and grows back slowly.
pub struct CommitSize {
    limit: usize,
    budget: usize,
}

impl CommitSize {
    pub fn new(budget: usize) -> Self {
        Self { limit: budget, budget }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn failed(&mut self) {
        self.limit = (self.limit / 2).max(SMALLEST).min(self.budget);
    }

    pub fn succeeded(&mut self) {
        self.limit = (self.limit + self.limit / 16).min(self.budget);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn most_commits_get_through_a_narrow_link_and_grow_again_on_a_wide_one() {
        let mut size = CommitSize::new(16 << 20);
        let mut failures = 0;
        for _ in 0..100 {
            if size.limit() > 1 << 20 {
                failures += 1;
                size.failed();
            } else {
                size.succeeded();
            }
        }
        assert!(failures < 15, "{failures}");
        (0..100).for_each(|_| size.succeeded());
        assert_eq!(size.limit(), 16 << 20);
    }
}
