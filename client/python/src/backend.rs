//! A backend that outlives any one client: it opens in the current session when it is used.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cmdstat_client::{BackendPool, Dialect, Event, Labels, OwnedTimer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::{Bound, PyAny, PyResult, Python, pyclass, pymethods};
use pyo3::types::{PyDict, PyDictMethods, PyString, PyStringMethods};

use crate::context::Context;
use crate::event::{self, Outcome};
use crate::session::{Session, lock};
use crate::timer::Timer;

#[pyclass(frozen, module = "cmdstat")]
pub struct Backend {
    labels: Labels,
    /// Where these are `None`, the session's count.
    service: Option<String>,
    application: Option<String>,
    is_pooled: bool,
    /// What its commands wait for. They are on the CPU if it is empty.
    pub wait: String,
    opened: Mutex<Option<Arc<OpenBackend>>>,
}

/// A backend within one session.
pub struct OpenBackend {
    pub session: Arc<Session>,
    sink: Sink,
}

enum Sink {
    Connection(Arc<cmdstat_client::Backend>),
    Pool(BackendPool),
}

impl OpenBackend {
    pub fn start(&self, command: &[u8], tags: &[(&str, &str)]) -> OwnedTimer {
        match &self.sink {
            Sink::Connection(backend) => backend.start_owned(command, tags),
            Sink::Pool(pool) => pool.start_tagged(command, tags),
        }
    }

    pub fn record(&self, event: Event<'_>) {
        match &self.sink {
            Sink::Connection(backend) => backend.record(event),
            Sink::Pool(pool) => pool.record(event),
        }
    }
}

impl Backend {
    pub fn open(&self, py: Python<'_>) -> PyResult<Arc<OpenBackend>> {
        if let Some(opened) = &*lock(&self.opened)
            && opened.session.is_open()
        {
            return Ok(Arc::clone(opened));
        }
        let session = Session::current(py)?;
        let [service, application] = [
            (&self.service, &session.service),
            (&self.application, &session.application),
        ]
        .map(|(own, default)| own.as_ref().map_or(&default[..], String::as_bytes));
        let labels = (self.labels.clone().service(service)).application(application);
        let sink = match self.is_pooled {
            true => Sink::Pool(session.client.backend_pool(labels)),
            false => Sink::Connection(Arc::new(session.client.backend(labels))),
        };
        let opened = Arc::new(OpenBackend { session, sink });
        *lock(&self.opened) = Some(Arc::clone(&opened));
        Ok(opened)
    }
}

type Label<'a, 'py> = Option<&'a Bound<'py, PyString>>;

#[pymethods]
impl Backend {
    #[new]
    #[pyo3(signature = (
        dialect, *, database=None, user=None, service=None, application=None, pooled=false, wait=""
    ))]
    fn new(
        dialect: &str,
        database: Label<'_, '_>,
        user: Label<'_, '_>,
        service: Label<'_, '_>,
        application: Label<'_, '_>,
        pooled: bool,
        wait: &str,
    ) -> PyResult<Self> {
        let dialect = dialect.parse::<Dialect>();
        let dialect = dialect.map_err(|error| PyValueError::new_err(error.to_string()))?;
        let text = |label: Label<'_, '_>| label.map(|label| label.to_string_lossy().into_owned());
        Ok(Self {
            labels: (Labels::new().dialect(dialect))
                .database(text(database).unwrap_or_default())
                .user(text(user).unwrap_or_default()),
            service: text(service),
            application: text(application),
            is_pooled: pooled,
            wait: wait.into(),
            opened: Mutex::new(None),
        })
    }

    #[pyo3(signature = (command, parameters=None))]
    fn timed(
        this: Bound<'_, Self>,
        command: Bound<'_, PyAny>,
        parameters: Option<Bound<'_, PyAny>>,
    ) -> Timer {
        Timer::new(this, command, parameters)
    }

    #[pyo3(signature = (command, parameters=None))]
    fn start(
        this: Bound<'_, Self>,
        command: Bound<'_, PyAny>,
        parameters: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Timer> {
        let py = this.py();
        let mut timer = Timer::new(this, command, parameters);
        timer.start(py)?;
        Ok(timer)
    }

    #[pyo3(signature = (command, seconds, rows=None, *, error=None, counters=None))]
    fn record(
        &self,
        command: &Bound<'_, PyAny>,
        seconds: f64,
        rows: Option<&Bound<'_, PyAny>>,
        error: Option<&Bound<'_, PyAny>>,
        counters: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let py = command.py();
        let counters = counters.into_iter().flat_map(|counters| counters.iter());
        let outcome = Outcome {
            duration: Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            rows: rows.map_or(0, event::count_of),
            error: error.map(event::code_of).transpose()?,
            counters: Vec::from_iter(
                counters.map(|(name, amount)| (name.to_string(), event::count_of(&amount))),
            ),
            parameters: String::new(),
        };
        let (backend, context) = (self.open(py)?, Context::current(py)?);
        Context::report(&context, &backend, &event::text_of(command), outcome)
    }

    fn set_in_transaction(&self, py: Python<'_>, open: bool) -> PyResult<()> {
        if let Sink::Connection(backend) = &self.open(py)?.sink {
            backend.set_in_transaction(open);
        }
        Ok(())
    }

    fn close(&self) {
        lock(&self.opened).take();
    }
}
