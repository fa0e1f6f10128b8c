package weir.oracle;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.processor.internals.InternalProcessorContext;
import org.apache.kafka.streams.state.SessionBytesStoreSupplier;
import org.apache.kafka.streams.state.SessionStore;

/**
 * A session store that hides exactly the closed sessions. Retention cannot do that: the default also hides open
 * ones and loses final results, and a longer one lets a record merge with a session that has been emitted as final.
 *
 * @param open how long after its end a session stays open
 */
record OpenSessions(SessionBytesStoreSupplier lasting, Duration open) implements SessionBytesStoreSupplier {
    @Override
    @SuppressWarnings("unchecked")
    public SessionStore<Bytes, byte[]> get() {
        return (SessionStore<Bytes, byte[]>) Proxy.newProxyInstance(
            getClass().getClassLoader(), new Class<?>[] {SessionStore.class}, new Filter(lasting.get(), open));
    }

    private static final class Filter implements InvocationHandler {
        private final SessionStore<Bytes, byte[]> store;
        private final Duration open;
        /** By processor, since each input of a cogroup has its own time. */
        private final Map<String, Long> times = new HashMap<>();
        private InternalProcessorContext<?, ?> context;

        Filter(SessionStore<Bytes, byte[]> store, Duration open) {
            this.store = store;
            this.open = open;
        }

        @Override
        public Object invoke(Object proxy, Method method, Object[] arguments) throws ReflectiveOperationException {
            if (method.getName().equals("init")) {
                context = (InternalProcessorContext<?, ?>) arguments[0];
            } else if (method.getName().equals("findSessions") && arguments.length == 3) {
                long time = times.merge(context.currentNode().name(), context.recordContext().timestamp(), Math::max);
                arguments[1] = Math.max((long) arguments[1], time - open.toMillis());
            }
            return method.invoke(store, arguments);
        }
    }

    @Override
    public String name() {
        return lasting.name();
    }

    @Override
    public String metricsScope() {
        return lasting.metricsScope();
    }

    @Override
    public long segmentIntervalMs() {
        return lasting.segmentIntervalMs();
    }

    @Override
    public long retentionPeriod() {
        return lasting.retentionPeriod();
    }
}
