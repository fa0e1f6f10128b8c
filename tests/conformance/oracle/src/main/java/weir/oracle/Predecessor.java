package weir.oracle;

import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;

/** An application for weir to take over. It runs until SIGTERM. Arguments: BOOTSTRAP APPLICATION INPUT STATE_DIR */
public final class Predecessor {
    private static final Duration GRACE = Duration.ofSeconds(2);

    private Predecessor() {}

    public static void main(String[] arguments) {
        String application = arguments[1];
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> visits = builder.stream(arguments[2], Consumed.with(Serdes.String(), Serdes.String()));
        visits.groupBy((user, page) -> page, Grouped.as("pages"))
                .count(Materialized.as("views"))
                .toStream()
                .mapValues(count -> count.toString())
                .to(application + "-views");
        KTable<Windowed<String>, Long> windows = visits.groupByKey()
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(10), GRACE))
                .count(Materialized.as("windows"));
        write(windows.suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded())),
                application + "-windows");
        KTable<Windowed<String>, Long> sessions = visits.groupByKey()
                .windowedBy(SessionWindows.ofInactivityGapAndGrace(Duration.ofSeconds(3), GRACE))
                .count(Materialized.as("sessions"));
        write(sessions, application + "-sessions");

        Properties properties = new Properties();
        properties.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[0]);
        properties.put(StreamsConfig.APPLICATION_ID_CONFIG, application);
        properties.put(StreamsConfig.STATE_DIR_CONFIG, arguments[3]);
        properties.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        properties.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        properties.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        properties.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        properties.put(ConsumerConfig.SESSION_TIMEOUT_MS_CONFIG, 6000);
        properties.put(ConsumerConfig.HEARTBEAT_INTERVAL_MS_CONFIG, 500);
        KafkaStreams streams = new KafkaStreams(builder.build(), properties);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static void write(KTable<Windowed<String>, Long> counts, String topic) {
        counts.toStream()
                .map((it, count) -> KeyValue.pair(
                        it.key() + " " + it.window().start() + " " + it.window().end(),
                        count == null ? null : count.toString()))
                .to(topic);
    }
}
