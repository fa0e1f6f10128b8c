//! Shares out independent pieces of work among threads.

use std::sync::Mutex;
use std::thread;

/// The stack size of each thread. It is enough that calls into a guest need no stack of their own.
const STACK_BYTES: usize = 4 << 20;

/// Maps `items` in parallel, and returns the results in the items' order. The calling thread runs
/// `own`, and each of `others` gets a thread of its own.
pub fn share<T: Send, R: Send>(
    items: Vec<T>,
    mut own: impl FnMut(T) -> R,
    others: impl Iterator<Item = impl FnMut(T) -> R + Send>,
) -> Vec<R> {
    let others = others.take(items.len().saturating_sub(1));
    let queue = Mutex::new(items.into_iter().enumerate());
    let take_all = &|work: &mut dyn FnMut(T) -> R| -> Vec<_> {
        let items = std::iter::from_fn(|| queue.lock().ok()?.next());
        items.map(|(index, item)| (index, work(item))).collect()
    };
    let mut results = thread::scope(|scope| {
        // A thread that cannot start leaves its share to the rest.
        let started: Vec<_> = others
            .flat_map(|mut work| {
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, move || take_all(&mut work))
            })
            .collect();
        let mut results = take_all(&mut own);
        for thread in started {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
