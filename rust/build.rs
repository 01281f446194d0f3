//! Links the library that `anydml config --libs` builds. The library's SONAME is its full path, so a program that is
//! linked with it finds it again without an rpath, which Cargo could not pass on to the crates that depend on this one.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const COMMAND_VARIABLE: &str = "ANYDML_COMMAND";
/// The variables that decide which library the command names.
const LIBRARY_VARIABLES: [&str; 4] = ["CC", "HOME", "PYTHONPATH", "XDG_DATA_HOME"];
/// The library's sources, if this crate lies in a checkout. An editable install changes with them.
const LIBRARY_SOURCES: [&str; 2] = ["../src/anydml/capi/include", "../src/anydml/capi/library"];

fn main() -> ExitCode {
    match link() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}

fn link() -> Result<(), String> {
    let [host, target] = ["HOST", "TARGET"].map(|name| env::var(name).unwrap_or_default());
    if host != target {
        return Err(format!(
            "The target is {target}; expected {host}. anydml's library runs only on the machine that builds it. \
             For another machine, use `anydml export`."
        ));
    }
    let command = find_command()?;
    let library = build_library(&command)?;
    println!("cargo:rustc-link-search=native={}", library.parent().unwrap_or(&library).display());
    println!("cargo:rustc-link-lib=dylib=anydml");

    // An upgrade rewrites the command. Running it again replaces a library that is stale or was deleted.
    let sources = LIBRARY_SOURCES.map(Path::new).into_iter().filter(|path| path.exists());
    for path in sources.chain([command.as_path(), library.as_path()]) {
        println!("cargo:rerun-if-changed={}", path.display());
    }
    for name in LIBRARY_VARIABLES {
        println!("cargo:rerun-if-env-changed={name}");
    }
    Ok(())
}

fn find_command() -> Result<PathBuf, String> {
    println!("cargo:rerun-if-env-changed={COMMAND_VARIABLE}");
    if let Some(command) = env::var_os(COMMAND_VARIABLE).filter(|value| !value.is_empty()) {
        let command = PathBuf::from(command);
        if !(command.is_absolute() && command.is_file()) {
            return Err(format!("{COMMAND_VARIABLE} is {command:?}; expected the full path of the command `anydml`."));
        }
        return Ok(command);
    }
    println!("cargo:rerun-if-env-changed=PATH");
    let folders = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&folders).map(|folder| folder.join("anydml")).find(|path| path.is_file()).ok_or(format!(
        "The command `anydml` is not on PATH, and this crate needs it to build its library.\n\
         Activate the Python environment that has anydml, as with `source .venv/bin/activate`, or set \
         {COMMAND_VARIABLE} to the command's full path.\n\
         To install it, run `pip install .` in anydml's repository."
    ))
}

fn build_library(command: &Path) -> Result<PathBuf, String> {
    let line = format!("`{} config --libs`", command.display());
    let output = Command::new(command).args(["config", "--libs"]).output().map_err(|error| {
        format!("{line} could not be started: {error}.\nIf its Python environment was moved, install anydml again.")
    })?;
    if !output.status.success() {
        return Err(format!("{line} failed ({}):\n{}", output.status, String::from_utf8_lossy(&output.stderr)));
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    let path = unquote(printed.trim_end());
    if path.contains('\n') || !Path::new(&path).is_file() {
        return Err(format!(
            "{line} printed {printed:?}; expected the path of a library. Cargo takes only a path that is one line of \
             UTF-8. XDG_DATA_HOME chooses the library's folder."
        ));
    }
    Ok(path.into())
}

/// Undoes the quoting of one word for a shell, as Python's `shlex.quote` writes it.
fn unquote(word: &str) -> String {
    match word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(quoted) => quoted.replace(r#"'"'"'"#, "'"),
        None => word.to_owned(),
    }
}
