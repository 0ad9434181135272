//! No call on a backend's path waits for another thread, and no drop sleeps.
//!
//! Each test runs in a child, whose alarm ends it if it hangs. A thread is frozen inside the
//! client, as the scheduler freezes one that a real-time thread preempts.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use cmdstat_client::{Activity, Backend, Client, Labels, State};
use support::{MS, Spy, event, filter_system_calls, in_child};

/// How many threads are frozen.
static FROZEN: AtomicUsize = AtomicUsize::new(0);
static THAWED: AtomicBool = AtomicBool::new(false);

type SizeFilter = fn(usize) -> bool;

thread_local! {
    /// The thread freezes at its next allocation of a size for which this holds.
    static FREEZE_AT: Cell<Option<SizeFilter>> = const { Cell::new(None) };
    /// The system's allocator has locks too, so a signal does not freeze a thread inside it.
    static IN_ALLOCATOR: Cell<bool> = const { Cell::new(false) };
}

fn wait_until(done: impl Fn() -> bool) {
    while !done() {
        thread::sleep(MS / 10);
    }
}

fn freeze() {
    FROZEN.fetch_add(1, SeqCst);
    while !THAWED.load(SeqCst) {
        thread::sleep(MS * FROZEN.load(SeqCst) as u32);
    }
    FROZEN.fetch_sub(1, SeqCst);
}

struct Freezing;

// SAFETY: it leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Freezing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if FREEZE_AT.get().is_some_and(|at| at(layout.size())) {
            FREEZE_AT.set(None);
            freeze();
        }
        IN_ALLOCATOR.set(true);
        // SAFETY: the caller's promises hold.
        let block = unsafe { System.alloc(layout) };
        IN_ALLOCATOR.set(false);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_ALLOCATOR.set(true);
        // SAFETY: the caller's promises hold.
        unsafe { System.dealloc(block, layout) };
        IN_ALLOCATOR.set(false);
    }
}

#[global_allocator]
static FREEZING: Freezing = Freezing;

#[test]
fn a_command_starts_and_is_shown_though_the_ticker_is_frozen_while_it_reads_the_last_one() {
    let test = || {
        let mut spy = Spy::new();
        let client = spy.threadless();
        let (backend, first) = (client.backend(Labels::new()), "x".repeat(777));
        let timer = backend.start(&first);
        let _running = thread::scope(|scope| {
            scope.spawn(|| {
                // That is where it copies the command's text.
                FREEZE_AT.set(Some(|size| size == 777));
                while !THAWED.load(SeqCst) {
                    thread::sleep(client.tick().min(10 * MS));
                }
            });
            wait_until(|| FROZEN.load(SeqCst) == 1);
            timer.finish(1);
            let running = backend.start("second");
            backend.set_wait("IO");
            THAWED.store(true, SeqCst);
            running
        });
        spy.tick_until(&client, |spy| {
            (spy.activity.iter()).any(|seen| seen.text == "second" && seen.wait == "IO")
        });
    };
    assert_eq!(in_child(test), 0);
}

/// Makes each call that must not wait, and returns how many events that reported.
fn every_call(client: &Client, shared: &Backend, long: &str) -> u64 {
    let timer = shared.start("SELECT 1");
    shared.set_wait("IO");
    shared.set_in_transaction(true);
    timer.finish(1);
    shared.set_activity(Activity::new(State::Idle));
    client.backend(Labels::new()).record(event(long));
    client.count_dropped(1);
    client.tick();
    client.stats();
    3
}

#[test]
fn every_call_returns_wherever_another_thread_is_frozen() {
    static SIGNALS_IGNORED: AtomicUsize = AtomicUsize::new(0);
    static DONE: AtomicBool = AtomicBool::new(false);
    extern "C" fn on_signal(_: libc::c_int) {
        match IN_ALLOCATOR.get() {
            true => drop(SIGNALS_IGNORED.fetch_add(1, SeqCst)),
            false => freeze(),
        }
    }
    let test = || {
        let spy = Spy::new();
        let client = spy
            .builder()
            .threadless()
            .chunk_rate(1 << 30)
            .build()
            .unwrap();
        let shared = Arc::new(client.backend(Labels::new()));
        let long = "x".repeat(70_000);
        // SAFETY: the handler only uses atomics and thread-locals with no destructor, and sleeps.
        unsafe { libc::signal(libc::SIGUSR1, on_signal as *const () as libc::sighandler_t) };
        let mut events = 0;
        let other = thread::spawn({
            let (client, shared, long) = (client.clone(), shared.clone(), long.clone());
            move || {
                let mut events = 0;
                while !DONE.load(SeqCst) {
                    events += every_call(&client, &shared, &long);
                }
                events
            }
        });
        wait_until(|| client.stats().events > 0);
        for _ in 0..200 {
            THAWED.store(false, SeqCst);
            SIGNALS_IGNORED.store(0, SeqCst);
            // SAFETY: the thread has not been joined.
            unsafe { libc::pthread_kill(other.as_pthread_t(), libc::SIGUSR1) };
            wait_until(|| FROZEN.load(SeqCst) + SIGNALS_IGNORED.load(SeqCst) == 1);
            events += every_call(&client, &shared, &long);
            THAWED.store(true, SeqCst);
            wait_until(|| FROZEN.load(SeqCst) == 0);
        }
        DONE.store(true, SeqCst);
        events += other.join().unwrap();
        client.close();
        let stats = client.stats();
        assert_eq!((stats.events, stats.sent + stats.dropped), (events, events));
    };
    assert_eq!(in_child(test), 0);
}

