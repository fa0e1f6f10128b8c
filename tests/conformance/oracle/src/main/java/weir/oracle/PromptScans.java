package weir.oracle;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Optional;
import java.util.Set;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorSupplier;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.ProcessorWrapper;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.WrappedFixedKeyProcessorSupplier;
import org.apache.kafka.streams.processor.api.WrappedProcessorSupplier;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;

/**
 * Has a stream-stream join look for unmatched records whenever its time moves. Kafka Streams may put that scan off,
 * and no setting stops it, so this calls its private method. What the scan emits is still up to Kafka Streams.
 */
public final class PromptScans implements ProcessorWrapper {
    @Override
    public <K, V, L, W> WrappedProcessorSupplier<K, V, L, W> wrapProcessorSupplier(
        String name, ProcessorSupplier<K, V, L, W> supplier) {
        if (!supplier.getClass().getSimpleName().startsWith("KStreamKStreamJoin")) {
            return ProcessorWrapper.asWrapped(supplier);
        }
        return new WrappedProcessorSupplier<>() {
            @Override
            public Processor<K, V, L, W> get() {
                return new Side<>(supplier.get());
            }

            @Override
            public Set<StoreBuilder<?>> stores() {
                return supplier.stores();
            }
        };
    }

    @Override
    public <K, V, W> WrappedFixedKeyProcessorSupplier<K, V, W> wrapFixedKeyProcessorSupplier(
        String name, FixedKeyProcessorSupplier<K, V, W> supplier) {
        return ProcessorWrapper.asWrappedFixedKey(supplier);
    }

    private record Side<K, V, L, W>(Processor<K, V, L, W> join) implements Processor<K, V, L, W> {
        @Override
        public void init(ProcessorContext<L, W> context) {
            join.init(context);
        }

        @Override
        public void process(Record<K, V> record) {
            try {
                scan(record);
            } catch (ReflectiveOperationException error) {
                throw new IllegalStateException("cannot run the join's scan", error);
            }
            join.process(record);
        }

        private void scan(Record<K, V> record) throws ReflectiveOperationException {
            Class<?> type = join.getClass().getSuperclass();
            Optional<?> unmatched = (Optional<?>) field(type, "outerJoinStore").get(join);
            if (unmatched.isEmpty()) {
                return;
            }
            Object tracker = field(type, "sharedTimeTracker").get(join);
            Field streamTime = field(tracker.getClass(), "streamTime");
            streamTime.setLong(tracker, Math.max(streamTime.getLong(tracker), record.timestamp()));
            field(tracker.getClass(), "minTime").setLong(tracker, Integer.MIN_VALUE);
            Method emit = type.getDeclaredMethod("emitNonJoinedOuterRecords", KeyValueStore.class, Record.class);
            emit.setAccessible(true);
            emit.invoke(join, unmatched.get(), record);
        }

        private static Field field(Class<?> type, String name) throws NoSuchFieldException {
            Field field = type.getDeclaredField(name);
            field.setAccessible(true);
            return field;
        }

        @Override
        public void close() {
            join.close();
        }
    }
}
