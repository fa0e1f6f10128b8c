package weir.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.ValueAndTimestamp;
import org.apache.kafka.streams.test.TestRecord;

/** One case on a {@link TopologyTestDriver}. */
final class Run implements AutoCloseable {
    private static final String APPLICATION = "oracle";

    private final JsonNode nodes;
    private final Storage storage;
    private final Properties properties = new Properties();
    private final ObjectNode outputs = JsonNodeFactory.instance.objectNode();
    private TopologyTestDriver driver;

    Run(JsonNode request, String stateDirectory) {
        nodes = request.get("nodes");
        storage = new Storage(request.get("rocksdb").asBoolean(), request.get("stock").asBoolean());
        properties.put(StreamsConfig.APPLICATION_ID_CONFIG, APPLICATION);
        // The test driver connects to nothing.
        properties.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:1");
        properties.put(StreamsConfig.STATE_DIR_CONFIG, stateDirectory);
        properties.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        properties.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Keys.class);
        properties.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Values.class);
        properties.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, storage.suppliers().getClass());
        if (!storage.stock()) {
            properties.put(StreamsConfig.PROCESSOR_WRAPPER_CLASS_CONFIG, PromptScans.class);
        }
        start();
    }

    private void start() {
        StreamsBuilder builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(properties)));
        Translator translator = new Translator(builder, storage);
        nodes.forEach(entry -> translator.add(new Node(entry.get(0).asText(), entry.get(1))));
        driver = new TopologyTestDriver(builder.build(), properties, Instant.EPOCH);
    }

    void apply(JsonNode event) {
        if (event.has("record")) {
            JsonNode record = event.get("record");
            driver.createInputTopic(record.get("topic").asText(), new Keys(), new Values().serializer())
                .pipeInput(record.get("key").textValue(), record.get("value").textValue(),
                    record.get("timestamp").asLong());
        } else if (event.has("sleep")) {
            driver.advanceWallClockTime(Duration.ofMillis(event.get("sleep").asLong()));
        } else {
            restart();
        }
    }

    /** The test driver cannot restart, so this gives new processors the old window stores' contents. */
    private void restart() {
        Map<String, List<KeyValue<Windowed<Object>, ValueAndTimestamp<Object>>>> saved = new HashMap<>();
        for (String store : driver.getAllStateStores().keySet()) {
            saved.put(store, new ArrayList<>());
            try (KeyValueIterator<Windowed<Object>, ValueAndTimestamp<Object>> windows =
                driver.getTimestampedWindowStore(store).all()) {
                windows.forEachRemaining(saved.get(store)::add);
            }
        }
        outputs();
        driver.close();
        start();
        saved.forEach((store, windows) -> windows.forEach(window ->
            driver.getTimestampedWindowStore(store).put(window.key.key(), window.value, window.key.window().start())));
    }

    /** Everything written so far to the pipeline's own topics. */
    ObjectNode outputs() {
        for (String topic : driver.producedTopicNames()) {
            if (!topic.startsWith(APPLICATION + "-")) {
                driver.createOutputTopic(topic, new Keys(), new Values().deserializer()).readRecordsToList()
                    .forEach(record -> describe(record, outputs.withArray(topic).addObject()));
            }
        }
        return outputs;
    }

    private static void describe(TestRecord<Object, String> record, ObjectNode row) {
        row.put("key", Keys.name(record.key())).put("value", record.value()).put("timestamp", record.timestamp());
        if (record.key() instanceof Windowed<?> key) {
            row.putArray("window").add(key.window().start()).add(key.window().end());
        }
    }

    @Override
    public void close() {
        driver.close();
    }
}
