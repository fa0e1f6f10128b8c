package weir.oracle;

import java.time.Duration;
import java.util.function.BiFunction;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.KeyValueMapper;
import org.apache.kafka.streams.kstream.ValueJoiner;
import weir.oracle.Flow.Global;
import weir.oracle.Flow.Stream;
import weir.oracle.Flow.Table;

/** The two inputs decide the kind of join. */
record Joins(Node node, Storage storage) {
    Flow join(Flow left, Flow right) {
        if (left instanceof Table table) {
            KTable<Object, String> other = ((Table) right).rows();
            return node.has("join/by") ? new Table(foreignKey(table.rows(), other))
                : storage.settle(tables(table.rows(), other), node, "-rows");
        }
        Stream stream = (Stream) left;
        if (right instanceof Global global) {
            return stream.then(global(stream.rows(), global.rows()));
        }
        KStream<Object, String> rows = stream.byKey();
        return new Stream(
            right instanceof Table table ? lookup(rows, table.rows()) : streams(rows, ((Stream) right).byKey()), false);
    }

    private KStream<Object, String> streams(KStream<Object, String> left, KStream<Object, String> right) {
        JoinWindows windows = node.has("join/within/before")
            ? JoinWindows.ofTimeDifferenceAndGrace(node.duration("join/within/before"), grace())
                .after(node.duration("join/within/after"))
            : JoinWindows.ofTimeDifferenceAndGrace(node.duration("join/within"), grace());
        return switch (node.text("join/type")) {
            case "left" -> left.leftJoin(right, joiner(), windows);
            case "outer" -> left.outerJoin(right, joiner(), windows);
            default -> left.join(right, joiner(), windows);
        };
    }

    private KStream<Object, String> lookup(KStream<Object, String> left, KTable<Object, String> right) {
        Joined<Object, String, String> joined = Joined.as(node.name());
        if (node.has("join/grace")) {
            joined = joined.withGracePeriod(grace());
        }
        return isLeft() ? left.leftJoin(right, joiner(), joined) : left.join(right, joiner(), joined);
    }

    private KStream<Object, String> global(KStream<Object, String> left, GlobalKTable<Object, String> right) {
        KeyValueMapper<Object, String, Object> by =
            node.has("join/by") ? Functions::pick : (key, value) -> Keys.name(key);
        return isLeft() ? left.leftJoin(right, by, joiner()) : left.join(right, by, joiner());
    }

    private KTable<Object, String> tables(KTable<Object, String> left, KTable<Object, String> right) {
        return switch (node.text("join/type")) {
            case "left" -> left.leftJoin(right, joiner(), storage.table(node));
            case "outer" -> left.outerJoin(right, joiner(), storage.table(node));
            default -> left.join(right, joiner(), storage.table(node));
        };
    }

    private KTable<Object, String> foreignKey(KTable<Object, String> left, KTable<Object, String> right) {
        BiFunction<Object, String, Object> by = Functions::pick;
        return isLeft() ? left.leftJoin(right, by, joiner(), storage.table(node))
            : left.join(right, by, joiner(), storage.table(node));
    }

    private ValueJoiner<String, String, String> joiner() {
        return node.has("join/using") ? Functions::pair : Functions::both;
    }

    private boolean isLeft() {
        return node.text("join/type").equals("left");
    }

    private Duration grace() {
        return node.duration("join/grace");
    }
}
