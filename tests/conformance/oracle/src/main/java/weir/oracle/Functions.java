package weir.oracle;

import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.Windowed;

/** The twins of the functions in tests/plugins/conformance, which says what they are for. */
final class Functions {
    private static final int LONGEST = 48;
    private static final int KEPT = 24;

    private Functions() {
    }

    /** 32-bit FNV-1a, without its poorly mixed low bits. */
    static int hash(String text) {
        int hash = 0x811c9dc5;
        for (char letter : text.toCharArray()) {
            hash = (hash ^ letter) * 0x01000193;
        }
        return hash >>> 8;
    }

    static int roll(String purpose, Object key, String value, int sides) {
        return hash(Keys.name(key) + "/" + value + "/" + purpose) % sides;
    }

    static String clip(String text) {
        return text.length() <= LONGEST ? text : "#" + hash(text) + text.substring(text.length() - KEPT);
    }

    /** Now and then a function's result is null. */
    private static String sometimes(String text) {
        return roll("null", null, text, 9) == 0 ? null : clip(text);
    }

    static boolean keep(Object key, String value) {
        return roll("keep", key, value, 4) != 0;
    }

    static boolean keyed(Object key, String value) {
        return key != null;
    }

    static String tag(Object key, String value) {
        String window = key instanceof Windowed<?> in ? "@" + in.window().start() + "-" + in.window().end() : "";
        return sometimes("m(" + value + window + ")");
    }

    static String pick(Object key, String value) {
        int roll = roll("pick", key, value, key instanceof Windowed<?> ? 9 : 10);
        return roll == 9 ? null : String.valueOf((char) ('a' + roll % 3));
    }

    /** A new key stays in the old one's window. */
    static Object group(Object key, String value) {
        return Keys.renamed(key, pick(key, value));
    }

    static KeyValue<Object, String> rekey(Object key, String value) {
        return KeyValue.pair(group(key, value), sometimes(Keys.name(key) + ":" + value));
    }

    static List<KeyValue<Object, String>> spread(Object key, String value) {
        List<KeyValue<Object, String>> rows = new ArrayList<>();
        for (int copy = 0; copy < roll("spread", key, value, 4); copy++) {
            rows.add(rekey(key, value + "." + copy));
        }
        return rows;
    }

    static long shifted(Object key, String value, long timestamp) {
        return Math.max(0, timestamp + roll("shift", key, value, 7) - 3);
    }

    static String route(Object key, String value) {
        return List.of("x", "y", "x", "y", "none").get(roll("route", key, value, 5));
    }

    static String shard(Object key, String value) {
        return "shard-" + roll("shard", key, value, 2);
    }

    static String pair(String left, String right) {
        return sometimes("[" + left + "|" + right + "]");
    }

    /** How the suite shows the result of a join without a function. */
    static String both(String left, String right) {
        return "{" + left + "," + right + "}";
    }

    static Aggregator<Object, String, String> adder(String name) {
        return switch (name) {
            case "f.append", "f.boxed" -> (key, value, total) -> clip(total + "+" + value);
            case "f.erratic" -> (key, value, total) -> sometimes(total + "^" + value);
            default -> throw new IllegalArgumentException("no aggregator is named " + name);
        };
    }

    static String subtract(Object key, String value, String total) {
        return sometimes(total + "-" + value);
    }

    static String merge(Object key, String total, String other) {
        return clip(total + "&" + other);
    }

    static String combine(String total, String value) {
        return clip(total + "*" + value);
    }

    static String uncombine(String total, String value) {
        return clip(total + "/" + value);
    }
}
