package weir.bench;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import weir.bench.Events.Auction;
import weir.bench.Events.Bid;
import weir.bench.Events.Offer;
import weir.bench.Events.Summary;
import weir.bench.Events.Visit;

/** The twins of the pipelines in tests/bench/pipelines, in Flink's DataStream API. */
final class FlinkWorkloads {
    private static final Duration GRACE = Duration.ofSeconds(1);
    private static final Duration TEN_SECONDS = Duration.ofSeconds(10);

    private FlinkWorkloads() {}

    static void add(String name, FlinkTopics topics) {
        switch (name) {
            case "map" -> map(topics);
            case "hopping-final" -> hopping(topics);
            case "sessions-final" -> sessions(topics);
            case "enrich" -> enrich(topics);
            default -> throw new IllegalArgumentException("unknown workload " + name);
        }
    }

    private static void map(FlinkTopics topics) {
        DataStream<Bid> bids = topics.read("bids", Bid.class, WatermarkStrategy.noWatermarks());
        topics.write(bids.map(Bid::toEuros), bid -> text(bid.auction), bid -> bid, Bid.class);
    }

    private static void hopping(FlinkTopics topics) {
        var summaries = prices(topics, WatermarkStrategy.forBoundedOutOfOrderness(GRACE))
                .keyBy(price -> price.auction)
                .window(SlidingEventTimeWindows.of(TEN_SECONDS, Duration.ofSeconds(2)))
                .aggregate(new Summarize(), new WithStart());
        topics.write(summaries, result -> result.f0, result -> result.f1, Summary.class);
    }

    private static void sessions(FlinkTopics topics) {
        // Flink would close a session at the very millisecond at which a record may still extend it.
        var visits = prices(topics, WatermarkStrategy.forBoundedOutOfOrderness(GRACE.plusMillis(1)))
                .keyBy(price -> price.bidder)
                .window(EventTimeSessionWindows.withGap(TEN_SECONDS))
                .aggregate(new SumVisit(), new WithEndAndStart());
        topics.write(visits, result -> result.f0, result -> result.f1, Visit.class);
    }

    private static void enrich(FlinkTopics topics) {
        KeyedStream<Auction, Long> auctions = topics.read("auctions", Auction.class, WatermarkStrategy.noWatermarks())
                .keyBy(auction -> auction.id);
        DataStream<Offer> offers = prices(topics, WatermarkStrategy.noWatermarks())
                .keyBy(price -> price.auction)
                .connect(auctions)
                .process(new LookUp());
        topics.write(offers, offer -> text(offer.auction), offer -> offer, Offer.class);
    }

    /** Drops what no function reads, since `keyBy` serializes each record. */
    private static DataStream<Price> prices(FlinkTopics topics, WatermarkStrategy<Bid> watermarks) {
        return topics.read("bids", Bid.class, watermarks).map(Price::of);
    }

    private static byte[] text(long id) {
        return Long.toString(id).getBytes(StandardCharsets.US_ASCII);
    }

    /** A key with a window's bounds after it, as Kafka Streams writes them. */
    private static byte[] windowed(long id, long... bounds) {
        byte[] text = text(id);
        ByteBuffer key = ByteBuffer.allocate(text.length + Long.BYTES * bounds.length).put(text);
        for (long bound : bounds) {
            key.putLong(bound);
        }
        return key.array();
    }

    public static final class Price {
        public long auction;
        public long bidder;
        public long amount;

        static Price of(Bid bid) {
            Price price = new Price();
            price.auction = bid.auction;
            price.bidder = bid.bidder;
            price.amount = bid.price;
            return price;
        }
    }

    private static final class Summarize implements AggregateFunction<Price, Summary, Summary> {
        private static final long serialVersionUID = 1;

        @Override
        public Summary createAccumulator() {
            return new Summary();
        }

        @Override
        public Summary add(Price price, Summary summary) {
            return summary.add(price.bidder, price.amount);
        }

        @Override
        public Summary getResult(Summary summary) {
            return summary;
        }

        @Override
        public Summary merge(Summary summary, Summary other) {
            throw new UnsupportedOperationException("Flink merges only sessions");
        }
    }

    private static final class SumVisit implements AggregateFunction<Price, Visit, Visit> {
        private static final long serialVersionUID = 1;

        @Override
        public Visit createAccumulator() {
            return new Visit();
        }

        @Override
        public Visit add(Price price, Visit visit) {
            return visit.add(1, price.amount);
        }

        @Override
        public Visit getResult(Visit visit) {
            return visit;
        }

        @Override
        public Visit merge(Visit visit, Visit other) {
            return visit.add(other.bids, other.total);
        }
    }

    private static final class WithStart implements WindowFunction<Summary, Tuple2<byte[], Summary>, Long, TimeWindow> {
        private static final long serialVersionUID = 1;

        @Override
        public void apply(Long id, TimeWindow window, Iterable<Summary> only, Collector<Tuple2<byte[], Summary>> out) {
            out.collect(Tuple2.of(windowed(id, window.getStart()), only.iterator().next()));
        }
    }

    private static final class WithEndAndStart
            implements WindowFunction<Visit, Tuple2<byte[], Visit>, Long, TimeWindow> {
        private static final long serialVersionUID = 1;

        @Override
        public void apply(Long id, TimeWindow window, Iterable<Visit> only, Collector<Tuple2<byte[], Visit>> out) {
            // In Flink a session includes the gap after its last record.
            long end = window.getEnd() - TEN_SECONDS.toMillis();
            out.collect(Tuple2.of(windowed(id, end, window.getStart()), only.iterator().next()));
        }
    }

    /** Joins a bid with its auction as it is when the bid arrives, whatever their timestamps. */
    private static final class LookUp extends KeyedCoProcessFunction<Long, Price, Auction, Offer> {
        private static final long serialVersionUID = 1;

        private transient ValueState<Auction> latest;

        @Override
        public void open(OpenContext context) {
            latest = getRuntimeContext().getState(new ValueStateDescriptor<>("auctions", Auction.class));
        }

        @Override
        public void processElement1(Price price, Context context, Collector<Offer> out) throws Exception {
            Auction auction = latest.value();
            if (auction != null) {
                out.collect(Offer.at(price.bidder, price.amount, auction));
            }
        }

        @Override
        public void processElement2(Auction auction, Context context, Collector<Offer> out) throws Exception {
            latest.update(auction);
        }
    }
}
