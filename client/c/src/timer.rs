//! Commands that the library times.

use std::ptr;

use cmdstat_client::{Command, Prepared, Timer};

use crate::backend::cmdstat_backend;
use crate::boundary::{SizePrefixed, cmdstat_text, with_handle};
use crate::event::{cmdstat_event, cmdstat_prepared};
use crate::tags::{cmdstat_tag, tag_array, with_strings};

/// The most bytes of a command that are copied: one more than can be sent whole, so that the client
/// still sees that a longer text is cut.
const MAX_COPY: usize = (16 << 20) + 1;
/// The most bytes of a tag's key or value that are copied, which is more than are sent.
const MAX_TAG_COPY: usize = 256;
/// A backend keeps its text buffer for the next command, unless it has grown beyond this.
const MAX_KEPT_CAPACITY: usize = 64 << 10;

/// A backend's running command.
#[derive(Default)]
pub(crate) struct RunningCommand {
    /// Borrows the backend, `tags`, and `text` or `prepared`, which stay as they are until it has ended.
    timer: Option<Timer<'static>>,
    text: Vec<u8>,
    prepared: Option<Prepared>,
    /// Borrows `tag_texts`.
    tags: Vec<(&'static str, &'static str)>,
    tag_texts: String,
}

impl RunningCommand {
    pub(crate) fn abandon(&mut self) {
        self.timer = None;
        self.tags.clear();
    }

    /// Copies the tags of the next command, once the last has been abandoned.
    fn store_tags(&mut self, tags: &[(&str, &str)]) {
        let copied_len = |text: &str| text.floor_char_boundary(MAX_TAG_COPY);
        self.tag_texts.clear();
        for text in tags.iter().flat_map(|&(key, value)| [key, value]) {
            self.tag_texts.push_str(&text[..copied_len(text)]);
        }
        // SAFETY: `tag_texts` changes only here, while `tags` is empty and there is no timer.
        let mut rest: &'static str = unsafe { &*ptr::from_ref(self.tag_texts.as_str()) };
        let mut next = |text| {
            let copy;
            (copy, rest) = rest.split_at(copied_len(text));
            copy
        };
        (self.tags).extend(tags.iter().map(|&(key, value)| (next(key), next(value))));
    }
}

/// Ends the running command, if any, and starts the one that `store` stores.
#[inline]
unsafe fn start(
    backend: *mut cmdstat_backend,
    tags: &[cmdstat_tag],
    store: impl FnOnce(&mut RunningCommand) -> Option<Command<'_>>,
) {
    // SAFETY: by the contract, and one thread at a time starts and finishes commands. The
    // borrows that are made `'static` last as `RunningCommand::timer` says.
    unsafe {
        with_handle(backend, |handle| {
            let running = handle.running.get();
            (*running).abandon();
            if !tags.is_empty() {
                with_strings(tags, |tags| (*running).store_tags(tags));
            }
            let tags = &*ptr::from_ref((*running).tags.as_slice());
            match store(&mut *running) {
                Some(command) => {
                    let backend = &*ptr::from_ref(&handle.backend);
                    (*running).timer = Some(backend.start_tagged(command, tags));
                }
                None => handle.client.count_dropped(1),
            }
        })
    }
}

#[inline]
unsafe fn end(backend: *mut cmdstat_backend, report: impl FnOnce(&cmdstat_backend, Timer<'_>)) {
    // SAFETY: by the contract, and one thread at a time starts and finishes commands.
    unsafe {
        with_handle(backend, |handle| {
            let running = handle.running.get();
            if let Some(timer) = (*running).timer.take() {
                report(handle, timer);
            }
            if (*running).text.capacity() > MAX_KEPT_CAPACITY {
                (*running).text = Vec::new();
            }
        })
    }
}

/// Starts to time a command, which shows in the activity view while it runs. The text is copied.
/// If the backend's last command was not finished, that counts as failed, with the code
/// `abandoned`. One thread at a time may start and finish a backend's commands.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_start(backend: *mut cmdstat_backend, command: cmdstat_text) {
    // SAFETY: by the contract.
    unsafe { cmdstat_start_tagged(backend, command, ptr::null(), 0) }
}

/// Like `cmdstat_start`, with an array of tags for the command's event and samples. They are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_start_tagged(
    backend: *mut cmdstat_backend,
    command: cmdstat_text,
    tags: *const cmdstat_tag,
    tags_len: usize,
) {
    // SAFETY: by the contract.
    unsafe {
        start(backend, tag_array(tags, tags_len), |running| {
            let text = command.bytes();
            let text = &text[..text.len().min(MAX_COPY)];
            running.text.clear();
            running.text.try_reserve(text.len()).ok()?;
            running.text.extend_from_slice(text);
            Some(Command::from(&running.text))
        })
    }
}

/// Like `cmdstat_start`, for a prepared command.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_start_prepared(
    backend: *mut cmdstat_backend,
    prepared: *const cmdstat_prepared,
) {
    // SAFETY: by the contract.
    unsafe { cmdstat_start_prepared_tagged(backend, prepared, ptr::null(), 0) }
}

/// Like `cmdstat_start_tagged`, for a prepared command.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_start_prepared_tagged(
    backend: *mut cmdstat_backend,
    prepared: *const cmdstat_prepared,
    tags: *const cmdstat_tag,
    tags_len: usize,
) {
    // SAFETY: by the contract.
    unsafe {
        start(backend, tag_array(tags, tags_len), |running| {
            running.prepared = prepared.as_ref().map(|prepared| prepared.0.clone());
            Some((running.prepared.as_ref()).map_or_else(Command::default, Command::from))
        })
    }
}

/// The started command succeeded, and returned or changed this many rows. Like
/// `cmdstat_fail` and `cmdstat_finish_with`, it does nothing if no command is running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_finish(backend: *mut cmdstat_backend, rows: u64) {
    // SAFETY: by the contract.
    unsafe { end(backend, |_, timer| timer.finish(rows)) }
}

/// The started command failed, with a code as for `cmdstat_event.error`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_fail(backend: *mut cmdstat_backend, code: cmdstat_text) {
    // SAFETY: by the contract.
    unsafe { end(backend, |_, timer| timer.fail(&code.string())) }
}

/// The started command ended as `event` says. Its `command`, `prepared` and `duration_ns` are
/// ignored. If it has tags, they replace those that the command was started with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_finish_with(
    backend: *mut cmdstat_backend,
    event: *const cmdstat_event,
) {
    // SAFETY: by the contract.
    unsafe {
        end(backend, |handle, timer| {
            cmdstat_event::read(event).complete(timer.stop(), |event| handle.backend.record(event));
        })
    }
}
