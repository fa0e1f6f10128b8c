package weir.oracle;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.DslStoreFormat;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.ValueMapper;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.DslSessionParams;
import org.apache.kafka.streams.state.DslStoreSuppliers;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.VersionedBytesStoreSupplier;
import org.apache.kafka.streams.state.WindowStore;

/**
 * Chooses stores. Every table is materialized, as weir's are.
 *
 * @param rocksdb use RocksDB throughout, and not only where memory stores, which open much faster, cannot serve
 * @param stock leave in the behaviour that weir departs from on purpose
 */
record Storage(boolean rocksdb, boolean stock) {
    /** Longer than any case, so that retention hides no window. */
    private static final Duration FOREVER = Duration.ofDays(1);

    DslStoreSuppliers suppliers() {
        return rocksdb ? BuiltInDslStoreSuppliers.ROCKS_DB : new MemoryStores();
    }

    Materialized<Object, String, KeyValueStore<Bytes, byte[]>> table(Node node) {
        return keyValue(node, "");
    }

    Materialized<Object, Long, KeyValueStore<Bytes, byte[]>> counts(Node node) {
        return keyValue(node, "");
    }

    private <V> Materialized<Object, V, KeyValueStore<Bytes, byte[]>> keyValue(Node node, String suffix) {
        String name = node.name() + suffix;
        Materialized<Object, V, KeyValueStore<Bytes, byte[]>> store = node.has("store/history")
            ? Materialized.as(versioned(name, node.duration("store/history")))
            : Materialized.<Object, V, KeyValueStore<Bytes, byte[]>>as(name).withStoreType(suppliers());
        return store.withKeySerde(new Keys()).withLoggingDisabled();
    }

    private VersionedBytesStoreSupplier versioned(String name, Duration history) {
        VersionedBytesStoreSupplier store = Stores.persistentVersionedKeyValueStore(name, history);
        return stock ? store : new LastingTombstones(store);
    }

    <V> Materialized<Object, V, WindowStore<Bytes, byte[]>> windows(Node node) {
        Materialized<Object, V, WindowStore<Bytes, byte[]>> store = Materialized.as(node.name());
        store.withKeySerde(new Keys()).withLoggingDisabled();
        return stock ? store : store.withRetention(FOREVER);
    }

    <V> Materialized<Object, V, SessionStore<Bytes, byte[]>> sessions(Node node) {
        Duration open = node.duration("window/session").plus(node.duration("window/grace"));
        Materialized<Object, V, SessionStore<Bytes, byte[]>> store = Materialized.as(node.name());
        if (!stock) {
            // The memory store would emit sessions that end together in another order than RocksDB.
            DslStoreSuppliers kind = node.emitsFinal() ? BuiltInDslStoreSuppliers.ROCKS_DB : suppliers();
            DslSessionParams lasting = new DslSessionParams(node.name(), FOREVER, node.emit(), DslStoreFormat.PLAIN);
            store = Materialized.as(new OpenSessions(kind.sessionStore(lasting), open));
        }
        return store.withKeySerde(new Keys()).withLoggingDisabled();
    }

    StoreBuilder<KeyValueStore<String, String>> notes(String name) {
        return Stores.keyValueStoreBuilder(
            rocksdb ? Stores.persistentKeyValueStore(name) : Stores.inMemoryKeyValueStore(name),
            Serdes.String(), Serdes.String()).withLoggingDisabled();
    }

    /**
     * Turns values into text, through a store of their own. With caching off, an aggregate or a table join gives its
     * readers a made-up old value, such as the initial one. This store gives the row's real one, as the cache would.
     */
    @SuppressWarnings("unchecked")
    Flow.Table settle(KTable<?, ?> table, Node node, String suffix) {
        KTable<Object, Object> rows = (KTable<Object, Object>) table;
        ValueMapper<Object, String> text = String::valueOf;
        return new Flow.Table(stock ? rows.mapValues(text) : rows.mapValues(text, keyValue(node, suffix)));
    }
}
