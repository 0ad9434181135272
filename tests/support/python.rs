//! Python, with pinned packages in a virtual environment under `target/`.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use super::libraries::workspace;
use super::process::succeed;

/// An interpreter that has the packages of `FOLDER/requirements.txt`, and runs in that folder of
/// the checkout. The packages are installed at the first use, and again when the file changes.
pub fn python_in(folder: &str) -> Command {
    let name = format!("python-{}", folder.replace('/', "-"));
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let folder = workspace().join(folder);
    install(&folder.join("requirements.txt"), &environment);
    let mut python = Command::new(environment.join("bin/python"));
    python.env("PYTHONDONTWRITEBYTECODE", "1");
    python.current_dir(folder);
    python
}

fn install(requirements: &Path, environment: &Path) {
    // Tests that share an environment run at the same time.
    let lock = File::create(environment.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (wanted, installed) = (
        fs::read(requirements).unwrap(),
        environment.join("installed"),
    );
    if fs::read(&installed).is_ok_and(|installed| installed == wanted) {
        return;
    }
    let mut venv = Command::new("python3");
    succeed(venv.args(["-m", "venv", "--clear"]).arg(environment), "");
    let mut pip = Command::new(environment.join("bin/python"));
    pip.args("-m pip install --quiet --no-compile --disable-pip-version-check".split(' '));
    succeed(pip.arg("--requirement").arg(requirements), "");
    fs::write(installed, wanted).unwrap();
}
