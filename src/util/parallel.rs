//! Parallel maps over a slice, on scoped threads.
//!
//! No pool is kept, so an idle Belay has no threads for this. The calling thread works too, and does it
//! all if no other can be started. Results are in the items' order, and a panic is passed on.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(12)));

/// Applies `work` to every item. It is for quick work, such as a `stat`, so a few items start no thread.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    run(items, items.len() / 8, |item| Some(work(item)))
}

/// Applies `work` to every item, and keeps the `Some` results. It is for work that may be slow, such as
/// parsing a file, so even two items get two threads.
pub fn filter_map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Option<R> + Sync) -> Vec<R> {
    run(items, items.len(), work)
}

fn run<T: Sync, R: Send>(
    items: &[T],
    most_threads: usize,
    work: impl Fn(&T) -> Option<R> + Sync,
) -> Vec<R> {
    let batches = Mutex::new(items.chunks((items.len() / (*THREADS * 16)).max(1)).enumerate());
    let done = Mutex::new(Vec::new());
    let drain = || {
        for (index, batch) in std::iter::from_fn(|| batches.lock().next()) {
            let results = Vec::from_iter(batch.iter().filter_map(&work));
            done.lock().push((index, results));
        }
    };
    thread::scope(|scope| {
        for _ in 1..THREADS.min(most_threads) {
            _ = thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = done.into_inner();
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().flat_map(|(_, results)| results).collect()
}
