//! A parallel `filter_map` for the index.
//!
//! [`crate::util::parallel::map`] does not suit the index's two workloads. It runs fewer than 16
//! items on one thread, whereas a lookup often parses only a few files, each of them slowly. It
//! also stores a result for every item, whereas the check for changes visits up to 200,000 paths
//! before each query and keeps almost none.

use parking_lot::Mutex;

/// Runs `work` on the items on several threads, and returns the `Some` results in the items' order.
pub fn filter_map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Option<R> + Sync) -> Vec<R> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(12));
    let batches = Mutex::new(items.chunks((items.len() / (threads * 16)).max(1)).enumerate());
    let done = Mutex::new(Vec::new());
    let drain = || {
        for (index, batch) in std::iter::from_fn(|| batches.lock().next()) {
            let results: Vec<_> = batch.iter().filter_map(&work).collect();
            done.lock().push((index, results));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            // If no thread can be started, the calling thread does all the work.
            _ = std::thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = done.into_inner();
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().flat_map(|(_, results)| results).collect()
}
