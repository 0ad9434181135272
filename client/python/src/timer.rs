//! Times a command, as a context manager, as a decorator or by hand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cmdstat_client::OwnedTimer;
use pyo3::prelude::{
    Bound, Py, PyAny, PyAnyMethods, PyRefMut, PyResult, Python, pyclass, pymethods,
};

use crate::backend::{Backend, OpenBackend};
use crate::context::Context;
use crate::event::{self, Outcome};

#[pyclass(module = "cmdstat")]
pub struct Timer {
    backend: Py<Backend>,
    command: Py<PyAny>,
    /// Read and let go at the start: a timer is not traced by Python's cycle collector.
    parameters: Option<Py<PyAny>>,
    #[pyo3(get)]
    rows: u64,
    running: Option<Running>,
}

struct Running {
    /// Shows the command in the activity view, and counts it as abandoned if it is dropped.
    activity: OwnedTimer,
    backend: Arc<OpenBackend>,
    context: Py<Context>,
    parameters: String,
    started: Instant,
}

impl Running {
    /// Takes the command out of the activity view, and leaves its event to the caller.
    fn stop(activity: OwnedTimer) {
        activity.stop_with(|_backend, _event| {});
    }
}

impl Timer {
    pub fn new(
        backend: Bound<'_, Backend>,
        command: Bound<'_, PyAny>,
        parameters: Option<Bound<'_, PyAny>>,
    ) -> Self {
        Self {
            backend: backend.unbind(),
            command: command.unbind(),
            parameters: parameters.map(Bound::unbind),
            rows: 0,
            running: None,
        }
    }

    pub fn start(&mut self, py: Python<'_>) -> PyResult<()> {
        let (backend, context) = (self.backend.get().open(py)?, Context::current(py)?);
        context.get().find_route(py)?;
        let parameters = match self.parameters.take() {
            Some(values) if backend.session.sends_parameters => {
                event::parameters_of(values.bind(py))?
            }
            _ => String::new(),
        };
        let command = event::text_of(self.command.bind(py));
        let activity = (context.get()).with_tags(|tags| backend.start(&command, tags));
        let wait = &self.backend.get().wait;
        if !wait.is_empty() {
            activity.set_wait(wait);
        }
        self.rows = 0;
        self.running = Some(Running {
            activity,
            backend,
            context: context.unbind(),
            parameters,
            started: Instant::now(),
        });
        Ok(())
    }

    fn end(&mut self, py: Python<'_>, error: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let Some(running) = self.running.take() else {
            return Ok(());
        };
        let duration = running.started.elapsed();
        Running::stop(running.activity);
        let outcome = Outcome {
            duration,
            rows: self.rows,
            error: error.map(event::code_of).transpose()?,
            counters: Vec::new(),
            parameters: running.parameters,
        };
        let command = event::text_of(self.command.bind(py));
        let context = running.context.bind(py);
        Context::report(context, &running.backend, &command, outcome)
    }
}

#[pymethods]
impl Timer {
    #[setter]
    fn set_rows(&mut self, rows: &Bound<'_, PyAny>) {
        self.rows = event::count_of(rows);
    }

    #[pyo3(signature = (rows=None))]
    fn finish(&mut self, py: Python<'_>, rows: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        self.rows = rows.map_or(self.rows, event::count_of);
        self.end(py, None)
    }

    fn fail(&mut self, error: &Bound<'_, PyAny>) -> PyResult<()> {
        self.end(error.py(), Some(error))
    }

    fn discard(&mut self) -> f64 {
        self.running.take().map_or(0.0, |running| {
            Running::stop(running.activity);
            running.started.elapsed().as_secs_f64()
        })
    }

    fn _add_seconds(&mut self, seconds: f64) {
        if let Some(Running { started, .. }) = &mut self.running {
            let earlier = Duration::try_from_secs_f64(seconds).unwrap_or_default();
            *started = started.checked_sub(earlier).unwrap_or(*started);
        }
    }

    fn __enter__(mut this: PyRefMut<'_, Self>) -> PyResult<PyRefMut<'_, Self>> {
        if this.running.is_none() {
            let py = this.py();
            this.start(py)?;
        }
        Ok(this)
    }

    fn __exit__(
        &mut self,
        py: Python<'_>,
        _class: &Bound<'_, PyAny>,
        error: Option<&Bound<'_, PyAny>>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        self.end(py, error)
    }

    fn __call__<'py>(&mut self, function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.discard();
        let py = function.py();
        let partial = py.import("functools")?.getattr("partial")?;
        let new_timer = partial.call1((self.backend.getattr(py, "timed")?, &self.command))?;
        (py.import("cmdstat._decorate")?).call_method1("decorate", (function, new_timer))
    }
}
