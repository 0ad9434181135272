//! A connection or worker, through which commands are reported.

use std::fmt;
use std::sync::Arc;

use crate::client::{SharedClient, Sink};
use crate::event::{PlainEvent, Source};
use crate::labels::KeyedLabels;
use crate::process::Process;
use crate::scan::{Listing, Slot};
use crate::sys::{clock, fork::PerProcess};
use crate::wakeup::Wakeup;
use crate::{Activity, Command, Event, Labels, OwnedTimer, Recorder, Timer};

/// A connection or worker that runs one command at a time, from
/// [`Client::backend`](crate::Client::backend). It is in the activity view until it is dropped.
///
/// It can be shared between threads. If commands overlap, all are counted, and the activity
/// view shows the one that began first.
pub struct Backend(BackendSink);

enum BackendSink {
    Disabled,
    Memory(Recorder, Labels),
    Udp(UdpBackend),
}

struct UdpBackend {
    labels: Arc<KeyedLabels>,
    binding: PerProcess<ProcessBinding>,
    shared: Arc<SharedClient>,
    listing: Listing,
}

/// The part of a backend that a forked child makes anew.
struct ProcessBinding {
    process: Arc<Process>,
    /// `None` for a backend that is not in the activity view.
    slot: Option<Arc<Slot>>,
}

impl ProcessBinding {
    fn new(shared: &SharedClient, labels: &Arc<KeyedLabels>, listing: Listing) -> Self {
        let process = Arc::clone(shared.process());
        let slot = (listing != Listing::Never).then(|| process.list_backend(labels, listing));
        Self { process, slot }
    }
}

impl Drop for ProcessBinding {
    /// The ticker sees that the slot has no other owner, and reports the backend as closed.
    fn drop(&mut self) {
        if self.slot.take().is_some() {
            self.process.senders.wakeup.schedule_tick_after_fence();
        }
    }
}

impl UdpBackend {
    fn new(shared: &Arc<SharedClient>, labels: Arc<KeyedLabels>, listing: Listing) -> Self {
        Self {
            binding: PerProcess::new(ProcessBinding::new(shared, &labels, listing)),
            shared: Arc::clone(shared),
            labels,
            listing,
        }
    }

    #[inline]
    fn binding(&self) -> &ProcessBinding {
        (self.binding).get(|_| ProcessBinding::new(&self.shared, &self.labels, self.listing))
    }
}

impl Backend {
    pub(crate) fn new(sink: &Sink, labels: Labels, listing: Listing) -> Self {
        Self(match sink {
            Sink::Disabled => BackendSink::Disabled,
            Sink::Memory(recorder) => BackendSink::Memory(recorder.clone(), labels),
            Sink::Udp(handle) => {
                let labels = Arc::new(KeyedLabels::new(labels, &handle.0.hasher));
                BackendSink::Udp(UdpBackend::new(&handle.0, labels, listing))
            }
        })
    }

    /// Another backend with the same client and labels.
    pub(crate) fn sibling(&self, listing: Listing) -> Self {
        Self(match &self.0 {
            BackendSink::Disabled => BackendSink::Disabled,
            BackendSink::Memory(recorder, labels) => {
                BackendSink::Memory(recorder.clone(), labels.clone())
            }
            BackendSink::Udp(udp) => {
                let labels = Arc::clone(&udp.labels);
                BackendSink::Udp(UdpBackend::new(&udp.shared, labels, listing))
            }
        })
    }

    /// Starts to time a command, which shows in the activity view while it runs.
    #[inline]
    pub fn start<'a>(&'a self, command: impl Into<Command<'a>>) -> Timer<'a> {
        Timer::start(self, command.into(), &[])
    }

