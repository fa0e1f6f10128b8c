package weir.bench;

import java.util.Arrays;
import java.util.Properties;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;

/** Runs a workload until SIGTERM. Arguments: WORKLOAD APPLICATION CACHE_MIB PROPERTY=VALUE... */
public final class Peer {
    private Peer() {}

    public static void main(String[] arguments) {
        Properties properties = tunedProperties(Long.parseLong(arguments[2]) << 20);
        for (String property : Arrays.copyOfRange(arguments, 3, arguments.length)) {
            String[] parts = property.split("=", 2);
            properties.put(parts[0], parts[1]);
        }
        KafkaStreams streams = new KafkaStreams(Workloads.build(arguments[0], arguments[1]), properties);
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    /** Splits the budget. A larger record cache would fill with closed windows, and only add garbage collection. */
    private static Properties tunedProperties(long budgetBytes) {
        Properties properties = new Properties();
        properties.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        properties.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, SharedRocksDbMemory.class);
        properties.put(SharedRocksDbMemory.BYTES_CONFIG, budgetBytes * 5 / 8);
        properties.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, budgetBytes / 8);
        properties.put(StreamsConfig.producerPrefix(ProducerConfig.BUFFER_MEMORY_CONFIG), budgetBytes / 4);
        properties.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 256 << 10);
        return properties;
    }
}
