//! Samples of running commands. Each sum is judged by the time that the test really took.

mod support;

use std::thread;
use std::time::{Duration, Instant};

use cmdstat_client::{Activity, Client, Labels, Plan, State};
use cmdstat_protocol::datagram::Digest;
use support::{MS, Spy, event, owned};

fn sampled(spy: &Spy, wait: &str) -> Duration {
    let samples = spy.samples.iter().filter(|(reason, _)| reason == wait);
    Duration::from_nanos(samples.map(|(_, sample)| sample.record.duration_ns).sum())
}

#[track_caller]
fn assert_near(sampled: Duration, real: Duration, tolerance: f64) {
    let error = sampled.div_duration_f64(real) - 1.0;
    assert!(error.abs() <= tolerance, "{sampled:?} for {real:?}");
}

fn threadless(spy: &Spy, period: Duration) -> Client {
    let builder = spy.builder().threadless().sample_period(period);
    builder.max_datagram(1400).build().unwrap()
}

#[test]
fn a_long_wait_is_sampled_while_it_lasts_with_its_tags() {
    let mut spy = Spy::new();
    let client = spy.client();
    let (backend, tags) = (client.backend(Labels::new()), [("route", "/cart")]);
    let timer = backend.start_tagged("LOCK TABLE t", &tags);
    backend.set_wait("Lock:relation");
    let began = Instant::now();
    spy.wait_until(|spy| sampled(spy, "Lock:relation") >= 4000 * MS);
    let waited = began.elapsed();
    timer.finish(0);
    client.flush();
    assert_near(sampled(spy.read(), "Lock:relation"), waited, 0.1);
    for (_, sample) in &spy.samples {
        assert_eq!(
            (&*sample.text, &sample.tags),
            (&b"LOCK TABLE t"[..], &owned(&tags))
        );
    }
    assert_eq!((spy.events.len(), client.stats().events), (1, 1));
    spy.assert_ledger_balances();
}

#[test]
fn short_commands_and_their_waits_get_their_share_without_a_tick() {
    let mut spy = Spy::new();
    let client = threadless(&spy, MS);
    let backend = client.backend(Labels::new());
    let pause = || {
        let began = Instant::now();
        thread::sleep(MS / 4);
        began.elapsed()
    };
    let (mut on_cpu, mut waiting) = (Duration::ZERO, Duration::ZERO);
    while on_cpu.min(waiting) < 500 * MS {
        let timer = backend.start("SELECT 1");
        on_cpu += pause();
        backend.set_wait("IO");
        waiting += pause();
        timer.finish(1);
        thread::sleep(MS / 2);
        spy.read();
    }
    client.flush();
    assert_near(sampled(spy.read(), ""), on_cpu, 0.25);
    assert_near(sampled(&spy, "IO"), waiting, 0.25);
}

#[test]
fn a_state_that_the_host_sets_is_sampled_only_while_it_is_active_and_known() {
    let mut spy = Spy::new();
    let client = threadless(&spy, MS);
    let backend = client.backend(Labels::new());
    let active = Activity::new(State::Active)
        .command("VACUUM")
        .waiting_for("IO");
    let began = Instant::now();
    backend.set_activity(active.running_for(Duration::from_secs(3600)));
    spy.tick_until(&client, |spy| sampled(spy, "IO") >= 200 * MS);
    backend.set_activity(Activity::new(State::IdleInTransaction).waiting_for("Client"));
    assert!(sampled(&spy, "IO") <= began.elapsed() + 2 * MS);
    spy.tick_until(&client, |spy| spy.shows(State::IdleInTransaction));
    assert!(spy.samples.iter().all(|(wait, _)| wait == "IO"));
}

#[test]
fn a_host_can_turn_sampling_off_and_take_its_own() {
    let mut spy = Spy::new();
    let client = threadless(&spy, Duration::ZERO);
    let backend = client.backend(Labels::new());
    let timer = backend.start("SELECT 1");
    spy.tick_until(&client, |spy| spy.shows(State::Active));
    timer.finish(1);
    let (tags, plan) = ([("job", "mail")], Plan::new("Result"));
    let sample = event("SELECT 2").tags(&tags).plan(&plan).query_id(7);
    backend.record_sample(sample.nested(true).counters(&[("reads", 1)]), "IO");
    backend.record_sample(event("SELECT 3").cut(true), "");
    spy.tick_until(&client, |spy| spy.samples.len() >= 2);
    let [(wait, full), (no_wait, cut)] = &spy.samples[..] else {
        panic!("{:?}", spy.samples)
    };
    assert_eq!(
        (&**wait, &*full.text, &full.tags),
        ("IO", &b"SELECT 2"[..], &owned(&tags))
    );
    let record = full.record;
    assert_eq!(
        (record.duration_ns, record.query_id, record.nested),
        (1_000_000, Some(7), true)
    );
    assert_eq!(record.plan, Some(Digest::of(&spy.outlines[0].1).plan_id()));
    assert!(no_wait.is_empty() && cut.cut && !full.cut);
    spy.assert_ledger_balances();
}

#[test]
fn a_sample_has_its_whole_text_at_any_length_that_can_be_defined() {
    let mut spy = Spy::new();
    let client = threadless(&spy, Duration::ZERO);
    let backend = client.backend(Labels::new());
    for len in [0, 20_000, 65_535, 65_536].into_iter().chain(1150..1320) {
        let text = "x".repeat(len);
        backend.record_sample(event(&text).tags(&[("route", "/cart")]), "Lock:relation");
        client.flush();
        let (_, seen) = spy.read().samples.last().unwrap();
        let whole = len <= 65_535;
        assert_eq!(
            (seen.cut, seen.text.len()),
            (!whole, if whole { len } else { 1024 })
        );
    }
    assert!(spy.largest() <= 1400);
}