    /// Like [`start`](Self::start), with [tags](Event::tags) for the command's event and samples.
    ///
    /// ```
    /// # use cmdstat_client::{Client, Labels};
    /// # let backend = Client::disabled().backend(Labels::new());
    /// let tags = [("route", "/cart")];
    /// backend.start_tagged("SELECT * FROM carts", &tags).finish(1);
    /// ```
    #[inline]
    pub fn start_tagged<'a>(
        &'a self,
        command: impl Into<Command<'a>>,
        tags: &'a [(&'a str, &'a str)],
    ) -> Timer<'a> {
        Timer::start(self, command.into(), tags)
    }

    /// Like [`start_tagged`](Self::start_tagged), with a timer that borrows nothing: it shares
    /// the backend, and copies the command and the tags.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use cmdstat_client::{Client, Labels};
    /// # let client = Client::disabled();
    /// let backend = Arc::new(client.backend(Labels::new()));
    /// let timer = backend.start_owned(&format!("VACUUM {}", "carts"), &[("job", "upkeep")]);
    /// std::thread::spawn(move || timer.finish(0));
    /// ```
    pub fn start_owned<'a>(
        self: &Arc<Self>,
        command: impl Into<Command<'a>>,
        tags: &[(&str, &str)],
    ) -> OwnedTimer {
        OwnedTimer::on_backend(Arc::clone(self), command.into(), tags)
    }

    /// Reports a command that has been timed already.
    #[inline(always)]
    pub fn record(&self, event: Event<'_>) {
        let Some(plain) = PlainEvent::of(&event) else {
            return self.record_any(&event);
        };
        let is_tagged = !event.tags.is_empty() || event.plan.is_some();
        match (event.command.source(), is_tagged) {
            (Source::Text(text, None), false) => self.record_plain::<_, false>(text, &plain),
            (Source::Text(text, None), true) => self.record_plain::<_, true>(text, &plain),
            (Source::Prepared(prepared), false) => self.record_plain::<_, false>(prepared, &plain),
            _ => self.record_plain::<_, true>(event.command, &plain),
        }
    }

    /// It is compiled apart for each of the usual kinds of command, with and without tags and a plan.
    #[inline(never)]
    fn record_plain<'a, C: Into<Command<'a>> + Copy, const IS_TAGGED: bool>(
        &self,
        command: C,
        plain: &PlainEvent<'a>,
    ) {
        self.record_made(|| plain.event(command.into(), IS_TAGGED));
    }

    #[inline(never)]
    fn record_any(&self, event: &Event<'_>) {
        self.record_made(|| *event);
    }

    /// Each path makes its own event: one whose address a slow path took would have to stay in
    /// memory, where the compiler cannot see that its fields are constants.
    #[inline(always)]
    fn record_made<'a>(&self, make_event: impl Fn() -> Event<'a>) {
        match &self.0 {
            BackendSink::Udp(udp) => udp.binding().process.record(&udp.labels, make_event),
            BackendSink::Memory(recorder, labels) => recorder.record(labels, make_event()),
            BackendSink::Disabled => {}
        }
    }

    /// Reports that a command was found running, and waiting for `wait`, or on the CPU if that is
    /// empty. It is for hosts that take their own samples: see
    /// [`Builder::sample_period`](crate::Builder::sample_period).
    ///
    /// The event's duration is the time that the sample stands for. Its command, tags, plan,
    /// query id, end, `nested` and `cut` count. A sample is no call, so neither
    /// [`Stats`](crate::Stats) nor a [`Recorder`] shows it.
    pub fn record_sample(&self, sample: Event<'_>, wait: &str) {
        if let BackendSink::Udp(udp) = &self.0 {
            (udp.binding().process).record_sample(&udp.labels, &sample, wait.as_bytes());
        }
    }

    /// Says that a transaction has begun or ended. Between the commands of a transaction the
    /// backend is `idle in transaction`.
    pub fn set_in_transaction(&self, open: bool) {
        self.change_slot(|slot| slot.set_in_transaction(open, clock::coarse()));
    }

    /// Says what the backend waits for, in up to 64 bytes, or `""` for nothing.
    /// The end of a timed command clears it.
    pub fn set_wait(&self, reason: &str) {
        self.change_slot(|slot| {
            if !slot.waits_for(reason) {
                let now = clock::monotonic();
                self.sample_before_change(slot, now);
                slot.set_wait(reason, now);
            }
        });
    }

    /// Replaces all that the activity view shows of this backend. It is for hosts that do not
    /// use [`start`](Self::start). Call it when something changes: the ages grow by themselves.
    pub fn set_activity(&self, activity: Activity<'_>) {
        self.change_slot(|slot| {
            let now = clock::monotonic();
            self.sample_before_change(slot, now);
            slot.set(&activity, now);
        });
    }

    /// Takes the samples that fell in the state that is about to end.
    #[inline(always)]
    pub(crate) fn sample_before_change(&self, slot: &Slot, now: i64) {
        if slot.is_sample_due(now) {
            self.sample(slot, now);
        }
    }

    #[cold]
    #[inline(never)]
    fn sample(&self, slot: &Slot, now: i64) {
        if let BackendSink::Udp(udp) = &self.0 {
            slot.sample(now, |sample, wait| {
                (udp.binding().process).record_sample(&udp.labels, sample, wait);
            });
        }
    }

    #[inline]
    fn change_slot(&self, change: impl FnOnce(&Slot)) {
        if let Some((slot, wakeup)) = self.slot() {
            change(slot);
            wakeup.schedule_tick_after_fence();
        }
    }

    /// Its slot in the activity view, and what to tell of a change to it.
    #[inline]
    pub(crate) fn slot(&self) -> Option<(&Slot, &Wakeup)> {
        let BackendSink::Udp(udp) = &self.0 else {
            return None;
        };
        let ProcessBinding { process, slot } = udp.binding();
        Some((slot.as_deref()?, &process.senders.wakeup))
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend").finish_non_exhaustive()
    }
}
