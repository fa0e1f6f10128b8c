package weir.oracle;

import java.time.Duration;
import java.util.Map;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.CogroupedKStream;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KGroupedTable;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.SessionWindowedKStream;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import weir.oracle.Flow.Stream;
import weir.oracle.Flow.Table;

/** Count, reduce, aggregate and cogroup, with or without a window. */
record Aggregates(Node node, Storage storage) {
    Flow aggregate(Flow input) {
        return storage.settle(input instanceof Table table ? ofTable(table) : ofStream((Stream) input), node, "-rows");
    }

    Flow cogroup(Map<Stream, String> inputs) {
        CogroupedKStream<Object, String> group = null;
        for (Map.Entry<Stream, String> input : inputs.entrySet()) {
            KGroupedStream<Object, String> rows = input.getKey().byKey().groupByKey();
            Aggregator<Object, String, String> add = Functions.adder(input.getValue());
            group = group == null ? rows.cogroup(add) : group.cogroup(rows, add);
        }
        return storage.settle(cogrouped(group), node, "-rows");
    }

    private KTable<?, String> cogrouped(CogroupedKStream<Object, String> group) {
        if (node.has("window/session")) {
            return group.windowedBy(sessions()).aggregate(String::new, Functions::merge, storage.sessions(node));
        } else if (node.has("window/sliding")) {
            return group.windowedBy(sliding()).aggregate(String::new, storage.windows(node));
        } else if (node.has("window")) {
            return group.windowedBy(hopping()).aggregate(String::new, storage.windows(node));
        }
        return group.aggregate(String::new, storage.table(node));
    }

    private KTable<?, ?> ofTable(Table input) {
        KGroupedTable<Object, String> group =
            input.rows().groupBy((key, value) -> KeyValue.pair(Functions.group(key, value), value));
        if (node.has("count")) {
            return group.count(storage.counts(node));
        } else if (node.has("reduce")) {
            return group.reduce(Functions::combine, Functions::uncombine, storage.table(node));
        }
        return group.aggregate(String::new, adder(), Functions::subtract, storage.table(node));
    }

    private KTable<?, ?> ofStream(Stream input) {
        KGroupedStream<Object, String> group =
            node.has("group_by") ? input.rows().groupBy(Functions::group) : input.byKey().groupByKey();
        if (node.has("window/session")) {
            return ofSessions(group.windowedBy(sessions()).emitStrategy(node.emit()));
        } else if (node.has("window/sliding")) {
            return ofWindows(group.windowedBy(sliding()).emitStrategy(node.emit()));
        } else if (node.has("window")) {
            return ofWindows(group.windowedBy(hopping()).emitStrategy(node.emit()));
        } else if (node.has("count")) {
            return group.count(storage.counts(node));
        } else if (node.has("reduce")) {
            return group.reduce(Functions::combine, storage.table(node));
        }
        return group.aggregate(String::new, adder(), storage.table(node));
    }

    private KTable<?, ?> ofWindows(TimeWindowedKStream<Object, String> group) {
        if (node.has("count")) {
            return group.count(storage.windows(node));
        } else if (node.has("reduce")) {
            return group.reduce(Functions::combine, storage.windows(node));
        }
        return group.aggregate(String::new, adder(), storage.windows(node));
    }

    private KTable<?, ?> ofSessions(SessionWindowedKStream<Object, String> group) {
        if (node.has("count")) {
            return group.count(storage.sessions(node));
        } else if (node.has("reduce")) {
            return group.reduce(Functions::combine, storage.sessions(node));
        }
        return group.aggregate(String::new, adder(), Functions::merge, storage.sessions(node));
    }

    private Aggregator<Object, String, String> adder() {
        return Functions.adder(node.text("aggregate"));
    }

    private TimeWindows hopping() {
        if (node.has("window/tumbling")) {
            return TimeWindows.ofSizeAndGrace(node.duration("window/tumbling"), grace());
        }
        return TimeWindows.ofSizeAndGrace(node.duration("window/hopping"), grace())
            .advanceBy(node.duration("window/advance"));
    }

    private SlidingWindows sliding() {
        return SlidingWindows.ofTimeDifferenceAndGrace(node.duration("window/sliding"), grace());
    }

    private SessionWindows sessions() {
        return SessionWindows.ofInactivityGapAndGrace(node.duration("window/session"), grace());
    }

    private Duration grace() {
        return node.duration("window/grace");
    }
}
