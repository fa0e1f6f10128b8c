//! Has libFuzzer drive the target that `FUZZ_TARGET` names. The targets are in `host/weir/src/fuzz`.

#![no_main]

use std::sync::LazyLock;

use weir::fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(Target::from_environment);

libfuzzer_sys::fuzz_target!(init: TARGET.write_samples(), |bytes: &[u8]| TARGET.run(bytes));
