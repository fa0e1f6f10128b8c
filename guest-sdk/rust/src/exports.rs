//! The WIT's exported interfaces, over a plugin's list of definitions.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use crate::binding::{Binding, Node};
use crate::call::Call;
use crate::column::Column;
use crate::context::NO_ROW;
use crate::function::{Definition, Function};
use crate::host::Weir;
use crate::wit::aggregator::{Folded, Plan};
use crate::wit::processor::{Effects, Events};
use crate::wit::stateless::{Emitted, Numbers, Selection};
use crate::wit::{self, Batch, Cells, setup};
use crate::{Result, aggregator, processor, report, stateless};

pub trait Plugin {
    const DEFINITIONS: &[Definition];
}

pub struct Exports<P>(PhantomData<P>);

struct Bound {
    node: Node,
    function: Function,
}

thread_local! {
    /// By handle.
    static BOUND: RefCell<Vec<Bound>> = const { RefCell::new(Vec::new()) };
}

fn serve<T>(rows: Batch, run: impl FnOnce(&Call, &[Bound]) -> T) -> T {
    let result = BOUND.with_borrow(|bound| run(&Call::new(Rc::new(Weir), rows), bound));
    report::send();
    result
}

/// Names the node and the closure of a handle whose function must be of the given kind.
macro_rules! function {
    ($kind:ident, $bound:expr, $handle:expr) => {
        match &$bound[$handle as usize] {
            Bound { node, function: Function::$kind(function) } => (node, function),
            _ => panic!("weir called a function as another kind than it declares"),
        }
    };
}

impl<P: Plugin> setup::Guest for Exports<P> {
    fn describe() -> setup::Manifest {
        let describe = |definition: &Definition| setup::Definition {
            name: definition.name.into(),
            kind: definition.kind.into(),
            traits: definition.traits.iter().map(|&name| name.into()).collect(),
            state_version: definition.state_version,
        };
        setup::Manifest {
            sdk: concat!("rust ", env!("CARGO_PKG_VERSION")).into(),
            definitions: P::DEFINITIONS.iter().map(describe).collect(),
            settings_schema: None,
        }
    }

    fn bind(name: String, settings: String, node: String) -> Result<setup::Bound, String> {
        report::install();
        let bound = bind(P::DEFINITIONS, &name, &settings, &node);
        report::send();
        bound.map_err(|error| error.to_string())
    }
}

fn bind(
    definitions: &[Definition],
    name: &str,
    settings: &str,
    node: &str,
) -> Result<setup::Bound> {
    let definition = definitions.iter().find(|definition| definition.name == name);
    let definition = definition.ok_or_else(|| format!("the plugin has no function `{name}`"))?;
    let node: Node = serde_json::from_str(node)
        .map_err(|error| format!("this SDK does not understand the node: {error}"))?;
    let function = (definition.bind)(&Binding { settings, node: &node })?;
    let schedules = match &function {
        Function::Processor(callbacks) => callbacks.describe_schedules()?,
        _ => Vec::new(),
    };
    BOUND.with_borrow_mut(|bound| {
        bound.push(Bound { node, function });
        Ok(setup::Bound { handle: bound.len() as u32 - 1, schedules })
    })
}

/// Results are often their inputs with a little added.
fn with_room(bytes: usize) -> usize {
    bytes + bytes / 4
}

impl<P> wit::stateless::Guest for Exports<P> {
    fn filter(using: u32, input: Batch) -> Selection {
        serve(input, |call, bound| {
            let (node, keep) = function!(Filter, bound, using);
            stateless::select(call, node, keep)
        })
    }

    fn map_values(using: u32, input: Batch) -> Cells {
        serve(input, |call, bound| {
            let (node, map) = function!(MapValues, bound, using);
            stateless::cells(call.rows(), with_room(call.values.bytes()), |row, out| {
                map(&call.context(node, row), node.output.value, out)
            })
        })
    }

    fn flat_map(using: u32, input: Batch) -> Emitted {
        serve(input, |call, bound| {
            let (node, emit) = function!(FlatMap, bound, using);
            stateless::emit(call, node, emit)
        })
    }

    fn branch(using: u32, input: Batch) -> Numbers {
        serve(input, |call, bound| {
            let (node, name_port) = function!(Branch, bound, using);
            stateless::ports(call, node, name_port)
        })
    }

    fn select_key(using: u32, input: Batch) -> Cells {
        serve(input, |call, bound| {
            let (node, select) = function!(Key, bound, using);
            stateless::cells(call.rows(), with_room(call.keys.bytes()), |row, out| {
                select(&call.context(node, row), node.output.key, out)
            })
        })
    }

    fn select_timestamp(using: u32, input: Batch) -> Numbers {
        serve(input, |call, bound| {
            let (node, select) = function!(Timestamp, bound, using);
            stateless::numbers(call, node, select)
        })
    }

    fn select_partition(using: u32, input: Batch, partitions: u32) -> Numbers {
        serve(input, |call, bound| {
            let (node, select) = function!(Partitioner, bound, using);
            stateless::numbers(call, node, |context| select(context, partitions).map(i64::from))
        })
    }

    fn join(
        using: u32,
        left: Batch,
        right: wit::Column,
        lefts: Vec<i32>,
        rights: Vec<i32>,
    ) -> Cells {
        let right = Column::from(right);
        let row = |row: i32| usize::try_from(row).unwrap_or(NO_ROW);
        serve(left, |call, bound| {
            let (node, join) = function!(Joiner, bound, using);
            let bytes = with_room(call.values.bytes() + right.bytes());
            stateless::cells(lefts.len(), bytes, |pair, out| {
                let right = node.input(1).value.cell("right value", right.get(row(rights[pair])));
                join(&call.context(node, row(lefts[pair])), right, node.output.value, out)
            })
        })
    }
}

impl<P> wit::aggregator::Guest for Exports<P> {
    fn fold(input: Batch, slots: wit::Column, steps: Plan) -> Folded {
        serve(input, |call, bound| {
            aggregator::fold(call, &slots.into(), &steps, |handle| {
                let (node, fold) = function!(Aggregator, bound, handle);
                (node, &**fold)
            })
        })
    }

    fn migrate(using: u32, version: u32, keys: wit::Column, states: wit::Column) -> Cells {
        serve(Batch { keys, values: states, timestamps: Vec::new() }, |call, bound| {
            let (node, fold) = function!(Aggregator, bound, using);
            let encoding = fold.encoding(node);
            // These rows are the aggregator's slots, which are its second input.
            let slots =
                Node { name: node.name.clone(), inputs: vec![node.input(1)], ..Node::default() };
            stateless::cells(call.rows(), with_room(call.values.bytes()), |row, out| {
                let migrate = fold.migrate().ok_or("the function has no `#[migrate]`")?;
                let Some(stored) = call.values.get(row) else { return Ok(false) };
                let stored = encoding.cell("stored accumulator", Some(stored));
                migrate(&call.context(&slots, row), version, stored, &node.name, encoding, out)
            })
        })
    }
}

impl<P> wit::processor::Guest for Exports<P> {
    fn process(using: u32, input: Events) -> Effects {
        let Events { kinds, rows, stream_times, fences, wall_time } = input;
        let timeline = processor::Timeline { kinds, stream_times, fences, wall_time };
        serve(rows, |call, bound| {
            let (node, callbacks) = function!(Processor, bound, using);
            processor::run(call, node, &timeline, callbacks)
        })
    }
}
