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
    /** For each partition of a store. */
    static final String WRITE_BUFFER_CONFIG = "bench.rocksdb.write.buffer.bytes";

    private static Cache cache;
    private static WriteBufferManager writeBuffers;

    @Override
    public void setConfig(String store, Options options, Map<String, Object> configs) {
        allocate((Long) configs.get(BYTES_CONFIG));
        BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
        options.setTableFormatConfig(table.setBlockCache(cache));
        options.setWriteBufferManager(writeBuffers);
        options.setWriteBufferSize((Long) configs.get(WRITE_BUFFER_CONFIG));
        options.setArenaBlockSize(64 << 10);
    }

    @Override
    public void close(String store, Options options) {
        // The other stores still use the cache and the write buffers.
    }

    private static synchronized void allocate(long bytes) {
        if (cache == null) {
            cache = new LRUCache(bytes);
            // At its limit this flushes whichever store is being written, however little that holds, while idle
            // segments keep their memory. So the limit is generous, and each store's own buffer should fill first.
            writeBuffers = new WriteBufferManager(bytes, cache);
        }
    }
}
