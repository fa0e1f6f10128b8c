//! One suite for every guest language, run on the ports of one plugin in `tests/plugins/suite`.
//!
//! Each test states the results that the rules call for, so languages that pass also agree.
//! To run one language, filter by its module: `cargo checked-test --test languages python::`.

use language::Language;

static RUST: Language = Language::new("rust", "src/lib.rs");
static PYTHON: Language = Language::new("python", "suite.py");
static JS: Language = Language::new("js", "src/index.ts");
static GO: Language = Language::new("go", "main.go");

static LANGUAGES: &[&Language] = &[&RUST, &PYTHON, &JS, &GO];

/// Makes a test of each function for each language.
macro_rules! in_every_language {
    ($($test:ident),+ $(,)?) => {
        in_every_language!(@ rust RUST $($test)+);
        in_every_language!(@ python PYTHON $($test)+);
        in_every_language!(@ js JS $($test)+);
        in_every_language!(@ go GO $($test)+);
    };
    (@ $module:ident $language:ident $($test:ident)+) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$test(&crate::$language);
            })+
        }
    };
}

mod aggregators;
mod endurance;
mod faults;
mod language;
mod processors;
mod reports;
mod run;
mod state;
mod stateless;
mod together;
mod values;
