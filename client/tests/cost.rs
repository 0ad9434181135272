//! What reporting costs a backend in allocations, memory and system calls.
#![allow(unsafe_code)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cmdstat_client::{Activity, Backend, Client, Key, Labels, Plan, Prepared, State};
use support::{Spy, event, refusing_port};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
}

/// Counts for each thread, so tests do not disturb each other.
struct Counting;

// SAFETY: it leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES.set(BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises hold.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promises hold.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

const SQL: &str = "SELECT id, total, created_at FROM orders WHERE customer_id = 42 LIMIT 10";

/// One event of each ordinary kind.
fn ordinary_events(backend: &Backend, prepared: &Prepared) {
    backend.start(SQL).finish(1);
    backend.set_in_transaction(true);
    let timer = backend.start(prepared);
    backend.set_wait("Lock:relation");
    timer.fail("40P01");
    backend.set_in_transaction(false);
    backend.record(event(SQL).counters(&[("reads", 1), ("writes", 2)]));
    backend.record(event(SQL).query_id(1).parameters("$1 = '7'"));
    drop(backend.start_tagged(SQL, &[("route", "/cart")]));
}

#[test]
fn ordinary_events_allocate_nothing_sends_included() {
    let (spy, refusing) = (Spy::new(), refusing_port());
    let builders = [
        spy.builder(),
        spy.builder().key(Key::from_bytes([1; 32])),
        Client::builder().address(refusing.local_addr().unwrap()),
    ];
    for builder in builders {
        let client = builder.threadless().build().unwrap();
        let (backend, prepared) = (client.backend(Labels::new()), Prepared::new(SQL));
        // Until the client has kept the text, which it copies once.
        for _ in 0..5 {
            ordinary_events(&backend, &prepared);
            client.flush();
        }
        let before = ALLOCATIONS.get();
        (0..10_000).for_each(|_| ordinary_events(&backend, &prepared));
        assert_eq!(ALLOCATIONS.get(), before);
        assert!(client.stats().datagrams > 10);
    }
}

#[test]
fn an_owned_timer_allocates_once() {
    let spy = Spy::new();
    let client = spy.threadless();
    let pool = client.backend_pool(Labels::new());
    for round in 0..100 {
        let before = ALLOCATIONS.get();
        pool.start_tagged(SQL, &[("route", "/cart")]).finish(1);
        client.flush();
        assert!(round < 5 || ALLOCATIONS.get() == before + 1);
    }
}

#[test]
fn an_open_backend_takes_under_two_kibibytes_and_a_closed_one_nothing() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let labels = Labels::new().service("shop").database("main").user("app");
    let open = |_| {
        let backend = client.backend(labels.clone());
        backend.start(SQL).finish(1);
        backend
    };
    let before = BYTES.get();
    (0..100_000).map(open).for_each(drop);
    assert!(BYTES.get() - before < 200_000, "closed backends pile up");

    let backends: Vec<_> = (0..10_000).map(open).collect();
    std::thread::sleep(client.tick());
    client.tick();
    let each = (BYTES.get() - before) / backends.len() as isize;
    assert!(each <= 2048, "{each} bytes");
    assert!(!spy.read().events.is_empty());
}

#[test]
fn a_long_text_is_copied_once_and_freed_when_it_has_left() {
    let spy = Spy::new();
    let client = spy.threadless();
    let (backend, text) = (client.backend(Labels::new()), "x".repeat(1 << 20));
    backend.record(event(SQL));
    let before = BYTES.get();
    backend.start(&text).finish(1);
    assert_eq!((BYTES.get() - before) >> 16, 16);
    client.flush();
    assert_eq!((BYTES.get() - before) >> 16, 0);
}

#[test]
fn a_plan_and_a_sample_allocate_nothing_once_they_are_kept() {
    let spy = Spy::new();
    let client = spy.threadless();
    let (backend, plan) = (client.backend(Labels::new()), Plan::new("Result"));
    for round in 0..100 {
        let before = ALLOCATIONS.get();
        let planned = event(SQL).tags(&[("route", "/cart")]).plan(&plan);
        backend.record(planned);
        backend.record_sample(planned, "IO");
        client.flush();
        assert!(round < 5 || ALLOCATIONS.get() == before);
    }
}

#[test]
fn an_idle_backend_gives_back_the_room_of_a_long_command() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let (backend, text) = (client.backend(Labels::new()), "x".repeat(60_000));
    backend.set_activity(Activity::new(State::Idle).kind("first"));
    spy.tick_until(&client, |spy| spy.shows(State::Idle));
    backend.set_activity(Activity::new(State::IdleInTransaction).command(&text));
    backend.set_activity(Activity::new(State::Idle));
    let before = BYTES.get();
    spy.tick_until(&client, |spy| spy.activity.last().unwrap().kind.is_empty());
    assert!(before - BYTES.get() > 50_000);
}

/// From now on, any system call kills the process, but for its exit and the clock, which some
/// virtual machines cannot read without the kernel.
#[cfg(target_os = "linux")]
fn forbid_system_calls() {
    let allowed = [libc::SYS_exit_group, libc::SYS_clock_gettime];
    support::filter_system_calls(
        &allowed,
        libc::SECCOMP_RET_ALLOW,
        libc::SECCOMP_RET_KILL_PROCESS,
    );
}

#[cfg(target_os = "linux")]
#[test]
fn ordinary_events_make_no_system_call_until_the_batch_is_full() {
    let spy = Spy::new();
    let status_after = |rounds| {
        support::in_child(|| {
            let client = spy.threadless();
            let (backend, prepared) = (client.backend(Labels::new()), Prepared::new(SQL));
            ordinary_events(&backend, &prepared);
            forbid_system_calls();
            (0..rounds).for_each(|_| ordinary_events(&backend, &prepared));
            std::mem::forget((client, backend));
        })
    };
    assert_eq!(status_after(300), 0);
    assert_eq!(libc::WTERMSIG(status_after(3000)), libc::SIGSYS);
}
