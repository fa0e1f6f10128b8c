package weir.oracle;

import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.serialization.Serdes;

/**
 * Strings in quotes, as weir's JSON values are. Bare, the empty string would have no bytes, and a foreign-key join
 * would take it for a missing row.
 */
public final class Values extends Serdes.WrapperSerde<String> {
    public Values() {
        super((topic, text) -> text == null ? null : ('"' + text + '"').getBytes(StandardCharsets.UTF_8),
            (topic, bytes) -> bytes == null ? null : new String(bytes, 1, bytes.length - 2, StandardCharsets.UTF_8));
    }
}
