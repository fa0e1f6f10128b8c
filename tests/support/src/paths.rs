//! Where the build leaves things.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is tests/support")
}

/// Where `scripts/env.sh` has downloads go.
pub fn cache() -> PathBuf {
    env::var_os("WEIR_CACHE").expect("WEIR_CACHE, which `make env` sets").into()
}

/// Returns the path of the `weir` under test: `$WEIR_BINARY`, or under `cargo test` a checked
/// build that is brought up to date first, or else the one beside the running program.
pub fn weir_binary() -> PathBuf {
    static CHECKED: OnceLock<PathBuf> = OnceLock::new();
    let path = match (env::var_os("WEIR_BINARY"), env::var_os("CARGO")) {
        (Some(named), _) => named.into(),
        (None, Some(cargo)) => CHECKED.get_or_init(|| build_checked(&cargo)).clone(),
        (None, None) => env::current_exe().expect("this program's path").with_file_name("weir"),
    };
    assert!(path.is_file(), "{} is not built", path.display());
    path
}

/// Cargo builds a binary by itself only for the tests of the same package.
fn build_checked(cargo: &OsStr) -> PathBuf {
    let mut build = Command::new(cargo);
    build.args(["checked-build", "--quiet", "--locked", "--bin", "weir"]).current_dir(repository());
    // Some build scripts watch what cargo sets for a test, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            build.env_remove(name);
        }
    }
    assert!(build.status().expect("cargo to start").success(), "weir does not build");
    repository().join("target/checked/release/weir")
}

/// The component built from `plugins/NAME` or `tests/plugins/NAME`.
#[track_caller]
pub fn plugin(name: &str) -> PathBuf {
    let path = repository().join(format!("target/plugins/{name}.wasm"));
    assert!(path.is_file(), "{} is missing: run `make plugins`", path.display());
    path
}
