package weir.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.streams.kstream.EmitStrategy;

/** A node as the pipeline file has it. Paths are JSON pointers without their first slash. */
record Node(String name, JsonNode spec) {
    boolean has(String path) {
        return !at(path).isMissingNode();
    }

    JsonNode at(String path) {
        return spec.at("/" + path);
    }

    /** Empty if absent. */
    String text(String path) {
        return at(path).asText();
    }

    /** One name or a list of them. */
    List<String> list(String path) {
        if (at(path).isTextual()) {
            return List.of(text(path));
        }
        List<String> names = new ArrayList<>();
        at(path).forEach(item -> names.add(item.asText()));
        return names;
    }

    Duration duration(String path) {
        return Duration.ofMillis(Long.parseLong(text(path).replace("ms", "")));
    }

    EmitStrategy emit() {
        return emitsFinal() ? EmitStrategy.onWindowClose() : EmitStrategy.onWindowUpdate();
    }

    boolean emitsFinal() {
        return text("emit").equals("final");
    }
}
