package weir.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;

/**
 * Says what Kafka Streams does with a weir pipeline. Each line of standard input is a case, and gets one line of
 * standard output: {@code {"outputs": {TOPIC: [RECORD]}}} or {@code {"error": TEXT}}.
 */
public final class Oracle {
    private Oracle() {
    }

    /** The one argument is a directory for state. */
    public static void main(String[] arguments) throws IOException {
        ObjectMapper json = new ObjectMapper();
        BufferedReader cases = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = cases.readLine(); line != null; line = cases.readLine()) {
            JsonNode request = json.readTree(line);
            ObjectNode answer = json.createObjectNode();
            try (Run run = new Run(request, arguments[0])) {
                request.get("input").forEach(run::apply);
                answer.set("outputs", run.outputs());
            } catch (RuntimeException error) {
                StringWriter trace = new StringWriter();
                error.printStackTrace(new PrintWriter(trace));
                answer.removeAll().put("error", trace.toString());
            }
            System.out.println(json.writeValueAsString(answer));
        }
    }
}
