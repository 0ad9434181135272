//! Who waits for whom, from each backend's direct blockers.

use std::borrow::Cow;

use ahash::{AHashMap, AHashSet};
use cmdstat_protocol::snapshot::Backend;

/// Each tree takes a walk over its waiters, so their number bounds the work.
const MAX_TREES: usize = 256;

/// A root blocker, and all who wait for it. A backend that waits for two roots is in both trees.
pub struct Tree<'a> {
    /// It stands in for a blocker that was not reported, such as a prepared transaction.
    pub root: Cow<'a, Backend>,
    /// Each after the one that it waits for, with its depth: 1 if it waits for the root itself.
    pub blocked: Vec<(&'a Backend, usize)>,
}

/// A pid means something only within its sender.
type Process = ([u8; 16], u32);

fn process(backend: &Backend) -> Process {
    (backend.sender, backend.pid)
}

/// The trees, the largest first. Only the waits of backends for which `counts` holds are followed.
/// In a deadlock nobody is free, and the lowest pid of the cycle stands as the root.
pub fn trees<'a>(backends: &'a [Backend], counts: impl Fn(&Backend) -> bool) -> Vec<Tree<'a>> {
    let blocked = backends
        .iter()
        .filter(|backend| !backend.blocked_by.is_empty() && counts(backend));
    let mut blocked = Vec::from_iter(blocked);
    if blocked.is_empty() {
        return Vec::new();
    }
    blocked.sort_by_key(|backend| (std::cmp::Reverse(backend.waiting_ns), process(backend)));
    let mut waiters = AHashMap::<Process, Vec<&Backend>>::new();
    for backend in &blocked {
        for &pid in &backend.blocked_by {
            waiters
                .entry((backend.sender, pid))
                .or_default()
                .push(backend);
        }
    }
    let by_process =
        AHashMap::from_iter(blocked.iter().map(|&backend| (process(backend), backend)));
    let mut roots = Vec::from_iter(
        waiters
            .keys()
            .copied()
            .filter(|process| !by_process.contains_key(process)),
    );
    roots.sort_unstable();
    roots.truncate(MAX_TREES);
    let mut found = Vec::from_iter(roots.into_iter().map(|root| (root, below(root, &waiters))));

    let in_trees = found.iter().flat_map(|(_, blocked)| blocked);
    let mut placed = AHashSet::from_iter(in_trees.map(|(backend, _)| process(backend)));
    for backend in &blocked {
        if found.len() < MAX_TREES && !placed.contains(&process(backend)) {
            let root = lowest_of_cycle(process(backend), &by_process);
            let blocked = below(root, &waiters);
            placed.extend(blocked.iter().map(|(one, _)| process(one)).chain([root]));
            found.push((root, blocked));
        }
    }

    found.sort_by_key(|(_, blocked)| std::cmp::Reverse(blocked.len()));
    let all = AHashMap::from_iter(backends.iter().map(|backend| (process(backend), backend)));
    let tree = |(root, blocked)| Tree {
        root: (all.get(&root)).map_or_else(
            || Cow::Owned(unreported(root)),
            |&backend| Cow::Borrowed(backend),
        ),
        blocked,
    };
    found.into_iter().map(tree).collect()
}

fn unreported((sender, pid): Process) -> Backend {
    let mut backend = Backend::default();
    (backend.sender, backend.pid) = (sender, pid);
    // No backend has such an id.
    backend.id = u64::MAX - u64::from(pid);
    backend.kind = if pid == 0 {
        "prepared transaction"
    } else {
        "unknown"
    }
    .into();
    backend
}

/// Each waiter stands under the blocker that is nearest to the root.
fn below<'a>(
    root: Process,
    waiters: &AHashMap<Process, Vec<&'a Backend>>,
) -> Vec<(&'a Backend, usize)> {
    let (mut seen, mut queue) = (AHashSet::from([root]), vec![root]);
    let mut children = AHashMap::<Process, Vec<&Backend>>::new();
    let mut next = 0;
    while let Some(&blocker) = queue.get(next) {
        let new = waiters.get(&blocker).into_iter().flatten().copied();
        let new = Vec::from_iter(new.filter(|waiter| seen.insert(process(waiter))));
        queue.extend(new.iter().map(|waiter| process(waiter)));
        children.insert(blocker, new);
        next += 1;
    }
    let under = |blocker: Process, depth| {
        children[&blocker]
            .iter()
            .rev()
            .map(move |&waiter| (waiter, depth))
    };
    let (mut ordered, mut stack) = (Vec::new(), Vec::from_iter(under(root, 1)));
    while let Some((backend, depth)) = stack.pop() {
        ordered.push((backend, depth));
        stack.extend(under(process(backend), depth + 1));
    }
    ordered
}

/// Follows first blockers from `start`, which has no root, until they come round.
fn lowest_of_cycle(start: Process, blocked: &AHashMap<Process, &Backend>) -> Process {
    let blocker_of = |waiter: &Process| Some((waiter.0, *blocked.get(waiter)?.blocked_by.first()?));
    let mut path = Vec::new();
    for one in std::iter::successors(Some(start), blocker_of) {
        if let Some(at) = path.iter().position(|&known| known == one) {
            return path[at..].iter().copied().min().unwrap_or(one);
        }
        path.push(one);
    }
    path.pop().unwrap_or(start)
}

#[cfg(test)]
pub(super) mod tests {
    use cmdstat_protocol::snapshot::Backend;

    pub fn backend(pid: u32, blocked_by: &[u32]) -> Backend {
        let mut backend = Backend::default();
        (backend.id, backend.pid, backend.blocked_by) = (pid.into(), pid, blocked_by.into());
        backend
    }

    fn trees(all: &[(u32, &[u32])]) -> Vec<(u32, Vec<(u32, usize)>)> {
        let backends = Vec::from_iter(all.iter().map(|(pid, blockers)| backend(*pid, blockers)));
        let trees = super::trees(&backends, |_| true).into_iter();
        let pids = |blocked: Vec<(&Backend, usize)>| {
            blocked
                .iter()
                .map(|(one, depth)| (one.pid, *depth))
                .collect()
        };
        trees
            .map(|tree| (tree.root.pid, pids(tree.blocked)))
            .collect()
    }

    #[test]
    fn a_queue_hangs_from_its_holder_and_a_bystander_is_in_no_tree() {
        let found = trees(&[
            (1, &[]),
            (2, &[]),
            (3, &[1]),
            (4, &[3]),
            (5, &[3, 4]),
            (6, &[1]),
            (7, &[0]),
        ]);
        let queue = vec![(3, 1), (4, 2), (5, 2), (6, 1)];
        assert_eq!(found, [(1, queue), (0, vec![(7, 1)])]);
    }

    #[test]
    fn a_waiter_for_two_holders_is_under_both_and_a_deadlock_has_a_root() {
        assert_eq!(
            trees(&[(3, &[1, 2])]),
            [(1, vec![(3, 1)]), (2, vec![(3, 1)])]
        );
        let deadlock = trees(&[(1, &[9]), (8, &[9]), (9, &[8])]);
        assert_eq!(deadlock, [(8, vec![(9, 1), (1, 2)])]);
    }
}
