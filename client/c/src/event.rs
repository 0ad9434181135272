//! Commands that the host has timed, prepared commands and plans.

use std::array;
use std::borrow::Cow;
use std::mem::offset_of;
use std::time::{Duration, SystemTime};

use cmdstat_client::{Command, Event, Plan, Prepared};

use crate::backend::cmdstat_backend;
use crate::boundary::{
    SizePrefixed, array, catch_panic, cmdstat_text, from_handle, into_handle, with_handle,
};
use crate::tags::{cmdstat_tag, tag_array, with_strings};

/// A command that runs many times. Its text is recognised without being read.
pub struct cmdstat_prepared(pub(crate) Prepared);

/// The plan by which a command ran.
pub struct cmdstat_plan(Plan);

/// The most counters on one event. Any more are ignored.
pub const CMDSTAT_MAX_COUNTERS: usize = 16;

/// In the `flags` of an event or of activity: the host has only the start of the command.
/// Such an event is counted apart from whole commands, and marked incomplete.
pub const CMDSTAT_CUT: u32 = 1;
/// In `cmdstat_event.flags`: it ran inside another command. Nested commands have groups of their
/// own, and their time is not added to the total.
pub const CMDSTAT_NESTED: u32 = 2;

/// A named amount, which the collector sums per group.
#[repr(C)]
pub struct cmdstat_counter {
    /// Cut at 48 bytes.
    pub name: cmdstat_text,
    /// What this event adds.
    pub value: u64,
}

/// A finished command.
#[repr(C)]
pub struct cmdstat_event {
    /// `sizeof(cmdstat_event)`.
    pub size: usize,
    /// Its text. Up to 16 MiB travel whole.
    pub command: cmdstat_text,
    /// If not NULL, it stands in for `command`.
    pub prepared: *const cmdstat_prepared,
    /// How long it took.
    pub duration_ns: u64,
    /// The rows that it returned or changed.
    pub rows: u64,
    /// If not empty, it failed with this code, such as an SQLSTATE, of up to 64 bytes. A code is
    /// stored as it is, so do not pass a message that could hold a secret.
    pub error: cmdstat_text,
    /// An array of `counters_len` counters.
    pub counters: *const cmdstat_counter,
    /// Up to CMDSTAT_MAX_COUNTERS.
    pub counters_len: usize,
    /// When it ended, in nanoseconds since 1970. 0 is now, to within a few milliseconds.
    pub ended_unix_ns: u64,
    /// The host's own id for the command. 0 is none.
    pub query_id: u64,
    /// Its bind parameters as a person would read them, such as `$1 = '7'`. They reach the
    /// statement log only, and only if the collector runs with `--keep-literals`.
    pub parameters: cmdstat_text,
    /// CMDSTAT_CUT and CMDSTAT_NESTED, joined by `|`.
    pub flags: u64,
    /// An array of `tags_len` tags.
    pub tags: *const cmdstat_tag,
    /// Up to CMDSTAT_MAX_TAGS.
    pub tags_len: usize,
    /// The plan by which it ran, or NULL.
    pub plan: *const cmdstat_plan,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl SizePrefixed for cmdstat_event {
    const FIRST_SIZE: usize = offset_of!(Self, flags) + size_of::<u64>();
}

impl cmdstat_event {
    /// An event with only this one's command and duration.
    #[inline(always)]
    unsafe fn timed(&self) -> Event<'_> {
        // SAFETY: by the contract.
        let command = unsafe {
            match self.prepared.as_ref() {
                Some(prepared) => Command::from(&prepared.0),
                None => Command::from(self.command.bytes()),
            }
        };
        Event::new(command, Duration::from_nanos(self.duration_ns))
    }

