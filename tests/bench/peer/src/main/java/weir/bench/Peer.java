package weir.bench;

import java.util.Arrays;
import java.util.Properties;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyDescription.Processor;

/** Runs a workload until SIGTERM. Arguments: WORKLOAD APPLICATION CACHE_MIB PARTITIONS PROPERTY=VALUE... */
public final class Peer {
    private Peer() {}

    public static void main(String[] arguments) {
        Topology topology = Workloads.build(arguments[0], arguments[1]);
        long stores = countStores(topology) * Long.parseLong(arguments[3]);
        Properties properties = tunedProperties(Long.parseLong(arguments[2]) << 20, Math.max(stores, 1));
        for (String property : Arrays.copyOfRange(arguments, 4, arguments.length)) {
            String[] parts = property.split("=", 2);
            properties.put(parts[0], parts[1]);
        }
        KafkaStreams streams = new KafkaStreams(topology, properties);
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static long countStores(Topology topology) {
        return topology.describe().subtopologies().stream()
                .flatMap(part -> part.nodes().stream())
                .filter(Processor.class::isInstance)
                .flatMap(node -> ((Processor) node).stores().stream())
                .distinct()
                .count();
    }

    /** Splits the budget. A larger record cache would fill with closed windows, and only add garbage collection. */
    private static Properties tunedProperties(long budgetBytes, long stores) {
        Properties properties = new Properties();
        properties.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        properties.put(StreamsConfig.TOPOLOGY_OPTIMIZATION_CONFIG, StreamsConfig.OPTIMIZE);
        properties.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, SharedRocksDbMemory.class);
        properties.put(SharedRocksDbMemory.BYTES_CONFIG, budgetBytes * 5 / 8);
        properties.put(SharedRocksDbMemory.WRITE_BUFFER_CONFIG, budgetBytes * 5 / 16 / stores);
        properties.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, budgetBytes / 8);
        properties.put(StreamsConfig.producerPrefix(ProducerConfig.BUFFER_MEMORY_CONFIG), budgetBytes / 4);
        properties.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 256 << 10);
        return properties;
    }
}
