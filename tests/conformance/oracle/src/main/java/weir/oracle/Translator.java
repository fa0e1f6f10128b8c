package weir.oracle;

import static org.apache.kafka.streams.kstream.Suppressed.BufferConfig.unbounded;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.BranchedKStream;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import weir.oracle.Flow.Global;
import weir.oracle.Flow.Stream;
import weir.oracle.Flow.Table;

/** Writes a pipeline's nodes in the Kafka Streams DSL. A node must come after those that it reads. */
final class Translator {
    private final StreamsBuilder builder;
    private final Storage storage;
    private final Map<String, Flow> flows = new HashMap<>();

    Translator(StreamsBuilder builder, Storage storage) {
        this.builder = builder;
        this.storage = storage;
    }

    void add(Node node) {
        Flow flow = translate(node);
        if (node.has("emit/at_most_every")) {
            KTable<Object, String> throttled = ((Table) flow).rows()
                .suppress(Suppressed.untilTimeLimit(node.duration("emit/at_most_every"), unbounded()));
            flow = storage.settle(throttled, node, "-throttled");
        }
        flows.put(node.name(), flow);
        if (node.has("to")) {
            sink(node, flow instanceof Table table ? table.rows().toStream() : ((Stream) flow).rows());
        }
    }

    private static void sink(Node node, KStream<Object, String> rows) {
        if (node.has("to/topic/using")) {
            rows.to((key, value, context) -> Functions.shard(key, value));
        } else {
            node.list("to").forEach(topic -> rows.to(topic, Produced.keySerde(new Keys())));
        }
    }

    private Flow translate(Node node) {
        if (node.has("cogroup")) {
            Map<Stream, String> inputs = new LinkedHashMap<>();
            node.at("cogroup").properties()
                .forEach(input -> inputs.put((Stream) flows.get(input.getKey()), input.getValue().asText()));
            return new Aggregates(node, storage).cogroup(inputs);
        }
        if (!node.has("from")) {
            return source(node);
        }
        Flow input = node.list("from").stream().map(flows::get).reduce(Translator::merge).orElseThrow();
        if (node.has("join")) {
            return new Joins(node, storage).join(input, flows.get(node.text("join/with")));
        }
        if (node.has("count") || node.has("reduce") || node.has("aggregate")) {
            return new Aggregates(node, storage).aggregate(input);
        }
        return input instanceof Table table ? onTable(node, table.rows()) : onStream(node, (Stream) input);
    }

    private Flow source(Node node) {
        Consumed<Object, String> consumed = Consumed.as(node.name());
        if (node.has("timestamp")) {
            consumed = consumed.withTimestampExtractor((record, partitionTime) ->
                Functions.shifted(record.key(), (String) record.value(), record.timestamp()));
        }
        if (node.has("table")) {
            return new Table(builder.table(node.text("table"), consumed, storage.table(node)));
        }
        if (node.has("global")) {
            return new Global(builder.globalTable(node.text("global"), consumed, storage.table(node)));
        }
        return new Stream(builder.stream(node.list("stream"), consumed), false);
    }

    private static Flow merge(Flow first, Flow second) {
        Stream left = (Stream) first;
        Stream right = (Stream) second;
        return new Stream(left.rows().merge(right.rows()), left.rekeyed() || right.rekeyed());
    }

    private Flow onTable(Node node, KTable<Object, String> rows) {
        if (node.has("to_stream")) {
            return new Stream(rows.toStream(), false);
        }
        return new Table(node.has("filter")
            ? rows.filter(Functions::keep, storage.table(node))
            : rows.mapValues(Functions::tag, storage.table(node)));
    }

    private Flow onStream(Node node, Stream input) {
        KStream<Object, String> rows = input.rows();
        if (node.has("filter")) {
            return input.then(rows.filter(node.text("filter").equals("f.keyed") ? Functions::keyed : Functions::keep));
        } else if (node.has("map_values")) {
            return input.then(rows.mapValues(Functions::tag));
        } else if (node.text("map").equals("f.shift")) {
            return new Stream(rows.process(() -> new Processors.Shift()), true);
        } else if (node.has("map")) {
            return new Stream(rows.map(Functions::rekey), true);
        } else if (node.has("flat_map")) {
            return new Stream(rows.flatMap(Functions::spread), true);
        } else if (node.has("key_by")) {
            return new Stream(rows.selectKey(Functions::group), true);
        } else if (node.has("repartition")) {
            return new Stream(rows.repartition(), false);
        } else if (node.has("to_table")) {
            return new Table(input.byKey().toTable(storage.table(node)));
        } else if (node.has("branch")) {
            return branch(node, input);
        } else if (node.has("process")) {
            return process(node, input);
        }
        // A node of its own, so that its readers take their turn where the file has it.
        return input.then(rows.mapValues(value -> value));
    }

    private Flow branch(Node node, Stream input) {
        BranchedKStream<Object, String> split = input.rows().split();
        for (String port : node.list("branch/ports")) {
            split.branch((key, value) -> port.equals(Functions.route(key, value)),
                Branched.withConsumer(rows -> flows.put(node.name() + "." + port, input.then(rows))));
        }
        return null;
    }

    private Flow process(Node node, Stream input) {
        String store;
        List<String> connected;
        if (node.has("process/reads")) {
            String table = node.list("process/reads").get(0);
            store = flows.get(table) instanceof Table read ? read.rows().queryableStoreName() : table;
            connected = flows.get(table) instanceof Table ? List.of(store) : List.of();
        } else {
            store = node.name();
            connected = List.of(store);
            builder.addStateStore(storage.notes(store));
        }
        KStream<Object, Processors.Emission> emitted = (connected.isEmpty() ? input.rows() : input.byKey())
            .process(() -> Processors.named(node.text("process/using"), store), connected.toArray(String[]::new));
        for (String port : node.list("process/ports")) {
            flows.put(node.name() + "." + port, port(emitted, port));
        }
        return port(emitted, Processors.MAIN);
    }

    private static Stream port(KStream<Object, Processors.Emission> emitted, String port) {
        KStream<Object, Processors.Emission> own = emitted.filter((key, emission) -> emission.port().equals(port));
        return new Stream(own.mapValues(Processors.Emission::value), true);
    }
}
