//! A destination's thread: it writes what is queued, and keeps trying when that fails.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::block::{Block, Pool};
use super::format::{Format, Formatter};
use super::queue::{Queue, Task};
use super::sink::Sink;

const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);
/// How often a destination that never catches up is synced.
const SYNC_EVERY: Duration = Duration::from_millis(100);

pub fn run(mut sink: Box<dyn Sink>, queue: &Queue, format: Format, pool: &Pool) {
    let sink = &mut *sink;
    let mut formatter = Formatter::new(format, 1.0);
    connect(sink, queue);
    let mut synced = Instant::now();
    loop {
        let goes_on = match queue.next() {
            Task::Write(block) => {
                let delivered = deliver(sink, queue, &block, true);
                pool.give(block);
                delivered
            }
            Task::Report(gap) => {
                let mut notice = Block::default();
                formatter.missing(gap.records, gap.time_ns, &mut notice.bytes);
                notice.end_record(gap.time_ns, true);
                deliver(sink, queue, &notice, false)
            }
            Task::Reopen => {
                match sink.reopen() {
                    Ok(reopened) => queue.moved(0, reopened),
                    Err(error) => queue.failed(&error),
                }
                true
            }
            Task::End => false,
        };
        if !goes_on || queue.is_empty() || synced.elapsed() >= SYNC_EVERY {
            sink.sync().unwrap_or_else(|error| queue.failed(&error));
            synced = Instant::now();
        }
        if !goes_on {
            return queue.end();
        }
    }
}

/// Tries to reach the destination until that works or the collector exits. It does not wait for
/// a first record, so that `status` shows an outage, and its end, while nothing is logged.
fn connect(sink: &mut dyn Sink, queue: &Queue) {
    let mut back_off = FIRST_BACK_OFF;
    // From here on, a resolver or a server that does not answer shows as a stall.
    queue.moved(0, false);
    while let Err(error) = sink.connect() {
        queue.failed(&error);
        if queue.status().closing {
            return;
        }
        queue.back_off(back_off);
        back_off = (back_off * 2).min(LONGEST_BACK_OFF);
    }
    queue.moved(0, true);
}

/// Writes all of a block. Returns false if the collector is exiting and that failed.
fn deliver(sink: &mut dyn Sink, queue: &Queue, block: &Block, counts: bool) -> bool {
    let mut back_off = FIRST_BACK_OFF;
    let mut done = 0;
    while done < block.lines.len() {
        let status = queue.status();
        if status.ended {
            return false;
        }
        let ready = match status.reopen {
            true => sink.reopen().map(drop),
            false => Ok(()),
        };
        match ready.and_then(|()| sink.write(block, done, status.behind)) {
            Ok(records) => {
                // A full disk takes the start of a record again and again: that is no recovery.
                queue.moved(if counts { records } else { 0 }, records > 0);
                if records > 0 {
                    back_off = FIRST_BACK_OFF;
                }
                done += records;
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => {
                // What came before must not wait for a full disk to be mended.
                let _ = sink.sync();
                queue.failed(&error);
                if status.closing {
                    return false;
                }
                queue.back_off(back_off);
                back_off = (back_off * 2).min(LONGEST_BACK_OFF);
            }
        }
    }
    true
}
