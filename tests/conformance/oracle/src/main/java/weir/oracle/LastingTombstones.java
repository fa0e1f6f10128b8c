package weir.oracle;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.VersionedBytesStore;
import org.apache.kafka.streams.state.VersionedBytesStoreSupplier;

/**
 * A versioned store that writes each tombstone twice. One that replaces a value of the same timestamp otherwise
 * leaves no trace, and an older write then brings the row back.
 */
record LastingTombstones(VersionedBytesStoreSupplier stock) implements VersionedBytesStoreSupplier {
    @Override
    public KeyValueStore<Bytes, byte[]> get() {
        KeyValueStore<Bytes, byte[]> store = stock.get();
        InvocationHandler twice = (proxy, method, arguments) -> {
            Object result = method.invoke(store, arguments);
            if (method.getName().equals("put") && arguments[1] == null) {
                method.invoke(store, arguments);
            }
            return result;
        };
        return (VersionedBytesStore) Proxy.newProxyInstance(
            getClass().getClassLoader(), new Class<?>[] {VersionedBytesStore.class}, twice);
    }

    @Override
    public String name() {
        return stock.name();
    }

    @Override
    public String metricsScope() {
        return stock.metricsScope();
    }

    @Override
    public long historyRetentionMs() {
        return stock.historyRetentionMs();
    }
}
