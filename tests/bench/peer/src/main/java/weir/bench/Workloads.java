package weir.bench;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** The twins of the pipelines in tests/bench/pipelines and the functions in plugins/bench. */
final class Workloads {
    // Jackson fills in fields without the buffering that a record's constructor needs.
    public static final class Bid {
        public long auction;
        public long bidder;
        public long price;
        public String channel;
        public String url;
        public long dateTime;
        public String extra;

        Bid toEuros() {
            price = price * 908 / 1000;
            return this;
        }
    }

    public static final class Summary {
        public long bids;
        public long total;
        public long highest;
        public long leader;

        Summary add(Bid bid) {
            bids++;
            total += bid.price;
            if (bid.price > highest) {
                highest = bid.price;
                leader = bid.bidder;
            }
            return this;
        }
    }

    private static final Serde<Bid> BID = new JsonSerde<>(Bid.class);
    private static final Serde<Summary> SUMMARY = new JsonSerde<>(Summary.class);

    private Workloads() {}

    static Topology build(String name, String output) {
        StreamsBuilder builder = new StreamsBuilder();
        switch (name) {
            case "map" -> bids(builder, name).mapValues(Bid::toEuros).to(output, Produced.with(Serdes.String(), BID));
            case "aggregate" -> summarize(bids(builder, name), output);
            default -> throw new IllegalArgumentException("unknown workload " + name);
        }
        return builder.build();
    }

    private static KStream<String, Bid> bids(StreamsBuilder builder, String workload) {
        return builder.stream(workload + "-bids", Consumed.with(Serdes.String(), BID));
    }

    private static void summarize(KStream<String, Bid> bids, String output) {
        TimeWindows windows = TimeWindows.ofSizeAndGrace(Duration.ofSeconds(10), Duration.ofSeconds(1));
        bids.groupByKey()
                .windowedBy(windows)
                .aggregate(
                        Summary::new,
                        (auction, bid, summary) -> summary.add(bid),
                        Materialized.with(Serdes.String(), SUMMARY))
                .toStream()
                .to(output, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, windows.size()), SUMMARY));
    }
}