    /// Adds the other fields to `timed`, which has the command and the duration, and reports it.
    #[inline(always)]
    pub(crate) unsafe fn complete(&self, timed: Event<'_>, report: impl FnOnce(Event<'_>)) {
        // SAFETY: by the contract.
        let (error, parameters, counters) = unsafe {
            let counters = array(self.counters, self.counters_len.min(CMDSTAT_MAX_COUNTERS));
            (self.error.string(), self.parameters.bytes(), counters)
        };
        let mut event = (timed.rows(self.rows).parameters(parameters))
            .cut(self.flags & u64::from(CMDSTAT_CUT) != 0)
            .nested(self.flags & u64::from(CMDSTAT_NESTED) != 0);
        if !error.is_empty() {
            event = event.error(&error);
        }
        if self.ended_unix_ns != 0 {
            let since = Duration::from_nanos(self.ended_unix_ns);
            event = event.ended_at(SystemTime::UNIX_EPOCH + since);
        }
        if self.query_id != 0 {
            event = event.query_id(self.query_id);
        }
        // SAFETY: by the contract.
        unsafe {
            if let Some(plan) = self.plan.as_ref() {
                event = event.plan(&plan.0);
            }
            match (counters, tag_array(self.tags, self.tags_len)) {
                ([], []) => report(event),
                (_, []) => with_counters(event, counters, report),
                ([], tags) => with_strings(tags, |tags| report(event.tags(tags))),
                (_, tags) => {
                    with_strings(tags, |tags| {
                        with_counters(event.tags(tags), counters, report)
                    });
                }
            }
        }
    }
}

#[inline(never)]
unsafe fn with_counters(event: Event, given: &[cmdstat_counter], report: impl FnOnce(Event<'_>)) {
    let names: [Cow<str>; CMDSTAT_MAX_COUNTERS] = array::from_fn(|at| {
        // SAFETY: by the contract.
        (given.get(at)).map_or("".into(), |counter| unsafe { counter.name.string() })
    });
    let mut counters = [("", 0); CMDSTAT_MAX_COUNTERS];
    for ((slot, name), counter) in counters.iter_mut().zip(&names).zip(given) {
        *slot = (name, counter.value);
    }
    report(event.counters(&counters[..given.len()]));
}

/// Reports a command that has been timed already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_record(
    backend: *mut cmdstat_backend,
    event: *const cmdstat_event,
) {
    if event.is_null() {
        return;
    }
    // SAFETY: by the contract.
    unsafe {
        with_handle(backend, |backend| {
            let event = cmdstat_event::read(event);
            event.complete(event.timed(), |event| backend.backend.record(event));
        })
    }
}

/// Reports that a command was found running, and waiting for `wait`, or on the CPU if that is
/// empty. It is for hosts that take their own samples, and open the client with
/// CMDSTAT_NO_SAMPLING. The duration is the time that the sample stands for. Rows, error, counters
/// and parameters are ignored. A sample is no call, and `cmdstat_stats` does not count it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_record_sample(
    backend: *mut cmdstat_backend,
    sample: *const cmdstat_event,
    wait: cmdstat_text,
) {
    if sample.is_null() {
        return;
    }
    // SAFETY: by the contract.
    unsafe {
        with_handle(backend, |backend| {
            let (sample, wait) = (cmdstat_event::read(sample), wait.string());
            sample.complete(sample.timed(), |sample| {
                backend.backend.record_sample(sample, &wait)
            });
        })
    }
}

/// Copies a command's text. The result works with any client, backend and thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_prepare(command: cmdstat_text) -> *mut cmdstat_prepared {
    // SAFETY: by the contract.
    catch_panic(|| into_handle(cmdstat_prepared(Prepared::new(unsafe { command.bytes() }))))
}

/// Frees a prepared command, even one that has been started and has yet to finish.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_prepared_free(prepared: *mut cmdstat_prepared) {
    // SAFETY: by the contract.
    drop(unsafe { from_handle(prepared) });
}

/// Copies and hashes a plan's outline: a line for each node, indented by two spaces for each level.
/// One over 16 KiB is cut at the end of a line. It is stored as it is, so it must hold no literals.
/// The result works with any client, backend and thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_plan_new(outline: cmdstat_text) -> *mut cmdstat_plan {
    // SAFETY: by the contract.
    catch_panic(|| into_handle(cmdstat_plan(Plan::new(unsafe { outline.bytes() }))))
}

/// Frees a plan. Its outline still reaches the collector.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_plan_free(plan: *mut cmdstat_plan) {
    // SAFETY: by the contract.
    drop(unsafe { from_handle(plan) });
}
