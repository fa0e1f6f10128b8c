//! Has libFuzzer drive the target that `FUZZ_TARGET` names.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<&Target> = LazyLock::new(Target::from_environment);

libfuzzer_sys::fuzz_target!(init: TARGET.write_samples(), |bytes: &[u8]| TARGET.run(bytes));
