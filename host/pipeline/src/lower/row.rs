//! The part of a shape that matters to a function.

use crate::topology::{Format, Shape};

/// What a function sees of its input, or gives as its result.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub key: Format,
    pub value: Format,
    pub has_window: bool,
}

pub(super) fn row(shape: Shape) -> Row {
    Row { key: shape.key, value: shape.value, has_window: shape.window.is_some() }
}
