//! Safe access to Python's objects. Where CPython raises an error, it is cleared and gives `None`.
//!
//! All of the extension runs inside calls from the interpreter, and so with its lock held.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};
use std::slice;

use crate::api::{self, PyObject};

/// A strong reference, which is never null.
pub struct Object(*mut PyObject);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    None,
    True,
    False,
    Int,
    Float,
    Str,
    Dict,
    /// A list or a tuple.
    Sequence,
    /// Of a class that derives from one of those above.
    Derived,
    Other,
}

impl Object {
    /// Raises a `TypeError` unless there are `N`.
    ///
    /// # Safety
    ///
    /// `at` must point to `count` live objects.
    pub unsafe fn arguments<const N: usize>(
        at: *const *mut PyObject,
        count: isize,
    ) -> Option<[Self; N]> {
        if count != N.cast_signed() {
            // SAFETY: it only sets the error.
            unsafe { api::PyErr_BadArgument() };
            return None;
        }
        // SAFETY: as the caller promises.
        Some(std::array::from_fn(|index| unsafe { Self::shared(*at.add(index)) }))
    }

    /// # Safety
    ///
    /// The object must be alive.
    unsafe fn shared(object: *mut PyObject) -> Self {
        // SAFETY: as the caller promises.
        unsafe { api::Py_IncRef(object) };
        Self(object)
    }

    /// Takes over the new reference that a function of CPython returned.
    fn returned(object: *mut PyObject) -> Option<Self> {
        succeeded(!object.is_null()).map(|()| Self(object))
    }

    pub fn into_raw(self) -> *mut PyObject {
        ManuallyDrop::new(self).0
    }

    pub fn none() -> Self {
        // SAFETY: it lives for ever.
        unsafe { Self::shared(&raw mut api::_Py_NoneStruct) }
    }

    pub fn from_bool(is_true: bool) -> Self {
        let object =
            if is_true { &raw mut api::_Py_TrueStruct } else { &raw mut api::_Py_FalseStruct };
        // SAFETY: both live for ever.
        unsafe { Self::shared(object) }
    }

    pub fn from_i64(number: i64) -> Option<Self> {
        // SAFETY: it takes any number.
        Self::returned(unsafe { api::PyLong_FromLongLong(number) })
    }

    pub fn from_u64(number: u64) -> Option<Self> {
        // SAFETY: it takes any number.
        Self::returned(unsafe { api::PyLong_FromUnsignedLongLong(number) })
    }

    pub fn from_f64(number: f64) -> Option<Self> {
        // SAFETY: it takes any number.
        Self::returned(unsafe { api::PyFloat_FromDouble(number) })
    }

    pub fn from_utf8(text: &[u8]) -> Option<Self> {
        let length = text.len().cast_signed();
        // SAFETY: it reads only the slice, and checks it.
        Self::returned(unsafe { api::PyUnicode_FromStringAndSize(text.as_ptr(), length) })
    }

    /// The very object that the same text in a plugin's source is, so a lookup compares no letters.
    pub fn interned(text: &[u8]) -> Option<Self> {
        let mut text = Self::from_utf8(text)?;
        // SAFETY: it swaps one strong reference to a string for another.
        unsafe { api::PyUnicode_InternInPlace(&raw mut text.0) };
        Some(text)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let length = bytes.len().cast_signed();
        // SAFETY: it reads only the slice.
        Self::returned(unsafe { api::PyBytes_FromStringAndSize(bytes.as_ptr(), length) })
    }

    pub fn new_dict() -> Option<Self> {
        // SAFETY: it has no preconditions.
        Self::returned(unsafe { api::PyDict_New() })
    }

    pub fn new_list() -> Option<Self> {
        // SAFETY: an empty list has no places to fill.
        Self::returned(unsafe { api::PyList_New(0) })
    }

