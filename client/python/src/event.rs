//! Python's values as the parts of an event. A value of the wrong type raises nothing.

use std::borrow::Cow;
use std::time::Duration;

use cmdstat_client::Event;
use pyo3::exceptions::PyException;
use pyo3::prelude::{Bound, PyAny, PyAnyMethods, PyResult};
use pyo3::types::{PyBytes, PyBytesMethods, PyString, PyStringMethods};

/// How a command ended.
pub struct Outcome {
    pub duration: Duration,
    pub rows: u64,
    pub error: Option<String>,
    pub counters: Vec<(String, u64)>,
    pub parameters: String,
}

impl Outcome {
    pub fn with_event(&self, command: &[u8], take: impl FnOnce(Event<'_>)) {
        let counters = self.counters.iter();
        let counters = Vec::from_iter(counters.map(|(name, amount)| (name.as_str(), *amount)));
        let event = (Event::new(command, self.duration).rows(self.rows))
            .counters(&counters)
            .parameters(&self.parameters);
        take(self.error.as_ref().map_or(event, |code| event.error(code)));
    }
}

/// A command's text. Any other object is not printed, because it may hold bind values.
pub fn text_of<'a>(command: &'a Bound<'_, PyAny>) -> Cow<'a, [u8]> {
    if let Ok(text) = command.cast::<PyString>() {
        return match text.to_string_lossy() {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        };
    }
    let bytes = command.cast::<PyBytes>().map(|bytes| bytes.as_bytes());
    bytes.unwrap_or(b"(unreadable)").into()
}

/// A number of rows or the like. Drivers give -1 or `None` where they do not know it.
pub fn count_of(count: &Bound<'_, PyAny>) -> u64 {
    count
        .extract::<i64>()
        .map_or(0, |count| count.max(0) as u64)
}

/// The code of an error, which is an exception or a code already.
pub fn code_of(error: &Bound<'_, PyAny>) -> PyResult<String> {
    describe("error_code", error)
}

/// Bind values as a person would read them.
pub fn parameters_of(parameters: &Bound<'_, PyAny>) -> PyResult<String> {
    describe("parameters_text", parameters)
}

/// The import fails late in Python's exit. Only the like of `KeyboardInterrupt`, which is meant for
/// the application, is passed on.
fn describe(function: &str, value: &Bound<'_, PyAny>) -> PyResult<String> {
    let module = value.py().import("cmdstat._describe");
    match module.and_then(|module| module.call_method1(function, (value,))) {
        Ok(text) => Ok(text.to_string()),
        Err(error) if error.is_instance_of::<PyException>(value.py()) => Ok("unknown".into()),
        Err(error) => Err(error),
    }
}
