//! The tags of the running task or thread, and the route of its request.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use cmdstat_protocol::datagram::MAX_TAGS;
use pyo3::prelude::{Bound, Py, PyAny, PyAnyMethods, PyResult, Python, pyclass, pymethods};
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyDictMethods};

use crate::backend::OpenBackend;
use crate::event::Outcome;
use crate::session::lock;

/// The most events, and bytes of them, that wait for one request's route. Any more go without it.
const MAX_HELD: usize = 1000;
const MAX_HELD_BYTES: usize = 1 << 20;

/// The `ContextVar` that holds a [`Context`].
pub fn variable(py: Python<'_>) -> PyResult<&Py<PyAny>> {
    static VARIABLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    VARIABLE.get_or_try_init(py, || {
        let options = [("default", Context::default())].into_py_dict(py)?;
        let class = py.import("contextvars")?.getattr("ContextVar")?;
        Ok(class.call(("cmdstat",), Some(&options))?.unbind())
    })
}

#[derive(Default)]
#[pyclass(frozen, module = "cmdstat._native")]
pub struct Context {
    #[pyo3(get)]
    tags: Vec<(String, String)>,
    #[pyo3(get)]
    route: Option<Py<Route>>,
}

#[pymethods]
impl Context {
    #[new]
    fn new(tags: &Bound<'_, PyDict>, route: Option<Py<Route>>) -> Self {
        let tags = tags.iter();
        let tags = Vec::from_iter(tags.map(|(key, value)| (key.to_string(), value.to_string())));
        Self { tags, route }
    }
}

impl Context {
    pub fn current(py: Python<'_>) -> PyResult<Bound<'_, Self>> {
        // The stable ABI lacks `PyContextVar_Get`.
        static GET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let get = GET.get_or_try_init(py, || variable(py)?.getattr(py, "get"))?;
        Ok(get.bind(py).call0()?.cast_into()?)
    }

    /// Asks the framework for the request's route, unless that is known already.
    pub fn find_route(&self, py: Python<'_>) -> PyResult<()> {
        (self.route.as_ref()).map_or(Ok(()), |route| route.get().find(py).map(drop))
    }

    pub fn with_tags<T>(&self, take: impl FnOnce(&[(&str, &str)]) -> T) -> T {
        let route = self.route.as_ref().and_then(|route| route.get().name.get());
        with_tags(route.map(String::as_str), &self.tags, take)
    }

    /// Records an event with these tags, or holds it until its request's route is known.
    pub fn report(
        this: &Bound<'_, Self>,
        backend: &Arc<OpenBackend>,
        command: &[u8],
        outcome: Outcome,
    ) -> PyResult<()> {
        let context = this.get();
        context.find_route(this.py())?;
        if let Some(route) = &context.route
            && route.get().name.get().is_none()
            && let Some(pending) = &mut *lock(&route.get().pending)
            && pending.make_room(command.len() + outcome.parameters.len())
        {
            pending.held.push(HeldEvent {
                backend: Arc::clone(backend),
                command: command.into(),
                tags: context.tags.clone(),
                ended: SystemTime::now(),
                outcome,
            });
            return Ok(());
        }
        context.with_tags(|tags| {
            outcome.with_event(command, |event| backend.record(event.tags(tags)));
        });
        Ok(())
    }
}

/// Lends `take` the route and the other tags as one list, without an allocation.
fn with_tags<T>(
    route: Option<&str>,
    others: &[(String, String)],
    take: impl FnOnce(&[(&str, &str)]) -> T,
) -> T {
    let others = others.iter().map(|(key, value)| (&**key, &**value));
    let route = route.map(|route| ("route", route));
    let (mut tags, mut len) = ([("", ""); MAX_TAGS], 0);
    for (place, tag) in tags.iter_mut().zip(route.into_iter().chain(others)) {
        (*place, len) = (tag, len + 1);
    }
    take(&tags[..len])
}

/// The route of one request. Middleware runs statements before the router has chosen, so their
/// events wait here. The first name stands, and so a request and its statements always agree.
#[pyclass(frozen, module = "cmdstat._native")]
pub struct Route {
    name: OnceLock<String>,
    /// `None` once it has a name.
    pending: Mutex<Option<Pending>>,
}

struct Pending {
    finder: Py<PyAny>,
    held: Vec<HeldEvent>,
    held_bytes: usize,
}

impl Pending {
    fn make_room(&mut self, bytes: usize) -> bool {
        let fits = self.held.len() < MAX_HELD && self.held_bytes + bytes <= MAX_HELD_BYTES;
        self.held_bytes += if fits { bytes } else { 0 };
        fits
    }
}

struct HeldEvent {
    backend: Arc<OpenBackend>,
    command: Vec<u8>,
    tags: Vec<(String, String)>,
    ended: SystemTime,
    outcome: Outcome,
}

#[pymethods]
impl Route {
    #[new]
    fn new(finder: Py<PyAny>) -> Self {
        Self {
            name: OnceLock::new(),
            pending: Mutex::new(Some(Pending {
                finder,
                held: Vec::new(),
                held_bytes: 0,
            })),
        }
    }

    #[getter]
    fn finder(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        (lock(&self.pending).as_ref()).map(|pending| pending.finder.clone_ref(py))
    }

    fn find(&self, py: Python<'_>) -> PyResult<Option<&str>> {
        if self.name.get().is_none()
            && let Some(finder) = self.finder(py)
            && let found = finder.bind(py).call0()?
            && !found.is_none()
        {
            self.settle(&found);
        }
        Ok(self.name.get().map(String::as_str))
    }

    fn settle(&self, name: &Bound<'_, PyAny>) -> &str {
        let name = name.to_string();
        let name = self.name.get_or_init(|| name);
        self.release(Some(name));
        name
    }
}

impl Route {
    fn release(&self, name: Option<&str>) {
        let pending = lock(&self.pending).take();
        for held in pending.iter().flat_map(|pending| &pending.held) {
            with_tags(name, &held.tags, |tags| {
                held.outcome.with_event(&held.command, |event| {
                    held.backend.record(event.tags(tags).ended_at(held.ended));
                });
            });
        }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.release(None);
    }
}