#[test]
fn an_event_that_finds_every_sender_frozen_enters_the_ledger_as_dropped() {
    const SENDERS: usize = 256;
    let test = || {
        let mut spy = Spy::new();
        let client = spy.threadless();
        let backend = client.backend(Labels::new().unlisted());
        thread::scope(|scope| {
            for _ in 0..SENDERS {
                scope.spawn(|| {
                    // That is where it makes a sender, which it holds by then.
                    FREEZE_AT.set(Some(|_| true));
                    backend.record(event("SELECT 1"));
                });
            }
            wait_until(|| FROZEN.load(SeqCst) == SENDERS);
            backend.record(event("SELECT 2"));
            assert_eq!(client.stats().dropped, 1);
            THAWED.store(true, SeqCst);
        });
        spy.tick_until(&client, |spy| {
            spy.headers.iter().any(|header| header.dropped == 1)
        });
        let stats = client.stats();
        assert_eq!((stats.events, stats.sent, stats.dropped), (257, 256, 1));
    };
    assert_eq!(in_child(test), 0);
}

/// Drops a value on a thread that kills the process if it sleeps or yields.
fn drop_without_sleeping(value: impl Send + 'static) {
    let sleeps = [
        libc::SYS_nanosleep,
        libc::SYS_clock_nanosleep,
        libc::SYS_sched_yield,
    ];
    let dropper = thread::spawn(move || {
        filter_system_calls(
            &sleeps,
            libc::SECCOMP_RET_KILL_PROCESS,
            libc::SECCOMP_RET_ALLOW,
        );
        drop(value);
    });
    dropper.join().unwrap();
}

#[test]
fn a_drop_does_not_sleep_and_an_exit_right_after_it_loses_nothing() {
    // Short events end in a burst, after which the second goodbye waits. A long text is paced.
    for (text, events) in [("SELECT 1".into(), 4000), ("x".repeat(100_000), 1)] {
        for threadless in [false, true] {
            let mut spy = Spy::new();
            let status = in_child(|| {
                let builder = spy.builder().chunk_rate(2 << 20);
                let builder = if threadless {
                    builder.threadless()
                } else {
                    builder
                };
                let client = builder.build().unwrap();
                let backend = client.backend(Labels::new());
                (0..events).for_each(|_| backend.record(event(&text)));
                drop_without_sleeping((client, backend));
                // SAFETY: as when `main` returns.
                unsafe { libc::exit(0) }
            });
            assert_eq!((status, spy.read().events.len()), (0, events));
            assert!(spy.whole(&spy.events[0]) == Some(text.clone().into_bytes()));
            let goodbyes = spy.headers.iter().filter(|header| header.goodbye);
            assert_eq!(goodbyes.count(), 2 * spy.senders().len());
            spy.assert_ledger_balances();
        }
    }
}

#[test]
fn a_threadless_drop_cuts_a_text_that_needs_pacing_and_still_counts_its_event() {
    let mut spy = Spy::new();
    let status = in_child(|| {
        let client = spy.threadless();
        (client.backend(Labels::new())).record(event(&"x".repeat(1 << 20)));
        drop_without_sleeping(client);
    });
    assert_eq!((status, spy.read().events.len()), (0, 1));
    assert!(spy.whole(&spy.events[0]).is_none() && spy.headers.last().unwrap().goodbye);
}

#[test]
fn long_texts_of_two_senders_take_turns_and_both_arrive_whole() {
    let test = || {
        let mut spy = Spy::new();
        let client = spy.threadless();
        let backend = client.backend(Labels::new().unlisted());
        let texts = ["a", "b"].map(|letter| letter.repeat(500_000));
        thread::scope(|scope| {
            scope.spawn(|| {
                FREEZE_AT.set(Some(|size| size == 500_000));
                backend.record(event(&texts[0]));
            });
            wait_until(|| FROZEN.load(SeqCst) == 1);
            backend.record(event(&texts[1]));
            THAWED.store(true, SeqCst);
        });
        // The collector would give up on a sender whose text waited for the other's to end.
        spy.tick_until(&client, |spy| spy.wire.len() >= 2);
        assert_ne!(spy.headers[0].sender, spy.headers[1].sender);
        spy.tick_until(&client, |spy| {
            spy.events.iter().all(|seen| spy.whole(seen).is_some())
        });
        let mut arrived = Vec::from_iter(spy.events.iter().filter_map(|seen| spy.whole(seen)));
        arrived.sort();
        assert!(arrived == texts.map(String::into_bytes));
    };
    assert_eq!(in_child(test), 0);
}
