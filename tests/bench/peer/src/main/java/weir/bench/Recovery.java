package weir.bench;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.LagInfo;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsException;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * The twin of pipelines/recovery.yaml. Prints "ACTIVE WARM" twice a second: how many tasks it runs, and of how many
 * it has nearly all the state. Arguments: TOPIC_PREFIX CACHE_MIB PROPERTY=VALUE...
 */
public final class Recovery {
    private static final long WARM_WITHIN = 5000;

    private Recovery() {}

    public static void main(String[] arguments) throws InterruptedException {
        Properties properties = tunedProperties(Long.parseLong(arguments[1]) << 20);
        for (String property : Arrays.copyOfRange(arguments, 2, arguments.length)) {
            String[] parts = property.split("=", 2);
            properties.put(parts[0], parts[1]);
        }
        KafkaStreams streams = new KafkaStreams(topology(arguments[0]), properties);
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        // By default it stays in the group, and its tasks wait out the session timeout.
        CloseOptions leave = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
        streams.start();
        while (true) {
            Thread.sleep(500);
            System.out.println(holdings(streams));
        }
    }

    private static Topology topology(String prefix) {
        StreamsBuilder builder = new StreamsBuilder();
        KTable<byte[], byte[]> rows = builder.table(prefix + "-rows", Materialized.as("rows"));
        builder.<byte[], byte[]>stream(prefix + "-probes").leftJoin(rows, Recovery::pair).to(prefix + "-output");
        return builder.build();
    }

    private static byte[] pair(byte[] probe, byte[] row) {
        String left = new String(probe, StandardCharsets.UTF_8);
        String right = row == null ? "null" : new String(row, StandardCharsets.UTF_8);
        return ("{\"tag\":0,\"value\":{\"left\":" + left + ",\"right\":" + right + "}}")
                .getBytes(StandardCharsets.UTF_8);
    }

    private static String holdings(KafkaStreams streams) {
        if (streams.state() != KafkaStreams.State.RUNNING) {
            return "0 0";
        }
        try {
            int active = streams.metadataForLocalThreads().stream().mapToInt(it -> it.activeTasks().size()).sum();
            Map<Integer, LagInfo> lags = streams.allLocalStorePartitionLags().getOrDefault("rows", Map.of());
            return active + " " + lags.values().stream().filter(lag -> lag.offsetLag() <= WARM_WITHIN).count();
        } catch (StreamsException | IllegalStateException rebalancing) {
            return "0 0";
        }
    }

    private static Properties tunedProperties(long budgetBytes) {
        Properties properties = new Properties();
        properties.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        properties.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
        properties.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
        // Without it, a crash wipes the stores.
        properties.put(StreamsConfig.TRANSACTIONAL_STATE_STORES_CONFIG, true);
        properties.put(StreamsConfig.NUM_STANDBY_REPLICAS_CONFIG, 1);
        properties.put(StreamsConfig.MAX_WARMUP_REPLICAS_CONFIG, 4);
        properties.put(StreamsConfig.POLL_MS_CONFIG, 25);
        properties.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, SharedRocksDbMemory.class);
        properties.put(SharedRocksDbMemory.BYTES_CONFIG, budgetBytes * 6 / 8);
        // Twice the default, which halves the files that a restore must compact.
        properties.put(SharedRocksDbMemory.WRITE_BUFFER_CONFIG, 32L << 20);
        properties.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, budgetBytes / 32);
        properties.put(StreamsConfig.producerPrefix(ProducerConfig.BUFFER_MEMORY_CONFIG), budgetBytes / 8);
        properties.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 256 << 10);
        properties.put(StreamsConfig.mainConsumerPrefix(ConsumerConfig.HEARTBEAT_INTERVAL_MS_CONFIG), 100);
        properties.put(StreamsConfig.consumerPrefix(ConsumerConfig.FETCH_MAX_WAIT_MS_CONFIG), 25);
        properties.put(StreamsConfig.restoreConsumerPrefix(ConsumerConfig.MAX_POLL_RECORDS_CONFIG), 20_000);
        properties.put(StreamsConfig.restoreConsumerPrefix(ConsumerConfig.MAX_PARTITION_FETCH_BYTES_CONFIG), 4 << 20);
        properties.put(StreamsConfig.restoreConsumerPrefix(ConsumerConfig.RECEIVE_BUFFER_CONFIG), 1 << 20);
        return properties;
    }
}
