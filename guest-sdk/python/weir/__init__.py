"""Write weir plugins as plain functions.

import weir

@weir.filter
def is_large(order, ctx):
    return order["amount"] >= ctx.settings["min_amount"]
"""

from ._context import Context, Position, Window
from ._functions import (
    aggregator,
    branch,
    filter,
    flat_map,
    joiner,
    key,
    map,
    map_values,
    partitioner,
    processor,
    reducer,
    timestamp,
)
from ._processor import Processor
from ._record import Record
from ._report import count, gauge, observe
from ._store import Store, Table

__version__ = "0.2.0"

__all__ = [
    "Context",
    "Position",
    "Processor",
    "Record",
    "Store",
    "Table",
    "Window",
    "aggregator",
    "branch",
    "count",
    "filter",
    "flat_map",
    "gauge",
    "joiner",
    "key",
    "map",
    "map_values",
    "observe",
    "partitioner",
    "processor",
    "reducer",
    "timestamp",
]
