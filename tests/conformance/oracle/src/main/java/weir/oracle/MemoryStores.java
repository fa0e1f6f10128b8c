package weir.oracle;

import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.DslWindowParams;
import org.apache.kafka.streams.state.WindowBytesStoreSupplier;
import org.apache.kafka.streams.state.WindowStore;
import org.apache.kafka.streams.state.internals.InMemoryWindowBytesStoreSupplier;
import org.apache.kafka.streams.state.internals.InMemoryWindowStore;

/** Memory stores that do as RocksDB does: a join's store ignores a null value, so that moves no retention. */
public final class MemoryStores extends BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers {
    @Override
    public WindowBytesStoreSupplier windowStore(DslWindowParams store) {
        if (!store.retainDuplicates()) {
            return super.windowStore(store);
        }
        long retention = store.retentionPeriod().toMillis();
        long size = store.windowSize().toMillis();
        return new InMemoryWindowBytesStoreSupplier(store.name(), retention, size, true) {
            @Override
            public WindowStore<Bytes, byte[]> get() {
                return new InMemoryWindowStore(store.name(), retention, size, true, metricsScope()) {
                    @Override
                    public void put(Bytes key, byte[] value, long timestamp) {
                        if (value != null) {
                            super.put(key, value, timestamp);
                        }
                    }
                };
            }
        };
    }
}
