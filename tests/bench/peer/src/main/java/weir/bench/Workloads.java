package weir.bench;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import weir.bench.Events.Auction;
import weir.bench.Events.Bid;
import weir.bench.Events.Listing;
import weir.bench.Events.Offer;
import weir.bench.Events.Person;
import weir.bench.Events.Summary;
import weir.bench.Events.Visit;

/** The twins of the pipelines in tests/bench/pipelines. */
final class Workloads {
    private static final Serde<String> TEXT = Serdes.String();
    private static final Serde<Auction> AUCTION = new JsonSerde<>(Auction.class);
    private static final Serde<Bid> BID = new JsonSerde<>(Bid.class);
    private static final Serde<Listing> LISTING = new JsonSerde<>(Listing.class);
    private static final Serde<Offer> OFFER = new JsonSerde<>(Offer.class);
    private static final Serde<Person> PERSON = new JsonSerde<>(Person.class);
    private static final Serde<Summary> SUMMARY = new JsonSerde<>(Summary.class);
    private static final Serde<Visit> VISIT = new JsonSerde<>(Visit.class);
    private static final Duration SECOND = Duration.ofSeconds(1);
    private static final Duration TEN_SECONDS = Duration.ofSeconds(10);

    private final StreamsBuilder builder = new StreamsBuilder();
    private final String prefix;

    private Workloads(String application) {
        prefix = application + "-";
    }

    static Topology build(String name, String application) {
        Workloads workloads = new Workloads(application);
        workloads.add(name);
        Properties optimized = new Properties();
        optimized.put(StreamsConfig.TOPOLOGY_OPTIMIZATION_CONFIG, StreamsConfig.OPTIMIZE);
        return workloads.builder.build(optimized);
    }

    private void add(String name) {
        switch (name) {
            case "map" -> write(bids().mapValues(Bid::toEuros), TEXT, BID);
            case "filter" -> write(bids().filter((auction, bid) -> bid.auction % 123 == 0), TEXT, BID);
            case "words" -> words();
            case "hopping" -> hopping();
            case "sessions" -> sessions();
            case "enrich" -> write(bids().join(table("auctions", AUCTION), Offer::of), TEXT, OFFER);
            case "join" -> join();
            case "foreign-key" -> foreignKey();
            case "large" -> large();
            case "regrouped-window" -> regroupedWindow();
            default -> throw new IllegalArgumentException("unknown workload " + name);
        }
    }

    private void words() {
        KTable<String, Long> counts = stream("lines", TEXT)
                .flatMap((id, line) -> {
                    List<KeyValue<String, Integer>> words = new ArrayList<>();
                    for (String word : line.split(" ")) {
                        words.add(KeyValue.pair(word, 1));
                    }
                    return words;
                })
                .groupByKey(Grouped.with(TEXT, Serdes.Integer()))
                .count();
        write(counts.toStream(), TEXT, Serdes.Long());
    }

    private void hopping() {
        TimeWindows windows = TimeWindows.ofSizeAndGrace(TEN_SECONDS, SECOND).advanceBy(Duration.ofSeconds(2));
        var summaries = bids().groupByKey()
                .windowedBy(windows)
                .aggregate(Summary::new, (auction, bid, summary) -> summary.add(bid), Materialized.with(TEXT, SUMMARY));
        write(summaries.toStream(), WindowedSerdes.timeWindowedSerdeFrom(String.class, windows.size()), SUMMARY);
    }

    private void sessions() {
        var visits = bids().groupByKey()
                .windowedBy(SessionWindows.ofInactivityGapAndGrace(TEN_SECONDS, SECOND))
                .aggregate(
                        Visit::new,
                        (bidder, bid, visit) -> visit.add(1, bid.price),
                        (bidder, visit, other) -> visit.add(other.bids, other.total),
                        Materialized.with(TEXT, VISIT));
        write(visits.toStream(), WindowedSerdes.sessionWindowedSerdeFrom(String.class), VISIT);
    }

    private void join() {
        // The grace covers the measured backlog, so the results do not depend on which input is fetched first.
        JoinWindows windows = JoinWindows.ofTimeDifferenceAndGrace(TEN_SECONDS, Duration.ofMinutes(1));
        KStream<String, Offer> offers =
                bids().join(stream("auctions", AUCTION), Offer::of, windows, StreamJoined.with(TEXT, BID, AUCTION));
        write(offers, TEXT, OFFER);
    }

    private void foreignKey() {
        KTable<String, Listing> listings = table("auctions", AUCTION)
                .join(table("people", PERSON), (Auction auction) -> Long.toString(auction.seller), Listing::of);
        write(listings.toStream(), TEXT, LISTING);
    }

    private void large() {
        KTable<String, Summary> summaries = bids().groupByKey()
                .aggregate(Summary::new, (bidder, bid, summary) -> summary.add(bid), Materialized.with(TEXT, SUMMARY));
        write(summaries.toStream(), TEXT, SUMMARY);
    }

    private void regroupedWindow() {
        TimeWindows windows = TimeWindows.ofSizeAndGrace(TEN_SECONDS, SECOND);
        var totals = bids().map((bidder, bid) -> KeyValue.pair(Long.toString(bid.auction), bid.price))
                .groupByKey(Grouped.with(TEXT, Serdes.Long()))
                .windowedBy(windows)
                .aggregate(Visit::new, (auction, price, visit) -> visit.add(1, price), Materialized.with(TEXT, VISIT));
        write(totals.toStream(), WindowedSerdes.timeWindowedSerdeFrom(String.class, windows.size()), VISIT);
    }

    private KStream<String, Bid> bids() {
        return stream("bids", BID);
    }

    private <V> KStream<String, V> stream(String input, Serde<V> values) {
        return builder.stream(prefix + input, Consumed.with(TEXT, values));
    }

    private <V> KTable<String, V> table(String input, Serde<V> values) {
        return builder.table(prefix + input, Consumed.with(TEXT, values));
    }

    private <K, V> void write(KStream<K, V> results, Serde<K> keys, Serde<V> values) {
        results.to(prefix + "output", Produced.with(keys, values));
    }
}
