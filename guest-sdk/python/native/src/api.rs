//! The part of CPython's stable ABI that the extension uses.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

pub const STABLE_ABI: c_int = 3;
const METH_FASTCALL: c_int = 0x80;

#[repr(C)]
pub struct PyObject {
    references: isize,
    pub class: *mut PyObject,
}

type FastCall = unsafe extern "C" fn(*mut PyObject, *const *mut PyObject, isize) -> *mut PyObject;

#[repr(C)]
pub struct PyMethodDef {
    name: *const c_char,
    call: Option<FastCall>,
    flags: c_int,
    doc: *const c_char,
}

impl PyMethodDef {
    pub const END: Self = Self { name: null(), call: None, flags: 0, doc: null() };

    pub const fn new(name: &'static CStr, call: FastCall) -> Self {
        Self { name: name.as_ptr(), call: Some(call), flags: METH_FASTCALL, doc: null() }
    }
}

#[repr(C)]
pub struct PyModuleDef {
    head: PyObject,
    import_state: [*mut c_void; 3],
    name: *const c_char,
    doc: *const c_char,
    state_bytes: isize,
    functions: *mut PyMethodDef,
    hooks: [*mut c_void; 4],
}

impl PyModuleDef {
    pub const fn new(name: &'static CStr, functions: *mut PyMethodDef) -> Self {
        Self {
            head: PyObject { references: 1, class: null_mut() },
            import_state: [null_mut(); 3],
            name: name.as_ptr(),
            doc: null(),
            // Its state is global.
            state_bytes: -1,
            functions,
            hooks: [null_mut(); 4],
        }
    }
}

unsafe extern "C" {
    pub static mut _Py_FalseStruct: PyObject;
    pub static mut _Py_NoneStruct: PyObject;
    pub static mut _Py_TrueStruct: PyObject;
    pub static mut PyDict_Type: PyObject;
    pub static mut PyFloat_Type: PyObject;
    pub static mut PyList_Type: PyObject;
    pub static mut PyLong_Type: PyObject;
    pub static mut PyTuple_Type: PyObject;
    pub static mut PyUnicode_Type: PyObject;
}

#[cfg_attr(target_family = "wasm", link(wasm_import_module = "env"))]
unsafe extern "C" {
    pub fn Py_DecRef(object: *mut PyObject);
    pub fn Py_IncRef(object: *mut PyObject);
    pub fn PyBytes_AsStringAndSize(of: *mut PyObject, at: *mut *const u8, n: *mut isize) -> c_int;
    pub fn PyBytes_FromStringAndSize(at: *const u8, n: isize) -> *mut PyObject;
    pub fn PyDict_New() -> *mut PyObject;
    pub fn PyDict_Next(
        dict: *mut PyObject,
        position: *mut isize,
        key: *mut *mut PyObject,
        value: *mut *mut PyObject,
    ) -> c_int;
    pub fn PyDict_SetItem(dict: *mut PyObject, key: *mut PyObject, value: *mut PyObject) -> c_int;
    pub fn PyErr_BadArgument() -> c_int;
    pub fn PyErr_Clear();
    pub fn PyFloat_FromDouble(number: f64) -> *mut PyObject;
    pub fn PyList_Append(list: *mut PyObject, item: *mut PyObject) -> c_int;
    pub fn PyList_New(length: isize) -> *mut PyObject;
    pub fn PyLong_AsLongLongAndOverflow(number: *mut PyObject, overflow: *mut c_int) -> i64;
    pub fn PyLong_FromLongLong(number: i64) -> *mut PyObject;
    pub fn PyLong_FromUnsignedLongLong(number: u64) -> *mut PyObject;
    pub fn PyModule_Create2(definition: *mut PyModuleDef, abi: c_int) -> *mut PyObject;
    pub fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    pub fn PyObject_Repr(object: *mut PyObject) -> *mut PyObject;
    pub fn PySequence_Contains(container: *mut PyObject, item: *mut PyObject) -> c_int;
    pub fn PySequence_GetItem(sequence: *mut PyObject, index: isize) -> *mut PyObject;
    pub fn PySequence_Size(sequence: *mut PyObject) -> isize;
    pub fn PyTuple_New(length: isize) -> *mut PyObject;
    pub fn PyTuple_SetItem(tuple: *mut PyObject, index: isize, item: *mut PyObject) -> c_int;
    pub fn PyType_IsSubtype(class: *mut PyObject, base: *mut PyObject) -> c_int;
    pub fn PyUnicode_AsUTF8AndSize(text: *mut PyObject, n: *mut isize) -> *const u8;
    pub fn PyUnicode_FromStringAndSize(at: *const u8, n: isize) -> *mut PyObject;
    pub fn PyUnicode_InternInPlace(text: *mut *mut PyObject);
}
