//! Builds the package, and installs it in each way that its page names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{calls_of, example};
use crate::support::libraries::workspace;
use crate::support::python::python_in;
use crate::support::{Collector, succeed};

fn build_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-package")
}

/// Makes all builds share one folder of unoptimised code. Without a configuration of its own, PyO3
/// would be compiled again for each virtual environment.
fn share_build(command: &mut Command) -> &mut Command {
    let config = build_folder().join("pyo3.txt");
    if !config.exists() {
        fs::create_dir_all(build_folder()).unwrap();
        let lines = "implementation=CPython\nversion=3.10\nshared=true\nabi3=true\n";
        fs::write(&config, lines).unwrap();
    }
    command.env("PYO3_CONFIG_FILE", config);
    command.env("CARGO_TARGET_DIR", build_folder().join("target"));
    command.env("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
    command.env("MATURIN_PEP517_ARGS", "--profile dev")
}

fn pip_install(python: &mut Command) -> &mut Command {
    python.args("-m pip install --quiet --no-compile --disable-pip-version-check".split(' '))
}

static WHEEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let wheels = build_folder().join("wheels");
    let _ = fs::remove_dir_all(&wheels);
    let mut maturin = python_in("tests/python");
    maturin
        .args(["-m", "maturin", "build", "--out"])
        .arg(&wheels);
    maturin.current_dir(workspace().join("client/python"));
    succeed(share_build(&mut maturin), "");
    let mut built = fs::read_dir(wheels).unwrap();
    built.next().unwrap().unwrap().path()
});

/// A folder for `PYTHONPATH` that holds the package, freshly built.
pub fn installed() -> &'static Path {
    static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
        let (mut pip, folder) = (python_in("tests/python"), build_folder().join("site"));
        pip_install(&mut pip).args(["--upgrade", "--target"]);
        succeed(pip.arg(&folder).arg(&*WHEEL), "");
        folder
    });
    &INSTALLED
}

/// A repository whose one commit has the files of the checkout as they are now.
fn repository() -> TempDir {
    let folder = TempDir::new().unwrap();
    let script = "git init --quiet . && git --work-tree=\"$0\" add --all && git -c user.name=Test \
                  -c user.email=test@example.com commit --quiet --no-gpg-sign --message Test";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(workspace());
    succeed(shell.current_dir(&folder), "");
    folder
}

#[test]
#[ignore = "needs Python's packages"]
fn it_installs_in_a_fresh_environment_from_a_wheel_a_folder_and_a_git_url() {
    let name = WHEEL.file_name().unwrap().to_str().unwrap();
    assert!(name.contains("-cp310-abi3-"), "{name}");
    let repository = repository();
    let url = format!("git+file://{}", repository.path().display());
    for source in [
        WHEEL.to_str().unwrap(),
        "./client/python",
        &format!("{url}#subdirectory=client/python"),
    ] {
        let mut collector = Collector::start(&[]);
        let folder = collector.temp.path();
        let mut venv = Command::new("python3");
        venv.args(["-m", "venv", "--without-pip", "fresh"]);
        succeed(venv.current_dir(folder), "");
        let interpreter = folder.join("fresh/bin/python");
        // To put pip itself into each environment would take longer than all the rest.
        let mut pip = python_in("tests/python");
        pip.args(["-m", "pip", "--python"]).arg(&interpreter);
        pip.args(["install", "--quiet", "--no-cache-dir", source]);
        succeed(share_build(pip.current_dir(workspace())), "");

        let mut python = Command::new(&interpreter);
        python.current_dir(folder).env_clear();
        python.env("CMDSTAT_ADDRESS", &collector.address);
        let typed = "from importlib.resources import files\n\
                     assert (files('cmdstat') / 'py.typed').is_file()\n\
                     assert (files('cmdstat') / '_native.pyi').is_file()\n";
        succeed(&mut python, &(example("nightly.py") + typed));
        collector.wait_for_calls(3);
        collector.stop();
        let filter = ["--service", "shop", "--tag", "job=nightly"];
        let expected = [("DEL", 1), ("GET", 1), ("render invoice", 1)];
        let expected = expected.map(|(command, calls)| (command.to_owned(), calls));
        assert_eq!(calls_of(&collector, &filter), expected.into(), "{source}");
    }
}
