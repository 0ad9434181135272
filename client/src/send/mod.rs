//! The senders of one process, and how threads share them.

mod long;
mod route;
mod sender;
mod stream;
mod written;

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

pub(crate) use route::{Route, Target};
use sender::{Body, Sender};

use crate::alarm::Alarm;
use crate::labels::KeyedLabels;
use crate::sys::clock::{self, SECOND};
use crate::{Event, Guard, Lock, Stats};

/// The most senders in a process. One comes into being only when those before it were in use.
const LANES: usize = 32;
/// The longest that a flush waits for long commands.
const FLUSH_WAIT: i64 = 10 * SECOND;
/// After a burst, the collector gets this long to make room for the second goodbye.
const GOODBYE_GAP: Duration = Duration::from_millis(20);

thread_local! {
    /// The lane that this thread had last.
    static HOME: Cell<usize> = const { Cell::new(0) };
}

/// On cache lines of its own, so that threads do not slow each other.
#[repr(align(128))]
#[derive(Default)]
struct Lane(Lock<Option<Sender>>);

pub(crate) struct Senders {
    lanes: Box<[Lane; LANES]>,
    route: Arc<Route>,
    long: long::Queue,
    closed: AtomicBool,
    /// Wakes the ticker.
    pub alarm: Alarm,
}

/// A lane that has its sender.
pub(crate) struct Held<'a>(Guard<'a, Option<Sender>>);

impl Deref for Held<'_> {
    type Target = Sender;

    fn deref(&self) -> &Sender {
        self.0.as_ref().expect("opened before it was held")
    }
}

impl DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Sender {
        self.0.as_mut().expect("opened before it was held")
    }
}

impl Senders {
    pub fn new(route: &Arc<Route>) -> Self {
        Self {
            lanes: Box::default(),
            route: Arc::clone(route),
            long: long::Queue::default(),
            closed: AtomicBool::new(false),
            alarm: Alarm::default(),
        }
    }

    #[inline(always)]
    pub fn record(&self, labels: &KeyedLabels, event: &Event<'_>) {
        let mut lane = self.free_lane();
        let body = Body {
            command: event.command,
            ..Body::default()
        };
        if let Some(sender) = &mut *lane
            && event.parameters.is_empty()
            && !event.cut
            && sender.append(labels, event, body, false)
        {
            return;
        }
        self.record_slowly(lane, labels, *event);
    }

    #[inline(always)]
    fn free_lane(&self) -> Guard<'_, Option<Sender>> {
        let home = self.lanes[HOME.get() % LANES].0.try_lock();
        home.unwrap_or_else(|| self.move_home())
    }

    #[cold]
    fn move_home(&self) -> Guard<'_, Option<Sender>> {
        loop {
            for (number, lane) in self.lanes.iter().enumerate() {
                if let Some(lane) = lane.0.try_lock() {
                    HOME.set(number);
                    return lane;
                }
            }
            // More threads than lanes were preempted in the middle of a copy. Let one finish.
            thread::yield_now();
        }
    }

    fn open<'a>(&self, lane: &'a mut Option<Sender>) -> &'a mut Sender {
        lane.get_or_insert_with(|| {
            let mut sender = Sender::new(Arc::clone(&self.route));
            if self.closed.load(Ordering::SeqCst) {
                sender.stream.close();
            }
            sender
        })
    }

    fn hold<'a>(&self, mut lane: Guard<'a, Option<Sender>>) -> Held<'a> {
        self.open(&mut lane);
        Held(lane)
    }

    /// A sender that nobody else is using.
    pub fn any(&self) -> Held<'_> {
        self.hold(self.free_lane())
    }

    /// The sender of activity and of paced chunks, which the collector ties to their sender.
    pub fn first(&self) -> Held<'_> {
        self.hold(self.lanes[0].0.lock())
    }

    fn each(&self, mut work: impl FnMut(&mut Sender)) {
        for lane in self.lanes.iter() {
            lane.0.lock().iter_mut().for_each(&mut work);
        }
    }

    pub fn tick(&self, now: i64) {
        self.each(|sender| sender.tick(now));
    }

    pub fn send_batches(&self) {
        self.each(Sender::send_batch);
    }

    pub fn flush(&self) {
        self.send_batches();
        self.finish_chunks();
    }

    fn finish_chunks(&self) {
        let deadline = clock::monotonic() + FLUSH_WAIT;
        while let Some(due) = self.send_chunks().filter(|&due| due < deadline) {
            thread::sleep(clock::between(clock::monotonic(), due));
        }
    }

    /// Says goodbye twice: if that is lost, the collector cannot know what else was.
    pub fn close(&self) {
        self.finish_chunks();
        match self.long.abandon() {
            0 => {}
            texts => self.first().stream.count_incomplete(texts),
        }
        self.closed.store(true, Ordering::SeqCst);
        let mut burst = false;
        self.each(|sender| burst |= sender.say_goodbye());
        if burst {
            thread::sleep(GOODBYE_GAP);
        }
        self.each(|sender| {
            sender.say_goodbye();
            sender.stream.close();
        });
    }

    pub fn stats(&self) -> Stats {
        if self.closed.load(Ordering::SeqCst) {
            // Nothing will leave any more; this counts what waits as dropped.
            self.send_batches();
        }
        let mut all = Stats::default();
        self.each(|sender| {
            let one = sender.stats();
            all.events = all.events.saturating_add(one.events);
            all.dropped = all.dropped.saturating_add(one.dropped);
            all.sent += one.sent;
            all.incomplete += one.incomplete;
            all.datagrams += one.datagrams;
        });
        all
    }
}
