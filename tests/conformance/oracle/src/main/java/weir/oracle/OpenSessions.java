package weir.oracle;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.time.Duration;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.SessionBytesStoreSupplier;
import org.apache.kafka.streams.state.SessionStore;

/**
 * A session store for final results. Retention must be long, or a jump in time would lose them. That would also let
 * a record merge with a closed session and emit it again, so a search by key finds only open ones.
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
        private long latestEnd;

        Filter(SessionStore<Bytes, byte[]> store, Duration open) {
            this.store = store;
            this.open = open;
        }

        @Override
        public Object invoke(Object proxy, Method method, Object[] arguments) throws ReflectiveOperationException {
            if (method.getName().equals("put")) {
                latestEnd = Math.max(latestEnd, ((Windowed<?>) arguments[0]).window().end());
            } else if (method.getName().equals("findSessions") && arguments.length == 3) {
                arguments[1] = Math.max((long) arguments[1], latestEnd - open.toMillis());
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
