//! The process's client, from its start until it is closed or replaced.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cmdstat_client::{Client, Error, Key};
use pyo3::exceptions::{PyException, PyRuntimeError, PyValueError};
use pyo3::prelude::{FromPyObject, PyAnyMethods, PyResult, Python, pyfunction};
use pyo3::pybacked::PyBackedBytes;

/// The fields of `cmdstat._client.Settings`, with the defaults filled in.
#[derive(FromPyObject)]
pub struct Settings {
    address: Option<String>,
    key_file: Option<PathBuf>,
    service: PyBackedBytes,
    application: PyBackedBytes,
    parameters: bool,
    enabled: bool,
}

impl Settings {
    fn client(&self) -> Result<Client, Error> {
        if !self.enabled {
            return Ok(Client::disabled());
        }
        let mut builder = Client::builder();
        if let Some(address) = &self.address {
            builder = builder.address(address);
        }
        if let Some(path) = &self.key_file {
            builder = builder.key(Key::from_file(path)?);
        }
        builder.build()
    }
}

pub struct Session {
    pub client: Client,
    pub service: Vec<u8>,
    pub application: Vec<u8>,
    pub sends_parameters: bool,
    is_closed: AtomicBool,
}

/// A closed session stays here until the next one opens, so that `stats` can tell how it ended.
static LATEST: Mutex<Option<Arc<Session>>> = Mutex::new(None);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn latest() -> Option<Arc<Session>> {
    lock(&LATEST).clone()
}

impl Session {
    /// The open session. If there is none, the package opens one by its settings.
    pub fn current(py: Python<'_>) -> PyResult<Arc<Self>> {
        let start = || py.import("cmdstat._client")?.call_method0("start");
        // Late in its exit, Python can import nothing. The closed session then drops the event.
        if !is_open()
            && let Err(error) = start()
            && !error.is_instance_of::<PyException>(py)
        {
            return Err(error);
        }
        latest().ok_or_else(|| PyRuntimeError::new_err("cmdstat has no client"))
    }

    pub fn is_open(&self) -> bool {
        !self.is_closed.load(Relaxed)
    }

    /// Backends leave it at once, and other threads run while it sends its last events.
    fn close(&self, py: Python<'_>) {
        self.is_closed.store(true, Relaxed);
        py.detach(|| self.client.close());
    }
}

#[pyfunction]
pub fn open(py: Python<'_>, settings: Settings, replace: bool) -> PyResult<()> {
    let client = py.detach(|| settings.client());
    let session = Arc::new(Session {
        client: client.map_err(|error| PyValueError::new_err(error.to_string()))?,
        service: settings.service.to_vec(),
        application: settings.application.to_vec(),
        sends_parameters: settings.parameters && settings.enabled,
        is_closed: AtomicBool::new(false),
    });
    // Another thread may have opened one while this one looked up the collector's name.
    let spare = match replace || !is_open() {
        true => lock(&LATEST).replace(session),
        false => Some(session),
    };
    if let Some(spare) = spare {
        spare.close(py);
    }
    Ok(())
}

#[pyfunction]
pub fn is_open() -> bool {
    latest().is_some_and(|session| session.is_open())
}

#[pyfunction]
pub fn flush(py: Python<'_>) {
    if let Some(session) = latest() {
        py.detach(|| session.client.flush());
    }
}

#[pyfunction]
pub fn close(py: Python<'_>) {
    if let Some(session) = latest() {
        session.close(py);
    }
}

#[pyfunction]
pub fn stats() -> (u64, u64, u64) {
    let stats = latest().map(|session| session.client.stats());
    let stats = stats.unwrap_or_default();
    (stats.events, stats.sent, stats.dropped)
}

/// Closes the client once the interpreter has ended. One may have started after the package's
/// `atexit` function, for a statement of another such function or of a finaliser.
#[allow(unsafe_code)]
pub fn close_at_exit() {
    extern "C" fn close_latest() {
        if let Some(session) = latest() {
            session.client.close();
        }
    }
    // SAFETY: the interpreter's lock is held during an import, the function uses no Python
    // object, and an extension module is never unloaded.
    unsafe { pyo3::ffi::Py_AtExit(Some(close_latest)) };
}
