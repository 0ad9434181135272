//! `cmdstat._native`: what the Python package does for each event. `cmdstat/_native.pyi` has its
//! types and its documentation.
//!
//! The module's locks are taken only while the interpreter's lock is held, and no Python code runs
//! under them. So no thread ever waits for one, and `os.fork` never finds one held.

mod backend;
mod context;
mod event;
mod session;
mod timer;

use pyo3::prelude::{Bound, PyModule, PyModuleMethods, PyResult, pymodule, wrap_pyfunction};

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("CONTEXT", context::variable(module.py())?)?;
    module.add_class::<backend::Backend>()?;
    module.add_class::<context::Context>()?;
    module.add_class::<context::Route>()?;
    module.add_class::<timer::Timer>()?;
    module.add_function(wrap_pyfunction!(session::open, module)?)?;
    module.add_function(wrap_pyfunction!(session::is_open, module)?)?;
    module.add_function(wrap_pyfunction!(session::flush, module)?)?;
    module.add_function(wrap_pyfunction!(session::close, module)?)?;
    module.add_function(wrap_pyfunction!(session::stats, module)?)?;
    session::close_at_exit();
    Ok(())
}
