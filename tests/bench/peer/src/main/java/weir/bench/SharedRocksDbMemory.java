package weir.bench;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.WriteBufferManager;

/** Holds the block caches and write buffers of all stores within one budget. */
public final class SharedRocksDbMemory implements RocksDBConfigSetter {
    static final String BYTES_CONFIG = "bench.rocksdb.bytes";

    private static Cache cache;
    private static WriteBufferManager writeBuffers;

    @Override
    public void setConfig(String store, Options options, Map<String, Object> configs) {
        allocate((Long) configs.get(BYTES_CONFIG));
        BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
        options.setTableFormatConfig(table.setBlockCache(cache));
        options.setWriteBufferManager(writeBuffers);
    }

    @Override
    public void close(String store, Options options) {
        // The other stores still use the cache and the write buffers.
    }

    private static synchronized void allocate(long bytes) {
        if (cache == null) {
            cache = new LRUCache(bytes);
            writeBuffers = new WriteBufferManager(bytes / 2, cache);
        }
    }
}
