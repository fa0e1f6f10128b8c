//! The CPython extension `_weir_json`, which reads and writes ordinary JSON quickly.
//!
//! Each function takes a `fallback` and a last argument. For all that is unusual or wrong it returns
//! `fallback(argument)`, so Python's `json` decides every doubtful case and words every error.
//!
//! | Function | Gives |
//! |---|---|
//! | `read(fallback, cell)` | The value in these bytes |
//! | `read_object(names, fallback, cell)` | A dict of the members with these names, or of all for `None` |
//! | `write(default, fallback, value)` | Compact UTF-8. `default` replaces a value of another type, unless it is `None` |

#[cfg(target_family = "wasm")]
mod allocator;
mod api;
mod names;
mod object;
mod read;
mod text;
mod write;

use std::ptr::null_mut;

use crate::api::{PyMethodDef, PyModuleDef, PyObject};
use crate::object::{Kind, Object};

/// Deeper values are left to Python, which has its own limit and notices cycles by it.
const MAX_DEPTH: u32 = 64;

static mut FUNCTIONS: [PyMethodDef; 4] = [
    PyMethodDef::new(c"read", read),
    PyMethodDef::new(c"read_object", read_object),
    PyMethodDef::new(c"write", write),
    PyMethodDef::END,
];
static mut MODULE: PyModuleDef = PyModuleDef::new(c"_weir_json", (&raw mut FUNCTIONS).cast());

/// # Safety
///
/// Only CPython may call this, as it imports the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn PyInit__weir_json() -> *mut PyObject {
    // SAFETY: the definition lives for ever, and from here on only CPython touches it.
    unsafe { api::PyModule_Create2(&raw mut MODULE, api::STABLE_ABI) }
}

unsafe extern "C" fn read(_: *mut PyObject, at: *const *mut PyObject, n: isize) -> *mut PyObject {
    // SAFETY: CPython passes `n` live objects.
    let Some([fallback, cell]) = (unsafe { Object::arguments(at, n) }) else { return null_mut() };
    answer(cell.bytes().and_then(read::value), &fallback, &cell)
}

unsafe extern "C" fn read_object(
    _: *mut PyObject,
    at: *const *mut PyObject,
    n: isize,
) -> *mut PyObject {
    // SAFETY: CPython passes `n` live objects.
    let Some([names, fallback, cell]) = (unsafe { Object::arguments(at, n) }) else {
        return null_mut();
    };
    answer(cell.bytes().and_then(|json| read::object(json, given(&names))), &fallback, &cell)
}

unsafe extern "C" fn write(_: *mut PyObject, at: *const *mut PyObject, n: isize) -> *mut PyObject {
    // SAFETY: CPython passes `n` live objects.
    let Some([default, fallback, value]) = (unsafe { Object::arguments(at, n) }) else {
        return null_mut();
    };
    // `None` by itself is a tombstone, which is no JSON.
    answer(given(&value).and_then(|value| write::value(value, given(&default))), &fallback, &value)
}

fn given(argument: &Object) -> Option<&Object> {
    (argument.kind() != Kind::None).then_some(argument)
}

fn answer(found: Option<Object>, fallback: &Object, argument: &Object) -> *mut PyObject {
    found.map_or_else(|| fallback.call_and_raise(argument), Object::into_raw)
}
