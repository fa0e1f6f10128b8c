package weir.oracle;

import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;

/** What a node gives its readers. */
sealed interface Flow {
    record Table(KTable<Object, String> rows) implements Flow {
    }

    record Global(GlobalKTable<Object, String> rows) implements Flow {
    }

    final class Stream implements Flow {
        private final KStream<Object, String> rows;
        private final boolean rekeyed;
        private KStream<Object, String> repartitioned;

        Stream(KStream<Object, String> rows, boolean rekeyed) {
            this.rows = rows;
            this.rekeyed = rekeyed;
        }

        KStream<Object, String> rows() {
            return rows;
        }

        boolean rekeyed() {
            return rekeyed;
        }

        /** The result of an operation that keeps keys. */
        Stream then(KStream<Object, String> result) {
            return new Stream(result, rekeyed);
        }

        /** For readers with state. They share one topic, as under {@code merge.repartition.topics}. */
        KStream<Object, String> byKey() {
            if (repartitioned == null) {
                repartitioned = rekeyed ? rows.repartition() : rows;
            }
            return repartitioned;
        }
    }
}
