//! What a runtime does for its tasks' inputs: it fetches what they demand, and surveys.

use weir_engine::guest::Guest;
use weir_engine::record::{Input, Record};
use weir_engine::survey::Surveyor;
use weir_engine::{Demand, Position, Progress, Task, TaskConfig, TaskError};

pub struct Surveys {
    surveyor: Surveyor,
    round: u64,
}

impl Default for Surveys {
    fn default() -> Self {
        // Time does not pass here, so each survey counts as a millisecond.
        Self { surveyor: Surveyor::new(50), round: 0 }
    }
}

impl Surveys {
    /// Tells `task` of every task's last commit, and of where each partition ends.
    pub fn make(
        &mut self,
        task: &mut Task,
        config: &TaskConfig,
        commits: &[Progress],
        end: impl Fn(usize, u32) -> usize,
    ) {
        self.round += 1;
        let commits = Vec::from_iter(commits.iter().map(Some));
        let round = self.round;
        let end = |topic, partition| Some(end(topic, partition) as i64);
        let shape = (&*config.topology, &*config.layout);
        task.hear(&self.surveyor.survey(round, shape, &commits, end, round as i64));
    }

    /// Pushes records from offset `read` on, for as long as `task` demands them.
    pub fn feed<'a>(
        &self,
        (task, guest): (&mut Task, &mut dyn Guest),
        (topic, partition): (usize, u32),
        (read, batch): (&mut usize, usize),
        record: impl Fn(usize) -> Option<Record<'a>>,
        now: i64,
        idle: bool,
    ) -> Result<(), TaskError> {
        task.set_next_round(self.round + 1);
        let mut was_caught_up = false;
        loop {
            match task.demand(topic) {
                Demand::Nothing => return Ok(()),
                Demand::More if was_caught_up => return Ok(()),
                Demand::More => {}
                Demand::From(offset) => *read = offset as usize,
            }
            let mut input = Input::new(partition);
            for (offset, record) in (*read..).map_while(|at| Some((at, record(at)?))).take(batch) {
                input.push(offset as i64, record);
            }
            *read += input.offsets().len();
            let caught_up = input.offsets().is_empty();
            task.push(topic, input, guest, now)?;
            let next_offset = (*read > 0).then_some(*read as i64);
            task.set_position(topic, Position { next_offset, caught_up, idle });
            was_caught_up = caught_up;
        }
    }
}
