package weir.oracle;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.SessionWindow;

/**
 * A key is a string or a windowed string. One serde takes both, so that every node has the same type. A window
 * follows its key as a zero byte, its end and its start, which sorts as Kafka Streams' own windowed keys do.
 */
public final class Keys implements Serde<Object>, Serializer<Object>, Deserializer<Object> {
    private static final int WINDOW_BYTES = 1 + 2 * Long.BYTES;

    /** The key without its window. */
    static String name(Object key) {
        return (String) (key instanceof Windowed<?> windowed ? windowed.key() : key);
    }

    /** Another key in the same window, if there is one. */
    static Object renamed(Object key, String name) {
        return key instanceof Windowed<?> windowed ? new Windowed<>(name, windowed.window()) : name;
    }

    @Override
    public byte[] serialize(String topic, Object key) {
        if (key == null) {
            return null;
        }
        byte[] name = name(key).getBytes(StandardCharsets.UTF_8);
        if (key instanceof Windowed<?> windowed) {
            return ByteBuffer.allocate(name.length + WINDOW_BYTES).put(name).put((byte) 0)
                .putLong(windowed.window().end()).putLong(windowed.window().start()).array();
        }
        return name;
    }

    @Override
    public Object deserialize(String topic, byte[] bytes) {
        if (bytes == null) {
            return null;
        }
        int length = bytes.length - WINDOW_BYTES;
        if (length < 0 || bytes[length] != 0) {
            return new String(bytes, StandardCharsets.UTF_8);
        }
        ByteBuffer bounds = ByteBuffer.wrap(bytes, length + 1, 2 * Long.BYTES);
        long end = bounds.getLong();
        String name = new String(bytes, 0, length, StandardCharsets.UTF_8);
        return new Windowed<>(name, new SessionWindow(bounds.getLong(), end));
    }

    @Override
    public Serializer<Object> serializer() {
        return this;
    }

    @Override
    public Deserializer<Object> deserializer() {
        return this;
    }

    @Override
    public void configure(Map<String, ?> settings, boolean isKey) {
        // There are no settings. Three interfaces offer this default, so Java wants it spelled out.
    }

    @Override
    public void close() {
        // Holds nothing.
    }
}