    pub fn kind(&self) -> Kind {
        let classes = [
            (&raw mut api::PyUnicode_Type, Kind::Str),
            (&raw mut api::PyLong_Type, Kind::Int),
            (&raw mut api::PyDict_Type, Kind::Dict),
            (&raw mut api::PyFloat_Type, Kind::Float),
            (&raw mut api::PyList_Type, Kind::Sequence),
            (&raw mut api::PyTuple_Type, Kind::Sequence),
        ];
        let constants = [
            (&raw mut api::_Py_NoneStruct, Kind::None),
            (&raw mut api::_Py_TrueStruct, Kind::True),
            (&raw mut api::_Py_FalseStruct, Kind::False),
        ];
        // SAFETY: the object is alive.
        let class = unsafe { (*self.0).class };
        let exact = classes.iter().find(|(known, _)| *known == class);
        match exact.or_else(|| constants.iter().find(|(known, _)| *known == self.0)) {
            Some(&(_, kind)) => kind,
            // SAFETY: both are classes.
            None if classes.iter().any(|it| unsafe { api::PyType_IsSubtype(class, it.0) } != 0) => {
                Kind::Derived
            }
            None => Kind::Other,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        let (mut at, mut length) = (null(), 0);
        // SAFETY: it checks the object's type.
        status(unsafe { api::PyBytes_AsStringAndSize(self.0, &raw mut at, &raw mut length) })?;
        // SAFETY: the object owns these bytes, and never changes them.
        Some(unsafe { slice::from_raw_parts(at, length.cast_unsigned()) })
    }

    /// Of a string without a lone surrogate.
    pub fn utf8(&self) -> Option<&[u8]> {
        let mut length = 0;
        // SAFETY: it checks the object's type.
        let at = unsafe { api::PyUnicode_AsUTF8AndSize(self.0, &raw mut length) };
        // SAFETY: the object owns these bytes, and never changes them.
        succeeded(!at.is_null()).map(|()| unsafe { slice::from_raw_parts(at, length as usize) })
    }

    pub fn as_i64(&self) -> Option<i64> {
        let mut overflow = 0;
        // SAFETY: for an `int` it raises nothing.
        let read = || unsafe { api::PyLong_AsLongLongAndOverflow(self.0, &raw mut overflow) };
        (self.kind() == Kind::Int).then(read).filter(|_| overflow == 0)
    }

    pub fn repr(&self) -> Option<Self> {
        // SAFETY: it takes any object.
        Self::returned(unsafe { api::PyObject_Repr(self.0) })
    }

    pub fn insert(&self, key: &Self, value: &Self) -> Option<()> {
        // SAFETY: it checks that this is a dict.
        status(unsafe { api::PyDict_SetItem(self.0, key.0, value.0) }).map(drop)
    }

    pub fn append(&self, item: &Self) -> Option<()> {
        // SAFETY: it checks that this is a list.
        status(unsafe { api::PyList_Append(self.0, item.0) }).map(drop)
    }

    pub fn contains(&self, item: &Self) -> Option<bool> {
        // SAFETY: it takes any objects.
        status(unsafe { api::PySequence_Contains(self.0, item.0) }).map(|found| found == 1)
    }

    /// Of a dict.
    pub fn members(&self) -> impl Iterator<Item = (Self, Self)> {
        let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
        // SAFETY: it checks the type and the position, and what it finds is alive until the dict
        // next changes.
        std::iter::from_fn(move || unsafe {
            let found = api::PyDict_Next(self.0, &raw mut position, &raw mut key, &raw mut value);
            (found != 0).then(|| (Self::shared(key), Self::shared(value)))
        })
    }

    /// Of a sequence. An item is `None` if the sequence has shrunk meanwhile.
    pub fn items(&self) -> Option<impl Iterator<Item = Option<Self>>> {
        // SAFETY: it takes any object.
        let length = unsafe { api::PySequence_Size(self.0) };
        succeeded(length >= 0)?;
        // SAFETY: it checks the index.
        Some((0..length).map(|at| Self::returned(unsafe { api::PySequence_GetItem(self.0, at) })))
    }

    pub fn call(&self, argument: &Self) -> Option<Self> {
        Self::returned(self.call_and_raise(argument))
    }

    /// Returns a new reference, or null with the error left set.
    pub fn call_and_raise(&self, argument: &Self) -> *mut PyObject {
        // SAFETY: the tuple's one place takes over a reference before anything else sees it.
        unsafe {
            let arguments = api::PyTuple_New(1);
            if arguments.is_null() {
                return arguments;
            }
            let arguments = Self(arguments);
            api::PyTuple_SetItem(arguments.0, 0, argument.clone().into_raw());
            api::PyObject_CallObject(self.0, arguments.0)
        }
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        // SAFETY: this reference keeps it alive.
        unsafe { Self::shared(self.0) }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: this is the reference that it owns.
        unsafe { api::Py_DecRef(self.0) }
    }
}

fn status(returned: c_int) -> Option<c_int> {
    succeeded(returned >= 0).map(|()| returned)
}

fn succeeded(has_succeeded: bool) -> Option<()> {
    if !has_succeeded {
        // SAFETY: it has no preconditions.
        unsafe { api::PyErr_Clear() };
    }
    has_succeeded.then_some(())
}
