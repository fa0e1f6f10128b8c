//! Where downloads and compiled components are kept between runs.

use std::env;
use std::path::PathBuf;

/// Returns `$WEIR_CACHE`, or else `weir` in the user's cache directory. It may not exist yet.
pub fn directory() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("WEIR_CACHE").unwrap_or_else(|| {
        variable("XDG_CACHE_HOME")
            .or_else(|| variable("HOME").map(|home| home.join(".cache")))
            .unwrap_or_else(env::temp_dir)
            .join("weir")
    })
}
