package weir.oracle;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.TimestampedKeyValueStore;
import org.apache.kafka.streams.state.ValueAndTimestamp;

/** The twins of the processors in tests/plugins/conformance. */
final class Processors {
    static final String MAIN = "";

    private Processors() {
    }

    /** A value on its way to a port. */
    record Emission(String port, String value) {
    }

    static Processor<Object, String, Object, Emission> named(String name, String store) {
        return switch (name) {
            case "f.ledger" -> new Ledger(store);
            case "f.peek" -> new Peek(store);
            case "f.ticker" -> new Collector(store, PunctuationType.STREAM_TIME);
            case "f.clock" -> new Collector(store, PunctuationType.WALL_CLOCK_TIME);
            default -> throw new IllegalArgumentException("no processor is named " + name);
        };
    }

    private static List<KeyValue<String, String>> drain(KeyValueIterator<String, String> scan) {
        List<KeyValue<String, String>> entries = new ArrayList<>();
        try (scan) {
            scan.forEachRemaining(entries::add);
        }
        return entries;
    }

    private static String listing(List<KeyValue<String, String>> entries) {
        return Functions.clip(entries.stream().map(entry -> entry.key + "=" + entry.value + ";")
            .collect(Collectors.joining()));
    }

    /** Adds the record to its key's note, and returns the note. */
    private static String note(KeyValueStore<String, String> notes, Record<Object, String> record) {
        String key = String.valueOf(Keys.name(record.key()));
        String note = Functions.clip(notes.get(key) + "~" + record.value());
        notes.put(key, note);
        return note;
    }

    /** Only a processor can change a timestamp in Kafka Streams. */
    static final class Shift extends ContextualProcessor<Object, String, Object, String> {
        @Override
        public void process(Record<Object, String> record) {
            long timestamp = Functions.shifted(record.key(), record.value(), record.timestamp());
            context().forward(record.withTimestamp(timestamp));
        }
    }

    private static final class Ledger extends ContextualProcessor<Object, String, Object, Emission> {
        private final String store;

        Ledger(String store) {
            this.store = store;
        }

        @Override
        public void process(Record<Object, String> record) {
            KeyValueStore<String, String> notes = context().getStateStore(store);
            String key = String.valueOf(Keys.name(record.key()));
            Emission emission = switch (Functions.roll("ledger", record.key(), record.value(), 7)) {
                case 0 -> new Emission("x", notes.delete(key));
                case 1 -> new Emission("x", listing(drain(notes.range(key, null))));
                case 2 -> new Emission(MAIN, listing(drain(notes.reverseAll())));
                default -> new Emission(MAIN, note(notes, record));
            };
            context().forward(record.withValue(emission));
        }
    }

    private static final class Peek extends ContextualProcessor<Object, String, Object, Emission> {
        private final String store;

        Peek(String store) {
            this.store = store;
        }

        @Override
        public void process(Record<Object, String> record) {
            TimestampedKeyValueStore<Object, String> table = context().getStateStore(store);
            String row = record.key() == null ? null : ValueAndTimestamp.getValueOrNull(table.get(record.key()));
            context().forward(record.withValue(new Emission(MAIN, Functions.pair(record.value(), row))));
        }
    }

    private static final class Collector implements Processor<Object, String, Object, Emission> {
        private static final Duration INTERVAL = Duration.ofMillis(7);

        private final String store;
        private final PunctuationType clock;
        private KeyValueStore<String, String> notes;

        Collector(String store, PunctuationType clock) {
            this.store = store;
            this.clock = clock;
        }

        @Override
        public void init(ProcessorContext<Object, Emission> context) {
            notes = context.getStateStore(store);
            context.schedule(INTERVAL, clock, time -> {
                for (KeyValue<String, String> entry : drain(notes.all())) {
                    notes.delete(entry.key);
                    context.forward(new Record<>((Object) entry.key, new Emission(MAIN, entry.value), time));
                }
            });
        }

        @Override
        public void process(Record<Object, String> record) {
            note(notes, record);
        }
    }
}
