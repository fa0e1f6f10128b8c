//! Passes each payment on once, however often its sender retries within ten minutes.

use weir::{Key, Processor, Record, Result, Store};

#[weir::plugin]
mod retries {
    /// `seen` holds when each id first came. Its `ttl` in the pipeline forgets old ones.
    #[processor]
    fn first_only(Key(id): Key<&str>, seen: Store<String, i64>, processor: &Processor) -> Result {
        if seen.get(id)?.is_some() {
            return processor.emit_to("repeats", Record::unchanged());
        }
        seen.put(id, &processor.timestamp())?;
        processor.emit(Record::unchanged())
    }
}
