package weir.bench;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.flink.util.function.SerializableFunction;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serializer;

/** Reads and writes an application's topics as JSON, exactly once. */
record FlinkTopics(StreamExecutionEnvironment environment, String application, String bootstrap, String compression) {
    /** The records' keys are not read, since each is also a field of its value. */
    <T> DataStream<T> read(String input, Class<T> type, WatermarkStrategy<T> watermarks) {
        KafkaSource<T> source = KafkaSource.<T>builder()
                .setBootstrapServers(bootstrap)
                .setTopics(application + "-" + input)
                .setGroupId(application)
                .setProperty("isolation.level", "read_committed")
                .setDeserializer(new Reader<>(type))
                .build();
        return environment.fromSource(source, watermarks, input);
    }

    <T, V> void write(
            DataStream<T> results,
            SerializableFunction<T, byte[]> key,
            SerializableFunction<T, V> value,
            Class<V> type) {
        results.sinkTo(KafkaSink.<T>builder()
                .setBootstrapServers(bootstrap)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(application)
                // The default of an hour is beyond the broker's limit.
                .setProperty("transaction.timeout.ms", "600000")
                .setProperty("compression.type", compression)
                // Kafka Streams has the same.
                .setProperty("batch.size", Integer.toString(256 << 10))
                .setProperty("linger.ms", "100")
                .setRecordSerializer(new Writer<>(application + "-output", key, value, type))
                .build());
    }

    private static final class Reader<T> implements KafkaRecordDeserializationSchema<T> {
        private static final long serialVersionUID = 1;

        private final Class<T> type;
        private transient Deserializer<T> json;

        Reader(Class<T> type) {
            this.type = type;
        }

        @Override
        public void open(DeserializationSchema.InitializationContext context) {
            json = new JsonSerde<>(type).deserializer();
        }

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out) {
            out.collect(json.deserialize(record.topic(), record.value()));
        }

        @Override
        public TypeInformation<T> getProducedType() {
            return TypeInformation.of(type);
        }
    }

    private static final class Writer<T, V> implements KafkaRecordSerializationSchema<T> {
        private static final long serialVersionUID = 1;

        private final String topic;
        private final SerializableFunction<T, byte[]> key;
        private final SerializableFunction<T, V> value;
        private final Class<V> type;
        private transient Serializer<V> json;

        Writer(String topic, SerializableFunction<T, byte[]> key, SerializableFunction<T, V> value, Class<V> type) {
            this.topic = topic;
            this.key = key;
            this.value = value;
            this.type = type;
        }

        @Override
        public void open(SerializationSchema.InitializationContext context, KafkaSinkContext sink) {
            json = new JsonSerde<>(type).serializer();
        }

        @Override
        public ProducerRecord<byte[], byte[]> serialize(T result, KafkaSinkContext sink, Long timestamp) {
            byte[] bytes = json.serialize(topic, value.apply(result));
            return new ProducerRecord<>(topic, null, timestamp, key.apply(result), bytes);
        }
    }
}
