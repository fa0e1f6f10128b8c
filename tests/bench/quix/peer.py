"""Runs the twin of a pipeline in tests/bench/pipelines in Quix Streams, until SIGTERM."""

import argparse
from operator import itemgetter
from typing import Any

import orjson
from quixstreams import Application
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.dataframe.windows import Reduce
from quixstreams.models.serializers.json import JSONSerializer
from quixstreams.state.rocksdb import RocksDBOptions

Json = dict[str, Any]


def to_euros(bid: Json) -> Json:
    bid["price"] = bid["price"] * 908 // 1000
    return bid


def first_summary(bid: Json) -> Json:
    return {"bids": 1, "total": bid["price"], "highest": bid["price"], "leader": bid["bidder"]}


def summarize(summary: Json, bid: Json) -> Json:
    price = bid["price"]
    summary["bids"] += 1
    summary["total"] += price
    if price > summary["highest"]:
        summary["highest"] = price
        summary["leader"] = bid["bidder"]
    return summary


def with_key(window: Json, key: bytes, _timestamp: int, _headers: Any) -> tuple[bytes, Json]:
    """Puts the window's start after its key, as Kafka Streams does."""
    return key + window["start"].to_bytes(8), window["summary"]


def hopping(application: Application, bids: StreamingDataFrame, output: str) -> None:
    windows = bids.hopping_window(duration_ms=10_000, step_ms=2_000, grace_ms=1_000)
    summaries = windows.agg(summary=Reduce(summarize, first_summary))
    # By default a window would close only when its own key has a later record.
    pairs = summaries.final(closing_strategy="partition").apply(with_key, metadata=True)
    values = JSONSerializer(dumps=lambda pair: orjson.dumps(pair[1]))
    pairs.to_topic(application.topic(output, value_serializer=values), key=itemgetter(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["map", "hopping-final"])
    for name in ("application", "bootstrap", "compression", "state-dir"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("commit-ms", "cache-mib"):
        parser.add_argument(f"--{name}", type=int, required=True)
    given = parser.parse_args()

    application = Application(
        broker_address=given.bootstrap,
        consumer_group=given.application,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=given.commit_ms / 1000,
        state_dir=given.state_dir,
        rocksdb_options=RocksDBOptions(block_cache_size=given.cache_mib << 20),
        # librdkafka would otherwise stop fetching for a second whenever its queue is full.
        consumer_extra_config={"check.crcs": True, "fetch.queue.backoff.ms": 10},
        producer_extra_config={"compression.type": given.compression, "linger.ms": 100},
    )
    bids = application.dataframe(application.topic(f"{given.application}-bids"))
    output = f"{given.application}-output"
    if given.workload == "map":
        bids.apply(to_euros).to_topic(application.topic(output))
    else:
        hopping(application, bids, output)
    application.run()


if __name__ == "__main__":
    main()
