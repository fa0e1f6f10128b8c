"""The twins of two functions in tests/plugins/bench, on plain dicts as in Quix Streams."""

from typing import Any

import weir

Json = dict[str, Any]


@weir.map_values
def to_euros(bid: Json) -> Json:
    bid["price"] = bid["price"] * 908 // 1000
    return bid


@weir.aggregator(initial={"bids": 0, "total": 0, "highest": 0, "leader": 0})
def summarize(summary: Json, bid: Json) -> Json:
    price = bid["price"]
    summary["bids"] += 1
    summary["total"] += price
    if price > summary["highest"]:
        summary["highest"] = price
        summary["leader"] = bid["bidder"]
    return summary


@summarize.merge
def merge_summaries(summary: Json, later: Json) -> Json:
    summary["bids"] += later["bids"]
    summary["total"] += later["total"]
    if later["highest"] > summary["highest"]:
        summary["highest"] = later["highest"]
        summary["leader"] = later["leader"]
    return summary
