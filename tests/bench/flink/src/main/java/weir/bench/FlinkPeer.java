package weir.bench;

import java.util.Arrays;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Runs a workload in an embedded Flink until SIGTERM. Arguments: WORKLOAD APPLICATION BOOTSTRAP COMPRESSION
 * OPTION=VALUE...
 */
public final class FlinkPeer {
    private FlinkPeer() {}

    public static void main(String[] arguments) throws Exception {
        Configuration options = tunedOptions();
        for (String option : Arrays.copyOfRange(arguments, 4, arguments.length)) {
            String[] parts = option.split("=", 2);
            options.setString(parts[0], parts[1]);
        }
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment(options);
        FlinkWorkloads.add(arguments[0], new FlinkTopics(environment, arguments[1], arguments[2], arguments[3]));
        environment.execute(arguments[1]);
    }

    private static Configuration tunedOptions() {
        Configuration options = new Configuration();
        options.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
        options.setString("execution.checkpointing.incremental", "true");
        options.setString("pipeline.object-reuse", "true");
        // A type that is no POJO fails the job, where it would fall back to the slow Kryo.
        options.setString("pipeline.generic-types", "false");
        options.setString("state.backend.rocksdb.timer-service.factory", "HEAP");
        options.setString("state.backend.rocksdb.use-bloom-filter", "true");
        // A failure must end the run, since a restart would count as work.
        options.setString("restart-strategy.type", "none");
        for (String address : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            options.setString(address, "127.0.0.1");
        }
        return options;
    }
}
